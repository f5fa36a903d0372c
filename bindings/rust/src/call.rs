//! How values cross the table.

use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::{Code, Error, Result, sys};

/// Calls an entry of a [`Runtime`](crate::Runtime)'s table that returns a status, and gives a
/// [`Result`](crate::Result). This is the way to what the safe layer leaves out.
///
/// An entry that the loaded runtime is too old for gives
/// [`Code::Unimplemented`](crate::Code::Unimplemented).
///
/// # Safety
///
/// The arguments must be as `se_c_api.h` describes.
#[macro_export]
macro_rules! call {
    ($runtime:expr, $entry:ident($($argument:expr),* $(,)?)) => {{
        let runtime: $crate::Runtime = $runtime;
        match runtime.table().$entry {
            Some(entry) => runtime.take_status(entry($($argument),*)),
            None => Err(runtime.missing_entry(stringify!($entry))),
        }
    }};
}

/// A growable struct with its `struct_size`, the given fields, and zero in the others.
macro_rules! sized {
    ($type:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        #[allow(clippy::needless_update)] // the header may add fields
        let value = $crate::sys::$type {
            struct_size: size_of::<$crate::sys::$type>() as u64,
            $($field: $value,)*
            ..Default::default()
        };
        value
    }};
}

/// `what` names the text in the error.
pub(crate) fn c_string(what: &str, text: impl AsRef<[u8]>) -> Result<CString> {
    CString::new(text.as_ref()).map_err(|error| {
        let at = error.nul_position();
        Error::new(Code::InvalidArgument, format!("the {what} has a NUL at byte {at}; remove it"))
    })
}

/// A string that crosses as NULL if it is absent.
#[derive(Debug)]
pub(crate) struct OptionalString(Option<CString>);

impl OptionalString {
    pub(crate) fn new(what: &str, text: Option<impl AsRef<[u8]>>) -> Result<Self> {
        text.map(|text| c_string(what, text)).transpose().map(Self)
    }

    pub(crate) fn as_ptr(&self) -> *const c_char {
        self.0.as_deref().map_or(ptr::null(), CStr::as_ptr)
    }
}

/// # Safety
///
/// `text` is NULL or ends in NUL.
pub(crate) unsafe fn read_string(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

pub(crate) fn timeout_ns(timeout: Duration) -> u64 {
    u64::try_from(timeout.as_nanos()).unwrap_or(sys::SE_WAIT_FOREVER)
}

/// For a field of options, in which zero would mean the default.
pub(crate) fn optional_timeout_ns(timeout: Option<Duration>) -> u64 {
    timeout.map_or(0, |timeout| timeout_ns(timeout).max(1))
}

/// No lock of the crate guards a value that a panic could leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A count too large for its field is past the runtime's limit too, and is refused there.
pub(crate) fn count_of<T>(items: &[T]) -> u32 {
    u32::try_from(items.len()).unwrap_or(u32::MAX)
}
