use std::ffi::{OsStr, OsString, c_char, c_int, c_ulong, c_void};
use std::mem::{self, offset_of};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, fmt, ptr};

use crate::call::{OptionalString, c_string, lock, read_string, timeout_ns};
use crate::sys::{self, SE_ABI_MAJOR, SE_ABI_MINOR, SE_ExecutorApiFn};
use crate::{Code, Error, Result};

const RTLD_NOW: c_int = 2;
const AT_SECURE: c_ulong = 23;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *const c_char;
    safe fn getauxval(kind: c_ulong) -> c_ulong;
}

/// Our copies of the tables that have been loaded, by the address of the original.
static TABLES: Mutex<Vec<(usize, &'static SE_ExecutorApiFn)>> = Mutex::new(Vec::new());

/// A setting's value without the spaces and quotes around it.
fn unquoted(value: &OsStr) -> OsString {
    let mut bytes = value.as_bytes().trim_ascii();
    while let [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] = bytes {
        bytes = inner;
    }
    OsStr::from_bytes(bytes).into()
}

/// A copy of the runtime library. It never unloads.
#[derive(Clone, Copy)]
pub struct Runtime {
    table: &'static SE_ExecutorApiFn,
}

impl Runtime {
    /// Loads the library that the environment variable `SE_RUNTIME_LIBRARY` names, or else
    /// `libse_runtime.so.1` from where the system's loader looks.
    pub fn load() -> Result<Self> {
        // A program with raised privileges must not load what its caller names.
        let named = env::var_os("SE_RUNTIME_LIBRARY")
            .map(|name| unquoted(&name))
            .filter(|name| !name.is_empty() && getauxval(AT_SECURE) == 0);
        let path = named.unwrap_or_else(|| format!("libse_runtime.so.{SE_ABI_MAJOR}").into());
        // SAFETY: whoever starts the program chooses this library, as they do every linked one.
        unsafe { Self::load_from(path) }
    }

    /// Loads the library at a path. A name without a slash is looked up by the system's loader.
    ///
    /// # Safety
    ///
    /// This runs the file's code, which must be sound.
    pub unsafe fn load_from(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = c_string("library's path", path.as_os_str().as_bytes())?;
        let explain = |code, cause: &str| {
            let remedy = "install it, or set SE_RUNTIME_LIBRARY to its path";
            Error::new(code, format!("cannot load the runtime from {path:?}: {cause}; {remedy}"))
        };
        // SAFETY: the strings end in NUL, and the caller vouches for the library, which is never
        // closed. Its export has the type that the header gives it.
        unsafe {
            let library = dlopen(name.as_ptr(), RTLD_NOW);
            if library.is_null() {
                return Err(explain(Code::NotFound, &read_string(dlerror())));
            }
            let symbol = dlsym(library, c"SE_GetApi".as_ptr());
            let Some(get_api) = mem::transmute::<*mut c_void, sys::SE_GetApiFn>(symbol) else {
                return Err(explain(Code::FailedPrecondition, "it exports no SE_GetApi"));
            };
            let table = get_api(SE_ABI_MAJOR);
            // The newest table is of no use, but lets the error name its version.
            Self::from_table(if table.is_null() { get_api(0) } else { table })
        }
    }

    /// Uses a table that the program has already. It may be older or newer than this crate.
    ///
    /// # Safety
    ///
    /// `table` is NULL, or points to `struct_size` bytes that behave as the header says, never
    /// change and last as long as the process.
    pub unsafe fn from_table(table: *const SE_ExecutorApiFn) -> Result<Self> {
        let refuse = |message: String| Err(Error::new(Code::FailedPrecondition, message));
        if table.is_null() {
            return refuse("the runtime's table is null".into());
        }
        // SAFETY: the caller's promise.
        let copy = unsafe { copy_table(table) };
        let SE_ExecutorApiFn { struct_size, major, minor, .. } = copy;
        if major != SE_ABI_MAJOR {
            return refuse(format!(
                "the runtime has ABI {major}.{minor}, but the program was compiled for ABI \
                 {SE_ABI_MAJOR}.{SE_ABI_MINOR}; use a runtime of major version {SE_ABI_MAJOR}"
            ));
        }
        // Without the entries up to here, nothing could be released or explained.
        if struct_size < offset_of!(SE_ExecutorApiFn, Runtime_Set) as u64 {
            return refuse(format!(
                "the runtime's table (ABI {major}.{minor}, {struct_size} bytes) is too short to \
                 be used"
            ));
        }

        let mut tables = lock(&TABLES);
        if let Some(&(_, known)) = tables.iter().find(|(address, _)| *address == table.addr()) {
            return Ok(Self { table: known });
        }
        let copy = Box::leak(Box::new(copy));
        tables.push((table.addr(), copy));
        Ok(Self { table: copy })
    }

    /// A copy of the runtime's table, in which the entries past its `struct_size` are `None`.
    /// [`call!`](crate::call) is the handier way to use it.
    pub fn table(self) -> &'static SE_ExecutorApiFn {
        self.table
    }

    /// The library's release, such as `1.2.0`.
    pub fn version(self) -> String {
        // SAFETY: it takes nothing, and gives a static string.
        self.table.Runtime_Version.map_or_else(String::new, |entry| unsafe { read_string(entry()) })
    }

    /// The major and minor version of the library's ABI.
    pub fn abi_version(self) -> (u32, u32) {
        (self.table.major, self.table.minor)
    }

    /// Overrides a setting, such as `SE_LOG`; `None` takes the override away.
    ///
    /// # Safety
    ///
    /// Some settings, such as `SE_DRIVER_PATH`, name code to load. That code must be sound.
    pub unsafe fn set(self, name: &str, value: Option<&str>) -> Result<()> {
        let name = c_string("setting's name", name)?;
        let value = OptionalString::new("setting's value", value)?;
        // SAFETY: the strings outlive the call.
        unsafe { call!(self, Runtime_Set(name.as_ptr(), value.as_ptr())) }
    }

    /// Adds the driver in a file, or each `libse_driver_*.so` in a folder.
    ///
    /// # Safety
    ///
    /// This runs their code, which must be sound.
    pub unsafe fn load_driver(self, path: impl AsRef<Path>) -> Result<()> {
        let path = c_string("driver's path", path.as_ref().as_os_str().as_bytes())?;
        // SAFETY: the string outlives the call.
        unsafe { call!(self, Runtime_LoadDriver(path.as_ptr())) }
    }

    /// Stops the runtime from calling Rust code, for all executors that this copy of the crate has
    /// opened so far, and waits for the code that is running. Their closures and the buffers of
    /// unfinished transfers are leaked, and their pending futures never complete.
    ///
    /// A plug-in calls this before it is unloaded. A program need not.
    pub fn quiesce(self, timeout: Duration) -> Result<()> {
        // SAFETY: the address is only compared.
        unsafe { call!(self, Runtime_Quiesce(client(), timeout_ns(timeout))) }
    }

    /// Turns what an entry returned into a `Result`, and releases it.
    ///
    /// # Safety
    ///
    /// No other thread releases the status meanwhile.
    #[doc(hidden)]
    pub unsafe fn take_status(self, status: *mut sys::SE_Status) -> Result<()> {
        if status.is_null() {
            return Ok(());
        }
        let table = self.table;
        // SAFETY: the message lasts until the status is released.
        unsafe {
            let error = Error::from_parts(
                table.Status_Code.map_or(Code::Unknown as i32, |entry| entry(status)),
                table.Status_Message.map_or_else(String::new, |entry| read_string(entry(status))),
                table.Status_NativeCode.map_or(0, |entry| entry(status)),
                table.Status_Flags.map_or(0, |entry| entry(status)),
            );
            if let Some(release) = table.Status_Release {
                release(status);
            }
            Err(error)
        }
    }

    #[doc(hidden)]
    #[cold]
    pub fn missing_entry(self, name: &str) -> Error {
        let (major, minor) = self.abi_version();
        let message = format!(
            "{name}: the runtime has ABI {major}.{minor}, which lacks this entry; the program was \
             compiled for ABI {SE_ABI_MAJOR}.{SE_ABI_MINOR}, so use a newer runtime"
        );
        Error::new(Code::Unimplemented, message)
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Runtime")
            .field("version", &self.version())
            .field("abi_version", &self.abi_version())
            .finish()
    }
}

/// Stands for this copy of the crate, in `SE_ExecutorOptions.client`.
pub(crate) fn client() -> *const c_void {
    (&raw const TABLES).cast()
}

/// Copies as many whole entries as both sides know. A reference to the original would claim that
/// all of our struct exists, which is false for an older runtime.
///
/// # Safety
///
/// `table` points to `struct_size` bytes.
unsafe fn copy_table(table: *const SE_ExecutorApiFn) -> SE_ExecutorApiFn {
    let mut copy = SE_ExecutorApiFn::default();
    // SAFETY: the table opens with its size, and neither side is touched past its own.
    unsafe {
        let size = (table.cast::<u64>().read() as usize).min(size_of::<SE_ExecutorApiFn>());
        let size = size - size % size_of::<*const c_void>();
        ptr::copy_nonoverlapping(table.cast::<u8>(), (&raw mut copy).cast(), size);
    }
    copy
}

#[test]
fn a_setting_loses_its_spaces_and_quotes() {
    for spelling in ["/a b.so", " '/a b.so'\r", "\"/a b.so\""] {
        assert_eq!(unquoted(spelling.as_ref()), "/a b.so");
    }
}
