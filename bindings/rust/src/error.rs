use std::{fmt, ptr};

use crate::call::read_string;
use crate::sys;

/// What every fallible call returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! codes {
    ($($variant:ident = $raw:ident,)*) => {
        /// The kind of an [`Error`]. The values are those of `absl::StatusCode`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(i32)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = concat!("`", stringify!($raw), "`")] $variant = sys::$raw as i32,)*
        }

        impl Code {
            fn from_raw(code: sys::SE_Code) -> Self {
                match code as u32 {
                    $(sys::$raw => Self::$variant,)*
                    _ => Self::Unknown,
                }
            }
        }
    };
}

codes! {
    Cancelled = SE_CANCELLED,
    Unknown = SE_UNKNOWN,
    InvalidArgument = SE_INVALID_ARGUMENT,
    DeadlineExceeded = SE_DEADLINE_EXCEEDED,
    NotFound = SE_NOT_FOUND,
    AlreadyExists = SE_ALREADY_EXISTS,
    PermissionDenied = SE_PERMISSION_DENIED,
    ResourceExhausted = SE_RESOURCE_EXHAUSTED,
    FailedPrecondition = SE_FAILED_PRECONDITION,
    Aborted = SE_ABORTED,
    OutOfRange = SE_OUT_OF_RANGE,
    Unimplemented = SE_UNIMPLEMENTED,
    Internal = SE_INTERNAL,
    Unavailable = SE_UNAVAILABLE,
    DataLoss = SE_DATA_LOSS,
    Unauthenticated = SE_UNAUTHENTICATED,
}

/// A refused call, or failed work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    code: Code,
    message: String,
    native_code: i64,
    flags: u64,
}

impl Error {
    /// An error for a host function or host kernel to return, or to abort a stream with.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), native_code: 0, flags: 0 }
    }

    /// Attaches a number of the caller's own, which reaches whoever waits for the work.
    #[must_use]
    pub fn with_native_code(self, native_code: i64) -> Self {
        Self { native_code, ..self }
    }

    /// The kind of error.
    pub fn code(&self) -> Code {
        self.code
    }

    /// Names the call and the cause.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The driver's or host function's own number for the failure, or 0.
    pub fn native_code(&self) -> i64 {
        self.native_code
    }

    /// Whether the caller's own timeout ran out. The work has then not failed.
    pub fn is_wait_expired(&self) -> bool {
        self.flags & u64::from(sys::SE_ERROR_WAIT_EXPIRED) != 0
    }

    /// Whether the device can do no more work.
    pub fn is_device_lost(&self) -> bool {
        self.flags & u64::from(sys::SE_ERROR_DEVICE_LOST) != 0
    }

    pub(crate) fn from_parts(
        code: sys::SE_Code,
        message: String,
        native_code: i64,
        flags: u64,
    ) -> Self {
        Self { code: Code::from_raw(code), message, native_code, flags }
    }

    /// The outcome that a callback is given.
    ///
    /// # Safety
    ///
    /// `error` is the runtime's.
    pub(crate) unsafe fn read(code: sys::SE_Code, error: *const sys::SE_Error) -> Result<()> {
        if code == OK {
            return Ok(());
        }
        // SAFETY: these fields are in every version of the struct, and the message ends in NUL.
        Err(unsafe {
            let message = read_string((*error).message);
            Self::from_parts(code, message, (*error).native_code, (*error).flags)
        })
    }

    /// The message as C can hold it.
    pub(crate) fn message_without_nul(&self) -> String {
        self.message.replace('\0', "\\0")
    }

    /// Hands an outcome to the runtime.
    ///
    /// # Safety
    ///
    /// `lent` is the error that the runtime lent to the running function.
    pub(crate) unsafe fn write(outcome: Result<()>, lent: *mut sys::SE_Error) -> sys::SE_Code {
        let Err(error) = outcome else { return OK };
        let message = error.message_without_nul();
        // SAFETY: these fields are in every version of the struct, and at most the capacity is
        // written, the NUL included.
        unsafe {
            let mut size = message.len().min((*lent).message_capacity as usize - 1);
            while !message.is_char_boundary(size) {
                size -= 1;
            }
            ptr::copy_nonoverlapping(message.as_ptr().cast(), (*lent).message, size);
            (*lent).message.add(size).write(0);
            (*lent).native_code = error.native_code;
        }
        error.code as sys::SE_Code
    }
}

pub(crate) const OK: sys::SE_Code = sys::SE_OK as sys::SE_Code;

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
