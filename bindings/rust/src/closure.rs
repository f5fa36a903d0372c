//! How Rust values and closures cross the table. No panic comes back across it.

use std::any::Any;
use std::ffi::c_void;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{Code, Error, Result, sys};

/// Runs the client's code, and makes an error of its panic.
pub(crate) fn guarded(code: impl FnOnce() -> Result<()>) -> Result<()> {
    // As with a thread, what the code shares with others is behind `Sync` types.
    catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|payload| Err(panic_error(payload)))
}

/// Runs code that has nobody to return an error to. The panic hook has reported its panic.
pub(crate) fn contained(code: impl FnOnce()) {
    let _ = guarded(|| {
        code();
        Ok(())
    });
}

fn panic_error(payload: Box<dyn Any + Send>) -> Error {
    let text = payload.downcast_ref::<&str>().copied();
    let text = text.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    let error = Error::new(Code::Internal, format!("panicked: {}", text.unwrap_or("no message")));
    // Even the payload's drop can panic, and so can the drop of that panic's payload.
    if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
        mem::forget(second);
    }
    error
}

/// A value on its way to the runtime, which runs the destructor exactly once, on any thread, also
/// if it refuses the call. If no call takes it, it is dropped here.
pub(crate) struct UserData<T: Send + 'static>(Box<T>);

impl<T: Send + 'static> UserData<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Box::new(value))
    }

    /// Gives `user_data`, which points to the `T`. Call it among the arguments of `call!`, which
    /// are evaluated only if the entry exists.
    pub(crate) fn hand_over(self) -> *mut c_void {
        Box::into_raw(self.0).cast()
    }

    pub(crate) fn destructor(&self) -> sys::SE_DestructorFn {
        unsafe extern "C" fn destroy<T>(user_data: *mut c_void) {
            // SAFETY: it came from `hand_over`, and this runs once, after its last use.
            contained(|| drop(unsafe { Box::from_raw(user_data.cast::<T>()) }));
        }
        Some(destroy::<T>)
    }
}

/// An `SE_HostFn` for a `UserData<Option<F>>`.
pub(crate) unsafe extern "C" fn run_host_function<F: FnOnce() -> Result<()>>(
    user_data: *mut c_void,
    error: *mut sys::SE_Error,
) -> sys::SE_Code {
    // SAFETY: the runtime calls this at most once, before the destructor, and lends the error.
    unsafe {
        let function = (*user_data.cast::<Option<F>>()).take();
        Error::write(function.map_or(Ok(()), guarded), error)
    }
}

/// An `SE_HostFn` for a `UserData<F>`, which may be called many times and on several threads.
pub(crate) unsafe extern "C" fn run_recorded_function<F: Fn() -> Result<()> + Sync>(
    user_data: *mut c_void,
    error: *mut sys::SE_Error,
) -> sys::SE_Code {
    // SAFETY: every call ends before the destructor runs, and the runtime lends the error.
    unsafe { Error::write(guarded(&*user_data.cast::<F>()), error) }
}

unsafe extern "C" fn run_callback<F: FnOnce(Result<()>)>(
    user_data: *mut c_void,
    code: sys::SE_Code,
    error: *const sys::SE_Error,
) {
    // SAFETY: the runtime calls this once, before the destructor, with an error of its own.
    let (callback, outcome) =
        unsafe { ((*user_data.cast::<Option<F>>()).take(), Error::read(code, error)) };
    if let Some(callback) = callback {
        contained(|| callback(outcome));
    }
}

/// The three arguments that each `AddCallback` entry takes.
pub(crate) fn pack_callback<F: FnOnce(Result<()>) + Send + 'static>(
    callback: F,
) -> (sys::SE_CallbackFn, UserData<Option<F>>, sys::SE_DestructorFn) {
    let data = UserData::new(Some(callback));
    let destructor = data.destructor();
    (Some(run_callback::<F>), data, destructor)
}
