use std::time::Duration;

use crate::call::timeout_ns;
use crate::handle::Handle;
use crate::{Executor, Result, Stream, sys};

/// Measures, on the device's clock, from its latest start to the stop that follows on that stream.
#[derive(Debug)]
pub struct Timer(Handle<sys::SE_Timer>);

impl Executor {
    /// A timer that has not been started.
    pub fn create_timer(&self) -> Result<Timer> {
        // SAFETY: the output is a local.
        let handle = Handle::create(self.runtime(), |out| unsafe {
            call!(self.runtime(), Timer_Create(self.as_raw(), out))
        })?;
        Ok(Timer(handle))
    }
}

impl Stream {
    /// Enqueues the timer's start.
    pub fn start_timer(&self, timer: &Timer) -> Result<()> {
        // SAFETY: takes no pointer.
        unsafe { call!(self.runtime(), Stream_StartTimer(self.as_raw(), timer.as_raw())) }
    }

    /// Enqueues the timer's stop.
    pub fn stop_timer(&self, timer: &Timer) -> Result<()> {
        // SAFETY: takes no pointer.
        unsafe { call!(self.runtime(), Stream_StopTimer(self.as_raw(), timer.as_raw())) }
    }
}

impl Timer {
    /// The handle, for [`call!`](crate::call). It stays this object's.
    pub fn as_raw(&self) -> *mut sys::SE_Timer {
        self.0.raw()
    }

    /// Waits for the stop, and gives the time from the start.
    pub fn elapsed(&self) -> Result<Duration> {
        self.elapsed_timeout(Duration::MAX)
    }

    /// [`elapsed`](Self::elapsed) that waits for a limited time.
    pub fn elapsed_timeout(&self, timeout: Duration) -> Result<Duration> {
        let (timeout, mut elapsed) = (timeout_ns(timeout), 0);
        // SAFETY: the output is a local.
        unsafe { call!(self.0.runtime(), Timer_Elapsed(self.as_raw(), timeout, &mut elapsed)) }?;
        Ok(Duration::from_nanos(elapsed))
    }
}
