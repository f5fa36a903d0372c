//! Memory that the host reaches only through copies.
//!
//! No Rust reference to it exists outside a kernel. So operations take it by shared reference, and
//! a race between streams gives unspecified elements but breaks no rule of the language.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::time::Duration;

use crate::call::{c_string, timeout_ns};
use crate::handle::Handle;
use crate::{Code, Error, Result, Runtime, sys};

/// What buffers hold, and what kernels take as scalars.
///
/// # Safety
///
/// The type has no padding, and every bit pattern is a value of it.
pub unsafe trait Element: Copy + Send + Sync + 'static {}

macro_rules! elements {
    ($($type:ty)*) => {$(
        // SAFETY: it is a plain number.
        unsafe impl Element for $type {}
    )*};
}
elements!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);

// SAFETY: an array adds no padding.
unsafe impl<T: Element, const N: usize> Element for [T; N] {}

pub(crate) const fn element_size<T: Element>() -> u64 {
    const { assert!(size_of::<T>() > 0, "an element cannot be empty") };
    size_of::<T>() as u64
}

pub(crate) fn size_of_elements<T: Element>(len: usize) -> Result<u64> {
    let each = element_size::<T>();
    (len as u64).checked_mul(each).ok_or_else(|| {
        let message = format!("{len} elements of {each} bytes are more than 64 bits can count");
        Error::new(Code::InvalidArgument, message)
    })
}

/// Where a buffer lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
pub enum MemoryKind {
    /// On the device.
    Device = sys::SE_MEMORY_DEVICE,
    /// In host memory that the device reaches by DMA.
    Pinned = sys::SE_MEMORY_PINNED,
}

/// Owns a buffer. It may be dropped at any time: the memory is reused only after the work that
/// names it has finished. A reference to it serves wherever a [`DeviceSlice`] does.
#[derive(Debug)]
pub struct DeviceMemory<T: Element> {
    handle: Handle<sys::SE_Buffer>,
    offset: u64,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Element> DeviceMemory<T> {
    /// Takes over the count on the slice that `create` outputs.
    pub(crate) fn create(
        runtime: Runtime,
        create: impl FnOnce(&mut sys::SE_DeviceMemoryBase) -> Result<()>,
    ) -> Result<Self> {
        let mut raw = sys::SE_DeviceMemoryBase::default();
        create(&mut raw)?;
        let handle = Handle::adopt(runtime, raw.opaque);
        Ok(Self { handle, offset: raw.offset, len: len_of::<T>(raw)?, element: PhantomData })
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// All of it.
    pub fn as_slice(&self) -> DeviceSlice<'_, T> {
        DeviceSlice {
            buffer: &self.handle,
            offset: self.offset,
            len: self.len,
            element: PhantomData,
        }
    }

    /// Some of its elements.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<DeviceSlice<'_, T>> {
        self.as_slice().slice(range)
    }

    /// What messages and snapshots call it.
    pub fn label(&self) -> Result<String> {
        let (runtime, raw) = (self.runtime(), self.as_slice().as_raw());
        // SAFETY: the slice and the output are locals.
        Handle::create(runtime, |out| unsafe { call!(runtime, Memory_GetLabel(&raw, out)) })?.read()
    }

    /// Changes that label.
    pub fn set_label(&self, label: &str) -> Result<()> {
        let (raw, label) = (self.as_slice().as_raw(), c_string("label", label)?);
        // SAFETY: the slice and the label outlive the call.
        unsafe { call!(self.runtime(), Memory_SetLabel(&raw, label.as_ptr())) }
    }

    /// Waits for the work enqueued so far that names the buffer.
    pub fn synchronize(&self) -> Result<()> {
        self.synchronize_timeout(Duration::MAX)
    }

    /// [`synchronize`](Self::synchronize) for a limited time.
    pub fn synchronize_timeout(&self, timeout: Duration) -> Result<()> {
        let raw = self.as_slice().as_raw();
        // SAFETY: the slice is a local.
        unsafe { call!(self.runtime(), Memory_Synchronize(&raw, timeout_ns(timeout))) }
    }

    pub(crate) fn runtime(&self) -> Runtime {
        self.handle.runtime()
    }
}

/// How many `T` fill the slice.
fn len_of<T: Element>(raw: sys::SE_DeviceMemoryBase) -> Result<usize> {
    let sys::SE_DeviceMemoryBase { offset, size, .. } = raw;
    let (each, alignment) = (element_size::<T>(), align_of::<T>() as u64);
    if size % each != 0 || offset % alignment != 0 {
        let name = std::any::type_name::<T>();
        let message = format!(
            "{size} bytes at offset {offset} are no whole number of aligned {name}, which has \
             size {each} and alignment {alignment}"
        );
        return Err(Error::new(Code::InvalidArgument, message));
    }
    Ok((size / each) as usize)
}

/// Some elements of a [`DeviceMemory`].
#[derive(Clone, Copy)]
pub struct DeviceSlice<'a, T: Element> {
    buffer: &'a Handle<sys::SE_Buffer>,
    offset: u64,
    len: usize,
    element: PhantomData<T>,
}

impl<'a, T: Element> DeviceSlice<'a, T> {
    /// The number of elements.
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Some of its elements.
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        // Wide enough for one past `usize::MAX`.
        let start = match range.start_bound() {
            Bound::Included(&start) => start as u128,
            Bound::Excluded(&start) => start as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end as u128 + 1,
            Bound::Excluded(&end) => end as u128,
            Bound::Unbounded => self.len as u128,
        };
        if start > end || end > self.len as u128 {
            let message = format!("{start}..{end} is not a range within {} elements", self.len);
            return Err(Error::new(Code::OutOfRange, message));
        }
        let offset = self.offset + start as u64 * element_size::<T>();
        Ok(Self { offset, len: (end - start) as usize, ..self })
    }

    /// The same bytes as elements of another type, which must fit them.
    pub fn cast<U: Element>(self) -> Result<DeviceSlice<'a, U>> {
        let len = len_of::<U>(self.as_raw())?;
        Ok(DeviceSlice { buffer: self.buffer, offset: self.offset, len, element: PhantomData })
    }

    /// Its bytes.
    pub fn as_bytes(self) -> DeviceSlice<'a, u8> {
        let len = self.len * size_of::<T>();
        DeviceSlice { buffer: self.buffer, offset: self.offset, len, element: PhantomData }
    }

    /// The value for [`call!`](crate::call). The count on the buffer stays its owner's.
    pub fn as_raw(self) -> sys::SE_DeviceMemoryBase {
        let size = self.len as u64 * element_size::<T>();
        sys::SE_DeviceMemoryBase { opaque: self.buffer.raw(), offset: self.offset, size }
    }
}

impl<'a, T: Element> From<&'a DeviceMemory<T>> for DeviceSlice<'a, T> {
    fn from(memory: &'a DeviceMemory<T>) -> Self {
        memory.as_slice()
    }
}

impl<T: Element> fmt::Debug for DeviceSlice<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("DeviceSlice")
            .field("buffer", self.buffer)
            .field("offset", &self.offset)
            .field("len", &self.len)
            .finish()
    }
}
