use crate::call::OptionalString;
use crate::handle::Handle;
use crate::{Executor, Priority, Result, Stream, sys};

/// Numbers of streams; see `SE_StreamPoolStats` in the header.
pub type StreamPoolStats = sys::SE_StreamPoolStats;

/// For [`Executor::create_stream_pool`].
#[derive(Clone, Copy, Debug, Default)]
pub struct StreamPoolOptions<'a> {
    /// Its streams are named after it.
    pub name: Option<&'a str>,
    /// How many idle streams it keeps for each priority; at least 1. Default: 16.
    pub max_idle: Option<u32>,
    /// Saves timing each operation, and leaves `compute_ns` and `transfer_ns` of profiles at zero.
    pub untimed: bool,
}

/// Lends streams, whose work can be registered as an execution.
#[derive(Debug)]
pub struct StreamPool {
    handle: Handle<sys::SE_StreamPool>,
    executor: Executor,
}

impl Executor {
    /// A pool with no streams yet.
    pub fn create_stream_pool(&self, options: StreamPoolOptions<'_>) -> Result<StreamPool> {
        let name = OptionalString::new("pool's name", options.name)?;
        let options = sized!(SE_StreamPoolOptions {
            name: name.as_ptr(),
            max_idle: options.max_idle.map_or(0, |count| count.max(1)),
            flags: if options.untimed { sys::SE_STREAM_POOL_UNTIMED } else { 0 },
        });
        // SAFETY: the options and their name outlive the call.
        let handle = Handle::create(self.runtime(), |out| unsafe {
            call!(self.runtime(), StreamPool_Create(self.as_raw(), &options, out))
        })?;
        Ok(StreamPool { handle, executor: self.clone() })
    }
}

impl StreamPool {
    /// The handle, for [`call!`](crate::call). It stays this object's.
    pub fn as_raw(&self) -> *mut sys::SE_StreamPool {
        self.handle.raw()
    }

    /// Lends an idle, healthy stream. Dropping its last clone returns it.
    pub fn borrow(&self, priority: Priority) -> Result<Stream> {
        let runtime = self.handle.runtime();
        // SAFETY: the output is a local.
        let handle = Handle::create(runtime, |out| unsafe {
            call!(runtime, StreamPool_Borrow(self.as_raw(), priority as i32, out))
        })?;
        Ok(Stream::new(handle, self.executor.clone()))
    }

    /// Where its streams are.
    pub fn stats(&self) -> Result<StreamPoolStats> {
        let mut stats = sized!(SE_StreamPoolStats {});
        // SAFETY: the output is a local.
        unsafe { call!(self.handle.runtime(), StreamPool_GetStats(self.as_raw(), &mut stats)) }?;
        Ok(stats)
    }
}
