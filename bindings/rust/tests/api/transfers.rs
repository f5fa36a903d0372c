use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use se_runtime::*;

use crate::support::*;

/// Runs the destructors that are due, whatever else is held up.
fn run_due_destructors() -> Result<()> {
    open()?.0.synchronize_all()
}

#[test]
fn every_kind_of_host_buffer_goes_there_and_back() -> Result<()> {
    let (executor, stream) = open()?;
    let memory = executor.allocate::<u16>(8)?;
    static STATIC: [u16; 2] = [7, 8];
    stream.copy_from_host(memory.slice(0..2)?, vec![1, 2])?;
    stream.copy_from_host(memory.slice(2..4)?, [3, 4])?;
    stream.copy_from_host(memory.slice(4..6)?, Arc::<[u16]>::from([5, 6]))?;
    stream.copy_from_host(memory.slice(6..)?, &STATIC)?;
    let expected = [1, 2, 3, 4, 5, 6, 7, 8];
    assert_eq!(stream.copy_to_host([0; 8], &memory)?.wait()?, expected);
    assert_eq!(*stream.copy_to_host(Box::<[u16]>::from([0; 8]), &memory)?.wait()?, expected);
    Ok(())
}

#[test]
fn the_buffer_that_comes_back_is_the_one_that_went_in() -> Result<()> {
    let (executor, stream) = open()?;
    let (memory, host) = (executor.allocate::<u8>(100)?, vec![1; 100]);
    let address = host.as_ptr();
    let host = stream.copy_from_host(&memory, host)?.wait()?;
    assert_eq!(host.as_ptr(), address);
    Ok(())
}

#[test]
fn pinned_memory_goes_there_and_back() -> Result<()> {
    let (executor, stream) = open()?;
    let (memory, mut pinned) = (executor.allocate(3)?, executor.allocate_pinned::<f64>(3)?);
    pinned.copy_from_slice(&[1.5, 2.5, 3.5]);
    let mut pinned = stream.copy_from_host(&memory, pinned)?.wait()?;
    pinned.fill(0.0);
    assert_eq!(*stream.copy_to_host(pinned, &memory)?.wait()?, [1.5, 2.5, 3.5]);
    Ok(())
}

#[test]
fn empty_buffers_are_copied() -> Result<()> {
    let (executor, stream) = open()?;
    let memory = executor.allocate::<u64>(0)?;
    assert!(stream.copy_from_host(&memory, Vec::new())?.wait()?.is_empty());
    assert!(stream.copy_to_host(executor.allocate_pinned(0)?, &memory)?.wait()?.is_empty());
    Ok(())
}

#[test]
fn a_dropped_transfer_keeps_its_source_until_the_copy_has_run() -> Result<()> {
    let (executor, stream) = open()?;
    let (memory, (source, dropped)) = (executor.allocate(2)?, watched(&[1, 2]));
    let gate = Gate::on(&stream)?;
    drop(stream.copy_from_host(&memory, source)?);
    run_due_destructors()?;
    assert!(dropped.try_recv().is_err());
    gate.open();
    assert_eq!(download(&stream, &memory)?, [1, 2]);
    dropped.recv_timeout(PATIENCE).unwrap();
    Ok(())
}

#[test]
fn a_future_that_is_dropped_midway_keeps_its_destination_until_the_copy_has_run() -> Result<()> {
    let (executor, stream) = open()?;
    let (memory, (destination, dropped)) = (upload(&executor, &[1, 2])?, watched(&[0, 0]));
    let gate = Gate::on(&stream)?;
    let mut transfer = stream.copy_to_host(destination, &memory)?;
    assert!(poll(&mut transfer, Waker::noop()).is_pending());
    drop((transfer, memory, stream, executor));
    run_due_destructors()?;
    assert!(dropped.try_recv().is_err());
    gate.open();
    assert_eq!(dropped.recv_timeout(PATIENCE).unwrap(), [1, 2]);
    Ok(())
}

#[test]
fn a_forgotten_transfer_copies_and_never_frees() -> Result<()> {
    let (executor, stream) = open()?;
    let (memory, (source, dropped)) = (executor.allocate(2)?, watched(&[1, 2]));
    let gate = Gate::on(&stream)?;
    mem::forget(stream.copy_from_host(&memory, source)?);
    gate.open();
    assert_eq!(download(&stream, &memory)?, [1, 2]);
    executor.synchronize_all()?;
    assert!(dropped.try_recv().is_err());
    Ok(())
}

#[test]
fn an_expired_wait_keeps_the_buffer_and_can_be_repeated() -> Result<()> {
    let (executor, stream) = open()?;
    let memory = upload(&executor, &[5u8])?;
    let gate = Gate::on(&stream)?;
    let transfer = stream.copy_to_host(vec![0], &memory)?;
    assert!(transfer.synchronize_timeout(Duration::ZERO).unwrap_err().is_wait_expired());
    assert!(!transfer.query()?);
    gate.open();
    assert_eq!(transfer.wait()?, [5]);
    Ok(())
}

#[test]
fn a_wait_that_is_refused_does_not_free_the_buffer_early() -> Result<()> {
    let (executor, stream) = open()?;
    let (memory, (destination, dropped)) = (upload(&executor, &[9])?, watched(&[0]));
    let own_stream = stream.clone();
    stream.enqueue_host_function(move || {
        let transfer = own_stream.copy_to_host(destination, &memory)?;
        assert_error(transfer.wait(), Code::FailedPrecondition, "its own stream");
        Ok(())
    })?;
    assert_eq!(dropped.recv_timeout(PATIENCE).unwrap(), [9]);
    stream.synchronize()
}

#[test]
fn a_skipped_copy_gives_the_failure_and_drops_its_buffer() -> Result<()> {
    let (executor, stream) = open()?;
    let (memory, (destination, dropped)) = (upload(&executor, &[9])?, watched(&[0]));
    fail(&stream)?;
    assert_error(block_on(stream.copy_to_host(destination, &memory)?), Code::DataLoss, "bad row");
    assert_eq!(dropped.recv_timeout(PATIENCE).unwrap(), [0]);
    Ok(())
}

#[test]
fn a_buffer_of_the_wrong_length_is_refused_and_dropped() -> Result<()> {
    let (executor, stream) = open()?;
    let (memory, (short, dropped)) = (executor.allocate::<u32>(3)?, watched(&[0]));
    assert_error(stream.copy_to_host(short, &memory), Code::InvalidArgument, "12");
    assert!(dropped.try_recv().is_ok());
    let pinned = executor.allocate_pinned(4)?;
    assert_error(stream.copy_from_host(&memory, pinned), Code::InvalidArgument, "16");
    assert_error(executor.copy_to_host(&mut [0; 2], &memory), Code::InvalidArgument, "12");
    stream.synchronize()
}

#[test]
fn polling_a_finished_transfer_again_gives_no_second_buffer() -> Result<()> {
    let (executor, stream) = open()?;
    let mut transfer = stream.copy_to_host(vec![0], &upload(&executor, &[3u8])?)?;
    assert_eq!(block_on(&mut transfer)?, [3]);
    assert_error(block_on(&mut transfer), Code::FailedPrecondition, "already");
    assert_error(transfer.wait(), Code::FailedPrecondition, "already");
    Ok(())
}
