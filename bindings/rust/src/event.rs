use std::time::Duration;

use crate::call::timeout_ns;
use crate::closure::pack_callback;
use crate::handle::Handle;
use crate::{Completion, Executor, Result, Runtime, sys};

/// Stands for the work that was on a stream when it was last recorded there.
///
/// `event.await` and `(&event).await` wait for that work.
#[derive(Debug)]
pub struct Event(Handle<sys::SE_Event>);

impl Executor {
    /// An event that was never recorded, and so is complete.
    pub fn create_event(&self) -> Result<Event> {
        // SAFETY: the output is a local.
        let handle = Handle::create(self.runtime(), |out| unsafe {
            call!(self.runtime(), Event_Create(self.as_raw(), out))
        })?;
        Ok(Event(handle))
    }
}

impl Event {
    fn runtime(&self) -> Runtime {
        self.0.runtime()
    }

    /// The handle, for [`call!`](crate::call). It stays this object's.
    pub fn as_raw(&self) -> *mut sys::SE_Event {
        self.0.raw()
    }

    /// Whether the recorded work has finished, or its failure.
    pub fn query(&self) -> Result<bool> {
        let mut done = 0;
        // SAFETY: the output is a local.
        unsafe { call!(self.runtime(), Event_Query(self.as_raw(), &mut done)) }?;
        Ok(done != 0)
    }

    /// Waits for the recorded work, and gives its failure if it has one.
    pub fn synchronize(&self) -> Result<()> {
        self.synchronize_timeout(Duration::MAX)
    }

    /// [`synchronize`](Self::synchronize) for a limited time.
    pub fn synchronize_timeout(&self, timeout: Duration) -> Result<()> {
        // SAFETY: takes no pointer.
        unsafe { call!(self.runtime(), Event_Synchronize(self.as_raw(), timeout_ns(timeout))) }
    }

    /// Calls back on a runtime thread with the outcome of the latest record.
    pub fn add_callback(&self, callback: impl FnOnce(Result<()>) + Send + 'static) -> Result<()> {
        let (raw, (run, data, destructor)) = (self.as_raw(), pack_callback(callback));
        // SAFETY: the function, its data and the destructor belong together.
        unsafe { call!(self.runtime(), Event_AddCallback(raw, run, data.hand_over(), destructor)) }
    }
}

awaitable!(Event);
