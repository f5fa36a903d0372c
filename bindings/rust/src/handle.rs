use std::{fmt, ptr, slice};

use crate::{Result, Runtime, sys};

/// One count on a handle.
///
/// The runtime checks every handle that it is given, so passing one is never what makes a call
/// unsafe. Only pointers are.
pub(crate) struct Handle<T> {
    runtime: Runtime,
    raw: *mut T,
}

// SAFETY: a handle is a number, and any thread may call any entry at any time.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    /// Takes over a count that the runtime has just given.
    pub(crate) fn adopt(runtime: Runtime, raw: *mut T) -> Self {
        Self { runtime, raw }
    }

    /// Adopts what `create` writes to the place that it is given.
    pub(crate) fn create(
        runtime: Runtime,
        create: impl FnOnce(&mut *mut T) -> Result<()>,
    ) -> Result<Self> {
        let mut raw = ptr::null_mut();
        create(&mut raw)?;
        Ok(Self::adopt(runtime, raw))
    }

    /// A second count.
    pub(crate) fn retain(&self) -> Result<Self> {
        // SAFETY: takes only a handle.
        unsafe { call!(self.runtime, Handle_Retain(self.raw.cast())) }?;
        Ok(Self::adopt(self.runtime, self.raw))
    }

    pub(crate) fn runtime(&self) -> Runtime {
        self.runtime
    }

    pub(crate) fn raw(&self) -> *mut T {
        self.raw
    }
}

impl Handle<sys::SE_Text> {
    pub(crate) fn read(&self) -> Result<String> {
        let (mut data, mut size) = (ptr::null(), 0);
        // SAFETY: the outputs are locals, and the bytes last as long as the handle.
        let bytes = unsafe {
            call!(self.runtime, Text_Get(self.raw, &mut data, &mut size))?;
            slice::from_raw_parts(data.cast(), size as usize)
        };
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        // SAFETY: takes only a handle. It fails only if raw calls have dropped this count already.
        let _ = unsafe { call!(self.runtime, Handle_Release(self.raw.cast())) };
    }
}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.fmt(formatter)
    }
}
