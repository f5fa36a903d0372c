use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use se_runtime::*;

use crate::support::*;

#[test]
fn slices_count_in_elements() -> Result<()> {
    let (executor, stream) = open()?;
    let memory = upload(&executor, &[1u32; 8])?;
    stream.fill(memory.slice(1..6)?.slice(1..=2)?, 5)?;
    stream.zero(memory.slice(..1)?)?;
    stream.copy(memory.slice(6..)?, memory.slice(3..5)?)?;
    stream.enqueue_on_device_send_recv_local(memory.slice(..1)?, memory.slice(4..5)?)?;
    assert_eq!(download(&stream, &memory)?, [0, 1, 5, 5, 0, 1, 5, 1]);
    Ok(())
}

#[test]
fn blocking_copies_borrow_host_memory() -> Result<()> {
    let (executor, _) = open()?;
    let (from, to) = (upload(&executor, &[[1i8, 2, 3]])?, executor.allocate(1)?);
    executor.copy(&to, &from)?;
    let mut host = [[0; 3]];
    executor.copy_to_host(&mut host, &to)?;
    assert_eq!(host, [[1, 2, 3]]);
    Ok(())
}

#[test]
fn slices_casts_and_sizes_that_do_not_fit_are_errors() -> Result<()> {
    let (executor, _) = open()?;
    let memory = executor.allocate::<u16>(4)?;
    assert!(memory.slice(4..)?.is_empty());
    assert_error(memory.slice(2..5), Code::OutOfRange, "2..5 is not a range within 4");
    assert_error(memory.slice(5..), Code::OutOfRange, "5..4");
    assert_error(memory.slice(..=usize::MAX), Code::OutOfRange, "18446744073709551616");
    assert_eq!(memory.slice(2..)?.cast::<u32>()?.len(), 1);
    assert_error(memory.slice(1..)?.cast::<u32>(), Code::InvalidArgument, "6 bytes");
    assert_error(memory.slice(1..3)?.cast::<u32>(), Code::InvalidArgument, "at offset 2");
    assert_error(executor.allocate::<u64>(usize::MAX), Code::InvalidArgument, "64 bits");
    Ok(())
}

#[test]
fn dropped_memory_is_pending_until_its_work_is_done() -> Result<()> {
    let (executor, stream) = open()?;
    let (allocator, gate) = (executor.device_allocator(), Gate::on(&stream)?);
    let memory = stream.allocate::<u8>(1 << 16)?;
    stream.fill(&memory, 1)?;
    assert!(memory.synchronize_timeout(Duration::ZERO).unwrap_err().is_wait_expired());
    assert_eq!(allocator.stats()?.live_count, 1);
    drop(memory);
    assert_eq!((allocator.stats()?.live_count, allocator.stats()?.bytes_pending), (0, 1 << 16));
    gate.open();
    executor.synchronize_all()?;
    assert!(allocator.trim(0)? >= 1 << 16);
    allocator.reset_peak()?;
    assert_eq!(allocator.stats()?.peak_bytes_reserved, 0);
    Ok(())
}

#[test]
fn pinned_memory_is_zero_and_aligned_and_outlives_its_executor() -> Result<()> {
    #[derive(Clone, Copy)]
    #[repr(C, align(8192))]
    struct Page([u8; 8192]);
    // SAFETY: it is all bytes.
    unsafe impl Element for Page {}

    let (executor, _) =
        open_with(ExecutorOptions { checks: Checks::POISON, ..Default::default() })?;
    let _before = executor.allocate_pinned::<u8>(1)?;
    let mut pages = executor.allocate_pinned::<Page>(2)?;
    drop(executor);
    assert!(pages.as_ptr().is_aligned());
    assert!(pages.iter().all(|page| page.0 == [0; 8192]));
    pages[1].0[8191] = 1;
    Ok(())
}

#[test]
fn device_memory_is_never_lent_to_the_host() -> Result<()> {
    let refused = open()?.0.device_allocator().allocate_pinned::<u8>(1, None);
    assert_error(refused, Code::FailedPrecondition, "use a pinned one");
    Ok(())
}

#[test]
fn a_cap_holds_until_the_pressure_hook_makes_room() -> Result<()> {
    let (executor, _) = open()?;
    let options = AllocatorOptions {
        name: Some("arena"),
        strategy: Some(Strategy::Direct),
        limit: Some(1 << 20),
        ..Default::default()
    };
    let allocator = executor.create_allocator(MemoryKind::Device, options)?;
    let allocate = || allocator.allocate::<u8>(1 << 20, AllocateOptions::default());
    let cache = Mutex::new(Some(allocate()?));
    assert_error(allocate(), Code::ResourceExhausted, "\"arena\"");

    let (ask, asked) = mpsc::channel();
    allocator.set_pressure_hook(move |size| {
        ask.send(size).unwrap();
        cache.lock().unwrap().take();
    })?;
    let _held = allocate()?;
    assert_eq!(asked.try_recv(), Ok(1 << 20));
    allocator.remove_pressure_hook()?;
    assert_eq!(asked.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
    allocator.set_limit(None)?;
    allocate().map(drop)
}

#[test]
fn a_cap_of_zero_refuses_everything() -> Result<()> {
    let device_allocator = AllocatorOptions { limit: Some(0), ..Default::default() };
    let (executor, _) = open_with(ExecutorOptions { device_allocator, ..Default::default() })?;
    assert_error(executor.allocate::<u32>(1), Code::ResourceExhausted, "cap");
    Ok(())
}

#[test]
fn labels_reach_the_snapshot() -> Result<()> {
    let (executor, _) = open()?;
    let options = AllocateOptions { label: Some("poids é"), ..Default::default() };
    let memory = executor.device_allocator().allocate::<f32>(4, options)?;
    assert_eq!(memory.label()?, "poids é");
    memory.set_label("weights")?;
    assert!(executor.device_allocator().snapshot()?.contains("\"weights\""));
    let usage = executor.memory_usage()?;
    assert!(usage.free_bytes < usage.total_bytes);
    Ok(())
}

#[test]
fn a_race_reaches_the_report_handler_which_is_dropped_with_the_executor() -> Result<()> {
    let (report, reports) = mpsc::channel();
    let (executor, first) = open_with(ExecutorOptions {
        checks: Checks::RACES | Checks::GUARDS,
        on_report: Some(Arc::new(move |finding| report.send(finding).unwrap())),
        ..Default::default()
    })?;
    let (second, memory) = (executor.create_stream()?, executor.allocate::<u32>(4)?);
    memory.set_label("shared")?;
    let gate = Gate::on(&first)?;
    first.fill(&memory, 1)?;
    second.fill(memory.slice(1..3)?, 2)?;
    second.synchronize()?;
    gate.open();
    let race: Report = reports.recv_timeout(PATIENCE).unwrap();
    assert_eq!((&*race.key, &*race.label), ("race-write-write", "shared"));
    assert_eq!((race.buffer_size, race.offset, race.size), (16, 4, 8));
    assert_eq!(executor.device_allocator().check()?, 0);

    drop((executor, first, second, memory));
    assert_eq!(reports.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
    Ok(())
}
