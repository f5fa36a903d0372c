//! A failure is given to somebody, or printed once.

use std::any::type_name;
use std::time::Duration;

use se_runtime::*;

use crate::support::*;

/// Holds the stream, lets `behind` enqueue, and returns once that work is over. No call is told its
/// outcome.
fn run_unseen<T>(stream: &Stream, behind: impl FnOnce() -> Result<T>) -> Result<T> {
    let gate = Gate::on(stream)?;
    let made = behind()?;
    gate.open();
    drain(stream)?;
    Ok(made)
}

/// Polls a future while its work is held, and drops it when that has ended.
fn abandon<F: IntoFuture<IntoFuture: Unpin>>(gate: Gate, future: F) {
    let (mut future, (waker, rung)) = (future.into_future(), bell());
    assert!(poll(&mut future, &waker).is_pending());
    gate.open();
    rung.recv_timeout(PATIENCE).unwrap();
}

/// How often a program that does `work` prints the failure of [`fail`].
fn prints<F: FnOnce(&Executor, Stream) -> Result<()>>(work: F) -> usize {
    let printed = stderr_of_test(type_name::<F>(), || {
        let (executor, stream) = open()?;
        work(&executor, stream)?;
        executor.synchronize_all()
    });
    printed.matches("bad row").count()
}

#[test]
fn contents_give_a_failed_write_whose_stream_is_gone_until_they_are_rewritten() -> Result<()> {
    let (executor, stream) = open()?;
    let memory = executor.allocate::<u32>(2)?;
    run_unseen(&stream, || {
        fail(&stream)?;
        stream.fill(&memory, 7)?;
        assert!(memory.synchronize_contents_timeout(Duration::ZERO).unwrap_err().is_wait_expired());
        Ok(())
    })?;
    drop(stream);
    assert_error(memory.synchronize_contents(), Code::DataLoss, "bad row");
    executor.copy_from_host(&memory, &[1, 2])?;
    memory.synchronize_contents()
}

#[test]
fn a_failed_reader_spoils_no_contents() -> Result<()> {
    let (executor, stream) = open()?;
    let weights = upload(&executor, &[1u32])?;
    fail(&stream)?;
    stream.copy(&executor.allocate(1)?, &weights)?;
    weights.synchronize_contents()?;
    assert_error(weights.synchronize(), Code::DataLoss, "bad row");
    Ok(())
}

#[test]
fn formatting_and_dropping_a_transfer_silences_nothing() {
    let count = prints(|executor, stream| {
        let transfer = run_unseen(&stream, || {
            fail(&stream)?;
            stream.copy_to_host([0u8], &executor.allocate(1)?)
        })?;
        assert!(format!("{transfer:?} {stream:?}").contains("Transfer"));
        Ok(())
    });
    assert_eq!(count, 1);
}

#[test]
fn allocating_on_a_failed_stream_silences_nothing() {
    let count = prints(|executor, stream| {
        let memory = run_unseen(&stream, || {
            fail(&stream)?;
            stream.fill(&stream.allocate::<u32>(1 << 16)?, 7)?;
            stream.allocate::<u32>(1 << 16)
        })?;
        stream.allocate_temporary::<u32>(1 << 16)?;
        executor.copy_to_host(&mut [0], memory.slice(..1)?)
    });
    assert_eq!(count, 1);
}

#[test]
fn futures_that_are_never_polled_print_their_failure_once() {
    let count = prints(|_, stream| {
        run_unseen(&stream, || fail(&stream))?;
        drop((stream.record()?.into_future(), stream.into_future()));
        Ok(())
    });
    assert_eq!(count, 1);
}

#[test]
fn an_abandoned_transfer_prints_its_failure_once() {
    let count = prints(|executor, stream| {
        let gate = Gate::on(&stream)?;
        fail(&stream)?;
        abandon(gate, stream.copy_to_host([0u8], &executor.allocate(1)?)?);
        Ok(())
    });
    assert_eq!(count, 1);
}

/// A failing execution that is held at a gate, and its stream.
fn failing_execution(executor: &Executor) -> Result<(Gate, Execution, Stream)> {
    let stream = executor.create_stream_pool(Default::default())?.borrow(Priority::Normal)?;
    let (gate, tracker) = (Gate::on(&stream)?, executor.runtime().create_tracker()?);
    fail(&stream)?;
    let id = tracker.register([stream.clone()], Default::default())?;
    Ok((gate, tracker.resolve(id)?, stream))
}

#[test]
fn an_execution_and_its_stream_print_their_failure_once() {
    let count = prints(|executor, _| {
        let (gate, execution, stream) = failing_execution(executor)?;
        abandon(gate, execution);
        drop(stream.into_future());
        Ok(())
    });
    assert_eq!(count, 1);
}

#[test]
fn a_failure_that_was_handled_is_not_printed() {
    let count = prints(|executor, _| {
        let ways: [fn(Stream) -> Result<()>; 6] = [
            |stream| stream.synchronize(),
            |stream| stream.status(),
            |stream| stream.query().map(drop),
            |stream| stream.record()?.synchronize(),
            block_on,
            |stream| {
                let (tell, told) = std::sync::mpsc::channel();
                stream.add_callback(move |outcome| tell.send(outcome).unwrap())?;
                told.recv_timeout(PATIENCE).unwrap()
            },
        ];
        for handle in ways {
            let stream = executor.create_stream()?;
            let gate = Gate::on(&stream)?;
            fail(&stream)?;
            abandon(gate, &stream);
            assert_error(handle(stream), Code::DataLoss, "bad row");
        }
        let (gate, execution, stream) = failing_execution(executor)?;
        abandon(gate, &stream);
        assert_error(execution.block_until_done(), Code::DataLoss, "bad row");
        Ok(())
    });
    assert_eq!(count, 0);
}

#[test]
fn an_abort_or_cancel_is_not_printed() {
    let printed = stderr_of(|| {
        let (executor, stream) = open()?;
        stream.abort(&Error::new(Code::Aborted, "enough"))?;
        stream.enqueue_host_function(|| Ok(()))?;
        drain(&stream)?;
        drop(stream.into_future());

        let (gate, execution, _) = failing_execution(&executor)?;
        execution.cancel()?;
        abandon(gate, execution);
        Ok(())
    });
    assert_eq!(printed, "");
}
