use std::marker::PhantomData;
use std::sync::Arc;
use std::{ptr, slice};

use crate::call::{c_string, count_of};
use crate::handle::Handle;
use crate::zeroing::QueuedZeros;
use crate::{DeviceSlice, Element, Executor, Result, Stream, sys};

/// Compiled kernels, for one device.
#[derive(Debug)]
pub struct Module(Handle<sys::SE_Module>);

/// What [`Stream::launch`] runs. It may outlive its module.
#[derive(Debug)]
pub struct Kernel(Handle<sys::SE_Kernel>);

/// A parameter of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Param {
    /// A value of this many bytes; 0 if that is unknown.
    Scalar(u32),
    /// A slice of a buffer.
    Buffer,
    /// Scratch memory for each workgroup.
    Local,
    /// The driver knows only the size, in which a buffer counts as 8.
    ScalarOrBuffer(u32),
}

impl Param {
    /// A scalar of type `T`.
    pub const fn scalar<T: Element>() -> Self {
        Self::Scalar(size_of::<T>() as u32)
    }

    fn from_raw(raw: &sys::SE_KernelParam) -> Self {
        match raw.kind {
            sys::SE_ARG_SCALAR => Self::Scalar(raw.size),
            sys::SE_ARG_BUFFER => Self::Buffer,
            sys::SE_ARG_LOCAL => Self::Local,
            _ => Self::ScalarOrBuffer(raw.size),
        }
    }

    pub(crate) fn to_raw(self) -> sys::SE_KernelParam {
        let (kind, size) = match self {
            Self::Scalar(size) => (sys::SE_ARG_SCALAR, size),
            Self::Buffer => (sys::SE_ARG_BUFFER, 8),
            Self::Local => (sys::SE_ARG_LOCAL, 0),
            Self::ScalarOrBuffer(size) => (sys::SE_ARG_SCALAR_OR_BUFFER, size),
        };
        sys::SE_KernelParam { kind, size }
    }
}

/// What [`Kernel::describe`] gives. A limit of zero means the device's.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelInfo {
    /// If they are known, launches are checked against them.
    pub params: Option<Vec<Param>>,
    /// Local arguments take no parameter, and add up to one block, as in CUDA.
    pub implicit_local: bool,
    /// In bytes per workgroup.
    pub max_local_memory: u64,
    /// Of the offset of a buffer argument.
    pub buffer_alignment: u32,
    /// The limit on the product of a group's three sizes.
    pub max_group_items: u32,
}

/// An argument of a launch.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Arg<'a>(sys::SE_KernelArg, PhantomData<&'a ()>);

// SAFETY: it holds a handle, and a shared reference to an `Element` or to queued zeros.
unsafe impl Send for Arg<'_> {}
// SAFETY: as above.
unsafe impl Sync for Arg<'_> {}

impl<'a> Arg<'a> {
    /// A value, which the launch copies when it is enqueued.
    pub fn scalar<T: Element>(value: &'a T) -> Self {
        let (data, size) = (ptr::from_ref(value).cast(), size_of::<T>() as u64);
        Self::new(sys::SE_KernelArg { kind: sys::SE_ARG_SCALAR, data, size, ..Default::default() })
    }

    /// A slice that the kernel only reads.
    pub fn read<T: Element>(slice: impl Into<DeviceSlice<'a, T>>) -> Self {
        Self::buffer(slice.into(), sys::SE_ACCESS_READ)
    }

    /// A slice that the kernel only writes.
    pub fn write<T: Element>(slice: impl Into<DeviceSlice<'a, T>>) -> Self {
        Self::buffer(slice.into(), sys::SE_ACCESS_WRITE)
    }

    /// A slice that the kernel reads and writes.
    pub fn read_write<T: Element>(slice: impl Into<DeviceSlice<'a, T>>) -> Self {
        Self::buffer(slice.into(), sys::SE_ACCESS_READ_WRITE)
    }

    /// Scratch memory of `len` elements for each workgroup.
    pub fn local<T: Element>(len: usize) -> Self {
        // A size that saturates is past every device's limit.
        let size = len.saturating_mul(size_of::<T>()) as u64;
        Self::new(sys::SE_KernelArg { kind: sys::SE_ARG_LOCAL, size, ..Default::default() })
    }

    fn buffer<T: Element>(slice: DeviceSlice<'a, T>, access: u32) -> Self {
        let (kind, memory) = (sys::SE_ARG_BUFFER, slice.as_raw());
        // The runtime ignores a buffer's `data`. Using it spares each launch a copy of its list.
        let data = slice.zeros().map_or(ptr::null(), ptr::from_ref).cast();
        Self::new(sys::SE_KernelArg { kind, access, data, memory, ..Default::default() })
    }

    pub(crate) fn zeros(&self) -> Option<&'a Arc<QueuedZeros>> {
        if self.0.kind != sys::SE_ARG_BUFFER {
            return None;
        }
        // SAFETY: `buffer` made it from a reference of this lifetime, or made it null.
        unsafe { self.0.data.cast::<Arc<QueuedZeros>>().as_ref() }
    }

    fn new(raw: sys::SE_KernelArg) -> Self {
        Self(raw, PhantomData)
    }
}

/// A grid of workgroups.
#[derive(Clone, Copy, Debug)]
pub struct LaunchDims(pub(crate) sys::SE_LaunchDims);

impl LaunchDims {
    /// In 1, 2 or 3 dimensions. A grid with no groups runs nothing.
    pub fn new<const RANK: usize>(groups: [u32; RANK], group_size: [u32; RANK]) -> Self {
        const { assert!(matches!(RANK, 1..=3), "a grid has 1, 2 or 3 dimensions") };
        let mut raw = sys::SE_LaunchDims { rank: RANK as u32, ..Default::default() };
        raw.groups[..RANK].copy_from_slice(&groups);
        raw.group_size[..RANK].copy_from_slice(&group_size);
        Self(raw)
    }
}

impl Executor {
    /// Loads, and if need be compiles, a module in one of the device's
    /// [`module_formats`](crate::DeviceInfo::module_formats). The compiler's log is in the error.
    ///
    /// # Safety
    ///
    /// `data` is a well-formed module of that format. Loading a shared object runs its code.
    pub unsafe fn load_module(&self, format: &str, data: &[u8]) -> Result<Module> {
        // SAFETY: the caller's promise.
        unsafe { self.load_module_from(format, data) }
    }

    /// # Safety
    ///
    /// As for `load_module`.
    pub(crate) unsafe fn load_module_from<T>(&self, format: &str, data: &[T]) -> Result<Module> {
        let format = c_string("module's format", format)?;
        let (size, data) = (size_of_val(data) as u64, data.as_ptr().cast());
        // SAFETY: the format and the data outlive the call.
        let handle = Handle::create(self.runtime(), |out| unsafe {
            call!(self.runtime(), Module_Load(self.as_raw(), format.as_ptr(), data, size, out))
        })?;
        Ok(Module(handle))
    }
}

impl Module {
    /// The handle, for [`call!`](crate::call). It stays this object's.
    pub fn as_raw(&self) -> *mut sys::SE_Module {
        self.0.raw()
    }

    /// The kernel of that name.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let (runtime, name) = (self.0.runtime(), c_string("kernel's name", name)?);
        // SAFETY: the name outlives the call.
        let handle = Handle::create(runtime, |out| unsafe {
            call!(runtime, Module_GetKernel(self.as_raw(), name.as_ptr(), out))
        })?;
        Ok(Kernel(handle))
    }
}

impl Kernel {
    /// The handle, for [`call!`](crate::call). It stays this object's.
    pub fn as_raw(&self) -> *mut sys::SE_Kernel {
        self.0.raw()
    }

    /// Its parameters and limits.
    pub fn describe(&self) -> Result<KernelInfo> {
        let mut raw = sized!(SE_KernelInfo {});
        // SAFETY: the output is a local.
        unsafe { call!(self.0.runtime(), Kernel_Describe(self.as_raw(), &mut raw)) }?;
        let params = match raw.param_count {
            0 => &[],
            // SAFETY: they last as long as the kernel.
            count => unsafe { slice::from_raw_parts(raw.params, count as usize) },
        };
        let known = raw.flags & sys::SE_KERNEL_PARAMS_KNOWN != 0;
        Ok(KernelInfo {
            params: known.then(|| params.iter().map(Param::from_raw).collect()),
            implicit_local: raw.flags & sys::SE_KERNEL_IMPLICIT_LOCAL != 0,
            max_local_memory: raw.max_local_memory,
            buffer_alignment: raw.buffer_alignment,
            max_group_items: raw.max_group_items,
        })
    }
}

impl Stream {
    /// Enqueues a kernel. Its buffers may be dropped straight away.
    ///
    /// # Safety
    ///
    /// With this grid and these arguments, the kernel
    ///
    /// - gets the types that it expects, stays inside its slices and keeps to their access;
    /// - stores no uninitialized byte, such as padding, or local memory that it has not written
    ///   (only that of a [`HostKernel`](crate::HostKernel) starts as zero);
    /// - is in no data race, among its workgroups or with work that no stream orders against it.
    pub unsafe fn launch(&self, kernel: &Kernel, dims: LaunchDims, args: &[Arg<'_>]) -> Result<()> {
        args.iter().filter_map(Arg::zeros).try_for_each(|zeros| zeros.precede(self))?;
        let (raw, kernel, options) = (self.as_raw(), kernel.as_raw(), self.op_options());
        let (count, args) = (count_of(args), args.as_ptr().cast());
        // SAFETY: an `Arg` is an `SE_KernelArg` that borrows what it points to.
        unsafe { call!(self.runtime(), Stream_Launch(raw, kernel, &dims.0, args, count, &options)) }
    }
}
