use std::task::{Poll, Waker};
use std::thread;

use se_runtime::*;

use crate::support::*;

#[test]
fn an_event_is_pending_until_its_work_is_done_and_wakes_the_latest_waker() -> Result<()> {
    let (_, stream) = open()?;
    let gate = Gate::on(&stream)?;
    let mut future = stream.record()?.into_future();
    let ((first, first_rung), (second, second_rung)) = (bell(), bell());
    assert!(poll(&mut future, &first).is_pending());
    assert!(poll(&mut future, &second).is_pending());
    gate.open();
    second_rung.recv_timeout(PATIENCE).unwrap();
    assert!(first_rung.try_recv().is_err());
    assert_eq!(poll(&mut future, &second), Poll::Ready(Ok(())));
    Ok(())
}

#[test]
fn finished_work_is_ready_at_the_first_poll() -> Result<()> {
    let (executor, _) = open()?;
    let mut future = executor.create_event()?.into_future();
    assert_eq!(poll(&mut future, Waker::noop()), Poll::Ready(Ok(())));
    Ok(())
}

#[test]
fn a_future_keeps_the_record_that_it_saw() -> Result<()> {
    let (executor, stream) = open()?;
    let gate = Gate::on(&stream)?;
    let event = stream.record()?;
    let mut future = (&event).into_future();
    executor.create_stream()?.record_event(&event)?;
    block_on(&event)?;
    assert!(poll(&mut future, Waker::noop()).is_pending());
    gate.open();
    block_on(future)
}

#[test]
fn a_failure_reaches_futures_made_before_and_after_it() -> Result<()> {
    let (_, stream) = open()?;
    let gate = Gate::on(&stream)?;
    stream
        .enqueue_host_function(|| Err(Error::new(Code::NotFound, "no row").with_native_code(-7)))?;
    let before = (&stream).into_future();
    gate.open();
    for outcome in [block_on(before), block_on(&stream)] {
        assert_eq!(outcome.as_ref().unwrap_err().native_code(), -7);
        assert_error(outcome, Code::NotFound, "no row");
    }
    Ok(())
}

#[test]
fn tasks_on_many_threads_lose_no_wake_up() -> Result<()> {
    let (executor, _) = open()?;
    let task = |first: u32| {
        let executor = executor.clone();
        async move {
            let (stream, memory) = (executor.create_stream()?, executor.allocate(1)?);
            for value in first..first + 200 {
                stream.fill(&memory, value)?;
                assert_eq!(stream.copy_to_host([0], &memory)?.await?, [value]);
            }
            stream.await
        }
    };
    let threads = [0, 1000, 2000, 3000].map(task).map(|task| thread::spawn(|| block_on(task)));
    threads.into_iter().try_for_each(|thread| thread.join().unwrap())
}
