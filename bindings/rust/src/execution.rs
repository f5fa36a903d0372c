use std::collections::BTreeMap;
use std::mem;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::call::{OptionalString, count_of, lock, timeout_ns};
use crate::handle::Handle;
use crate::unheard::Unheard;
use crate::zeroing::QueuedZeros;
use crate::{Code, Completion, DeviceMemory, DeviceSlice, Element, Result, Runtime, Stream, sys};

/// An execution's times and totals; see `SE_Profile` in the header.
pub type Profile = sys::SE_Profile;

/// For [`Tracker::register`].
#[derive(Clone, Copy, Debug, Default)]
pub struct ExecutionOptions<'a> {
    /// For messages and [`Tracker::list`].
    pub label: Option<&'a str>,
    /// Slices for the execution to keep; see [`DeviceSlice::as_bytes`] and [`Execution::result`].
    pub results: &'a [DeviceSlice<'a, u8>],
}

/// Keeps executions by id. Dropping it unregisters them all.
#[derive(Debug)]
pub struct Tracker {
    handle: Handle<sys::SE_Tracker>,
    /// By id. The lock is held while an id is made or resolved, so that the two agree.
    notes: Mutex<BTreeMap<u64, Arc<Notes>>>,
}

/// What the crate knows about an execution, and the runtime does not.
#[derive(Debug, Default)]
struct Notes {
    unheard: Arc<Unheard>,
    /// For each result.
    zeros: Vec<Option<Arc<QueuedZeros>>>,
}

/// The work on some borrowed streams, followed as a whole.
///
/// `execution.await` and `(&execution).await` wait for it.
#[derive(Debug)]
pub struct Execution {
    handle: Handle<sys::SE_Execution>,
    notes: Arc<Notes>,
}

impl Runtime {
    /// A tracker for executions on any devices.
    pub fn create_tracker(self) -> Result<Tracker> {
        // SAFETY: the output is a local.
        let handle = Handle::create(self, |out| unsafe { call!(self, Tracker_Create(out)) })?;
        Ok(Tracker { handle, notes: Mutex::default() })
    }
}

impl Tracker {
    fn runtime(&self) -> Runtime {
        self.handle.runtime()
    }

    /// The handle, for [`call!`](crate::call). It stays this object's.
    pub fn as_raw(&self) -> *mut sys::SE_Tracker {
        self.handle.raw()
    }

    /// Makes one execution of the work so far on streams that were borrowed from pools, and gives
    /// its id. Each stream returns to its pool once it has drained and has no clone left.
    pub fn register(
        &self,
        streams: impl IntoIterator<Item = Stream>,
        options: ExecutionOptions<'_>,
    ) -> Result<u64> {
        // The call takes over a count on each stream. It gets new ones, since clones share theirs.
        let (counts, unheard): (Vec<_>, _) = streams
            .into_iter()
            .map(|stream| Ok((stream.handle().retain()?, stream.unheard().clone())))
            .collect::<Result<_>>()?;
        let zeros = options.results.iter().map(|slice| slice.zeros().cloned()).collect();
        let noted = Arc::new(Notes { unheard: Unheard::of_execution(unheard), zeros });
        let streams: Vec<_> = counts.iter().map(Handle::raw).collect();
        let results: Vec<_> = options.results.iter().map(|slice| slice.as_raw()).collect();
        let label = OptionalString::new("label", options.label)?;
        let options = sized!(SE_ExecutionOptions {
            label: label.as_ptr(),
            streams: streams.as_ptr(),
            results: results.as_ptr(),
            stream_count: count_of(&streams),
            result_count: count_of(&results),
        });
        let (mut id, mut notes) = (0, lock(&self.notes));
        // SAFETY: all that the options point to outlives the call.
        unsafe { call!(self.runtime(), Tracker_Register(self.as_raw(), &options, &mut id)) }?;
        notes.insert(id, noted);
        counts.into_iter().for_each(mem::forget);
        Ok(id)
    }

    /// The execution with that id. It stays good after the id is unregistered.
    pub fn resolve(&self, id: u64) -> Result<Execution> {
        let notes = lock(&self.notes);
        // SAFETY: the output is a local.
        let handle = Handle::create(self.runtime(), |out| unsafe {
            call!(self.runtime(), Tracker_Resolve(self.as_raw(), id, out))
        })?;
        Ok(Execution { handle, notes: notes.get(&id).cloned().unwrap_or_default() })
    }

    /// Forgets the id. This never waits, and cancels nothing.
    pub fn unregister(&self, id: u64) -> Result<()> {
        // SAFETY: takes no pointer.
        unsafe { call!(self.runtime(), Tracker_Unregister(self.as_raw(), id)) }?;
        // Dropped after the lock is: freeing a buffer can run the report handler.
        let _noted = lock(&self.notes).remove(&id);
        Ok(())
    }

    /// The registered executions as JSON, each with its oldest unfinished operations.
    pub fn list(&self) -> Result<String> {
        // SAFETY: the output is a local.
        let json = Handle::create(self.runtime(), |out| unsafe {
            call!(self.runtime(), Tracker_List(self.as_raw(), out))
        })?;
        json.read()
    }
}

impl Execution {
    fn unheard(&self) -> &Arc<Unheard> {
        &self.notes.unheard
    }

    fn runtime(&self) -> Runtime {
        self.handle.runtime()
    }

    /// The handle, for [`call!`](crate::call). It stays this object's.
    pub fn as_raw(&self) -> *mut sys::SE_Execution {
        self.handle.raw()
    }

    /// Waits for all the streams, even after one has failed, and gives the failure that came first.
    pub fn block_until_done(&self) -> Result<()> {
        self.block_until_done_timeout(Duration::MAX)
    }

    /// [`block_until_done`](Self::block_until_done) for a limited time.
    pub fn block_until_done_timeout(&self, timeout: Duration) -> Result<()> {
        let (raw, timeout) = (self.as_raw(), timeout_ns(timeout));
        // SAFETY: takes no pointer.
        self.unheard()
            .give(unsafe { call!(self.runtime(), Execution_BlockUntilDone(raw, timeout)) })
    }

    /// Aborts the streams that have work left, with [`Code::Cancelled`].
    pub fn cancel(&self) -> Result<()> {
        self.unheard().excuse(Code::Cancelled);
        // SAFETY: takes no pointer.
        unsafe { call!(self.runtime(), Execution_Cancel(self.as_raw())) }
    }

    /// The profile so far. It never waits, and is final once the execution is done.
    pub fn profile(&self) -> Result<Profile> {
        let mut profile = sized!(SE_Profile {});
        // SAFETY: the output is a local.
        unsafe { call!(self.runtime(), Execution_GetProfile(self.as_raw(), &mut profile)) }?;
        Ok(profile)
    }

    /// How many results it was registered with.
    pub fn result_count(&self) -> Result<u32> {
        let mut count = 0;
        // SAFETY: the output is a local.
        unsafe { call!(self.runtime(), Execution_CountResults(self.as_raw(), &mut count)) }?;
        Ok(count)
    }

    /// One of them, as a further owner of its buffer. This does not wait for the work.
    ///
    /// Results are registered as bytes, and this is a [`cast`](DeviceSlice::cast) of them.
    pub fn result<T: Element>(&self, index: u32) -> Result<DeviceMemory<T>> {
        // SAFETY: the output is a local.
        let result = DeviceMemory::create(self.runtime(), |out| unsafe {
            call!(self.runtime(), Execution_GetResult(self.as_raw(), index, out))
        })?;
        Ok(result.with_zeros(self.notes.zeros.get(index as usize).cloned().flatten()))
    }
}

awaitable!(Execution, Execution_Query, Execution_AddCallback);
