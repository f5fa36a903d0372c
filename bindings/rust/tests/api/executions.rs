use std::task::Waker;
use std::time::Duration;

use se_runtime::*;

use crate::support::*;

fn serve() -> Result<(Executor, StreamPool, Tracker)> {
    let executor = Runtime::load()?.open()?;
    let pool = executor.create_stream_pool(StreamPoolOptions::default())?;
    let tracker = executor.runtime().create_tracker()?;
    Ok((executor, pool, tracker))
}

#[test]
fn an_execution_has_results_and_a_profile_and_can_be_awaited() -> Result<()> {
    let (executor, pool, tracker) = serve()?;
    let (stream, sums) = (pool.borrow(Priority::Normal)?, executor.allocate::<u32>(4)?);
    let gate = Gate::on(&stream)?;
    let scratch = stream.allocate_temporary::<u32>(4)?;
    stream.fill(&scratch, 6)?;
    stream.copy(&sums, &scratch)?;
    let results = [sums.slice(1..)?.as_bytes()];
    let id =
        tracker.register([stream], ExecutionOptions { label: Some("job 1"), results: &results })?;
    drop((sums, scratch));
    assert!(tracker.list()?.contains("job 1"));

    let execution = tracker.resolve(id)?;
    tracker.unregister(id)?;
    assert_error(tracker.resolve(id), Code::NotFound, "Tracker_Resolve");
    assert!(execution.block_until_done_timeout(Duration::ZERO).unwrap_err().is_wait_expired());
    let mut future = (&execution).into_future();
    assert!(poll(&mut future, Waker::noop()).is_pending());
    gate.open();
    block_on(future)?;

    let profile = execution.profile()?;
    assert_eq!((profile.is_final, profile.operations, profile.bytes_moved), (1, 3, 16));
    assert!(profile.peak_temporary_bytes >= 16);
    assert_eq!(execution.result_count()?, 1);
    assert_error(execution.result::<u64>(0), Code::InvalidArgument, "12 bytes");
    assert_error(execution.result::<u32>(1), Code::OutOfRange, "Execution_GetResult");
    let result = execution.result::<u32>(0)?;
    drop(execution);
    assert_eq!(download(&executor.create_stream()?, &result)?, [6, 6, 6]);
    drop(result);
    executor.synchronize_all()?;
    assert_eq!(executor.device_allocator().stats()?.live_count, 0);
    Ok(())
}

#[test]
fn a_registered_stream_returns_with_its_last_clone() -> Result<()> {
    let (_, pool, tracker) = serve()?;
    let stream = pool.borrow(Priority::Low)?;
    tracker.register([stream.clone()], ExecutionOptions::default())?;
    stream.synchronize()?;
    assert_eq!(pool.stats()?.borrowed, 1);
    drop(stream);
    assert_eq!((pool.stats()?.borrowed, pool.stats()?.idle), (0, 1));
    Ok(())
}

#[test]
fn a_refused_registration_leaks_no_stream() -> Result<()> {
    let (executor, pool, tracker) = serve()?;
    let streams = [pool.borrow(Priority::Normal)?, executor.create_stream()?];
    let refused = tracker.register(streams, ExecutionOptions::default());
    assert!(refused.unwrap_err().message().contains("streams[1]"));
    assert_eq!(pool.stats()?.borrowed, 0);
    Ok(())
}

#[test]
fn a_cancelled_execution_says_so() -> Result<()> {
    let (_, pool, tracker) = serve()?;
    let stream = pool.borrow(Priority::Normal)?;
    let gate = Gate::on(&stream)?;
    let execution = tracker.resolve(tracker.register([stream], ExecutionOptions::default())?)?;
    execution.cancel()?;
    gate.open();
    assert_eq!(execution.block_until_done().unwrap_err().code(), Code::Cancelled);
    Ok(())
}
