use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::call::{lock, timeout_ns};
use crate::handle::Handle;
use crate::unheard::Unheard;
use crate::{Completion, Executor, Result, Runtime, Stream, sys};

/// Stands for the work that was on a stream when it was last recorded there.
///
/// `event.await` and `(&event).await` wait for that work.
#[derive(Debug)]
pub struct Event {
    handle: Handle<sys::SE_Event>,
    /// Of the stream that it was last recorded on.
    unheard: Mutex<Option<Arc<Unheard>>>,
}

impl Executor {
    /// An event that was never recorded, and so is complete.
    pub fn create_event(&self) -> Result<Event> {
        // SAFETY: the output is a local.
        let handle = Handle::create(self.runtime(), |out| unsafe {
            call!(self.runtime(), Event_Create(self.as_raw(), out))
        })?;
        Ok(Event { handle, unheard: Mutex::default() })
    }
}

impl Stream {
    /// A new event for the work so far.
    pub fn record(&self) -> Result<Event> {
        let event = self.executor().create_event()?;
        self.record_event(&event)?;
        Ok(event)
    }

    /// Makes the event stand for the work so far. Earlier waits keep the record that they saw.
    pub fn record_event(&self, event: &Event) -> Result<()> {
        // SAFETY: takes no pointer.
        unsafe { call!(self.runtime(), Stream_RecordEvent(self.as_raw(), event.as_raw())) }?;
        *lock(&event.unheard) = Some(self.unheard().clone());
        Ok(())
    }
}

impl Event {
    pub(crate) fn unheard(&self) -> Arc<Unheard> {
        lock(&self.unheard).clone().unwrap_or_default()
    }

    fn runtime(&self) -> Runtime {
        self.handle.runtime()
    }

    /// The handle, for [`call!`](crate::call). It stays this object's.
    pub fn as_raw(&self) -> *mut sys::SE_Event {
        self.handle.raw()
    }

    /// Waits for the recorded work, and gives its failure if it has one.
    pub fn synchronize(&self) -> Result<()> {
        self.synchronize_timeout(Duration::MAX)
    }

    /// [`synchronize`](Self::synchronize) for a limited time.
    pub fn synchronize_timeout(&self, timeout: Duration) -> Result<()> {
        self.unheard().give(self.synchronize_unheard(timeout))
    }

    pub(crate) fn synchronize_unheard(&self, timeout: Duration) -> Result<()> {
        // SAFETY: takes no pointer.
        unsafe { call!(self.runtime(), Event_Synchronize(self.as_raw(), timeout_ns(timeout))) }
    }
}

awaitable!(Event, Event_Query, Event_AddCallback);
