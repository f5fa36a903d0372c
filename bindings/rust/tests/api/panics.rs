//! A panic that crossed the ABI would abort this program.

use std::panic::panic_any;
use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};

use se_runtime::*;

use crate::support::*;

/// Says that it is being dropped, and panics.
struct Bomb(mpsc::Sender<()>);

impl Drop for Bomb {
    fn drop(&mut self) {
        self.0.send(()).unwrap();
        panic!("in drop");
    }
}

impl AsRef<[u8]> for Bomb {
    fn as_ref(&self) -> &[u8] {
        &[1]
    }
}

impl Wake for Bomb {
    fn wake(self: Arc<Self>) {}
}

#[test]
fn a_host_functions_panic_fails_its_stream_alone() -> Result<()> {
    let (executor, stream) = open()?;
    let row = 7;
    stream.enqueue_host_function(move || panic!("row {row} is 100%s bad"))?;
    assert_error(stream.synchronize(), Code::Internal, "panicked: row 7 is 100%s bad");
    let other = executor.create_stream()?;
    other.enqueue_host_function(|| Ok(()))?;
    other.synchronize()
}

#[test]
fn a_payload_that_panics_when_dropped_is_contained() -> Result<()> {
    let ((_, stream), (sender, exploded)) = (open()?, mpsc::channel());
    stream.enqueue_host_function(|| panic_any(Bomb(sender)))?;
    assert_error(stream.synchronize(), Code::Internal, "panicked: no message");
    assert!(exploded.try_recv().is_ok());
    Ok(())
}

#[test]
fn panics_in_callbacks_wakers_and_drops_harm_nothing() -> Result<()> {
    let ((executor, stream), (sender, exploded)) = (open()?, mpsc::channel());
    let gate = Gate::on(&stream)?;
    let bomb = Bomb(sender.clone());
    stream.add_callback(|_| drop(bomb))?;
    stream.copy_from_host(&executor.allocate(1)?, Bomb(sender.clone()))?;
    let mut future = (&stream).into_future();
    assert!(poll(&mut future, &Waker::from(Arc::new(Bomb(sender)))).is_pending());
    gate.open();
    for _ in 0..3 {
        exploded.recv_timeout(PATIENCE).unwrap();
    }
    block_on(future)?;
    executor.synchronize_all()
}

#[test]
fn a_pressure_hooks_panic_leaves_the_allocators_own_error() -> Result<()> {
    let (executor, _) = open()?;
    executor.device_allocator().set_limit(Some(1 << 20))?;
    let _held = executor.allocate::<u8>(1 << 20)?;
    let (sender, exploded) = mpsc::channel();
    executor.device_allocator().set_pressure_hook(move |_| drop(Bomb(sender.clone())))?;
    assert_error(executor.allocate::<u8>(1 << 20), Code::ResourceExhausted, "cap");
    assert!(exploded.try_recv().is_ok());
    Ok(())
}
