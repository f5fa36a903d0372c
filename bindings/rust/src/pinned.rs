use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::{fmt, slice};

use crate::{
    AllocateOptions, Allocator, Code, DeviceMemory, Element, Error, MemoryKind, Result, sys,
};

/// Host memory that a device reaches by DMA. It is a `[T]`, as a boxed slice is.
///
/// The only way to a stream is to move it into a [`Transfer`](crate::Transfer). So while the host
/// can see the elements, no queued work can.
pub struct PinnedMemory<T: Element> {
    memory: DeviceMemory<T>,
    data: NonNull<T>,
}

// SAFETY: it owns its elements as a `Box<[T]>` does, and they are `Send` and `Sync`.
unsafe impl<T: Element> Send for PinnedMemory<T> {}
// SAFETY: as above.
unsafe impl<T: Element> Sync for PinnedMemory<T> {}

impl Allocator {
    /// A buffer for `len` elements, all zero, from an allocator of [`MemoryKind::Pinned`].
    pub fn allocate_pinned<T: Element>(
        &self,
        len: usize,
        label: Option<&str>,
    ) -> Result<PinnedMemory<T>> {
        if self.kind() != MemoryKind::Pinned {
            let message = "this allocator hands out device memory; use a pinned one";
            return Err(Error::new(Code::FailedPrecondition, message));
        }
        // Without a stream, the block is one that no work uses any more.
        let memory = self.allocate::<T>(len, AllocateOptions { label, ..Default::default() })?;
        if len == 0 {
            return Ok(PinnedMemory { memory, data: NonNull::dangling() });
        }

        let address = memory.as_slice().host_address()?;
        let Some(data) = NonNull::new(address).filter(|data| data.is_aligned()) else {
            let message = format!("the driver's pinned memory at {address:?} cannot be used");
            return Err(Error::new(Code::Internal, message));
        };
        Ok(PinnedMemory { memory, data })
    }
}

impl<T: Element> PinnedMemory<T> {
    /// The value for [`call!`](crate::call). No reference to the elements may exist while work that
    /// is given it can write them.
    pub fn as_raw(&self) -> sys::SE_DeviceMemoryBase {
        self.memory.as_slice().as_raw()
    }
}

/// What [`Stream::submit_pinned`](crate::Stream::submit_pinned) takes: a [`PinnedMemory`], or a
/// `Vec` or a tuple of up to four such things.
pub trait PinnedBuffers: sealed::Owner + Send + 'static {}

impl<B: sealed::Owner + Send + 'static> PinnedBuffers for B {}

/// Sealed, because a type that listed a buffer which it does not own would let the host see it.
pub(crate) mod sealed {
    use crate::{Element, PinnedMemory, sys};

    /// A buffer, and the type of its numbers.
    pub type Binding = (sys::SE_DeviceMemoryBase, Option<&'static str>);

    pub trait Owner {
        /// Appends its buffers, in order.
        fn list(&self, buffers: &mut Vec<Binding>);
    }

    impl<T: Element> Owner for PinnedMemory<T> {
        fn list(&self, buffers: &mut Vec<Binding>) {
            buffers.push((self.as_raw(), T::SE_NUMBER));
        }
    }

    impl<B: Owner> Owner for Vec<B> {
        fn list(&self, buffers: &mut Vec<Binding>) {
            self.iter().for_each(|each| each.list(buffers));
        }
    }

    macro_rules! tuple {
        ($($index:tt: $part:ident),*) => {
            impl<$($part: Owner),*> Owner for ($($part,)*) {
                fn list(&self, buffers: &mut Vec<Binding>) {
                    $(self.$index.list(buffers);)*
                }
            }
        };
    }
    tuple!(0: A, 1: B);
    tuple!(0: A, 1: B, 2: C);
    tuple!(0: A, 1: B, 2: C, 3: D);
}

impl<T: Element> Deref for PinnedMemory<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the elements are initialized, and live until the buffer is freed.
        unsafe { slice::from_raw_parts(self.data.as_ptr(), self.memory.len()) }
    }
}

impl<T: Element> DerefMut for PinnedMemory<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and nothing else has the buffer.
        unsafe { slice::from_raw_parts_mut(self.data.as_ptr(), self.memory.len()) }
    }
}

impl<T: Element> AsRef<[T]> for PinnedMemory<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T: Element> AsMut<[T]> for PinnedMemory<T> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<T: Element + fmt::Debug> fmt::Debug for PinnedMemory<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self[..].fmt(formatter)
    }
}
