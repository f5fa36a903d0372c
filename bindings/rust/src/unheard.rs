//! Failures that the crate has taken from the runtime, and that no caller has been given.
//!
//! The runtime prints a failure that nobody was told of. But it counts a future's callback as
//! telling, and cannot know whether the future is ever polled. So that duty passes to the crate.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use crate::{Code, Error, Result};

/// Shared by all that can give the failure of one stream or execution. The last of them to go
/// prints it, if it was kept and not given.
#[derive(Debug, Default)]
pub(crate) struct Unheard {
    kept: OnceLock<Error>,
    /// A bit for each code, so that a refused wait does not pass for the failure.
    given: AtomicU32,
    /// Of an execution.
    streams: Vec<Arc<Unheard>>,
}

impl Unheard {
    pub(crate) fn of_execution(streams: Vec<Arc<Unheard>>) -> Arc<Self> {
        Arc::new(Self { kept: OnceLock::new(), given: AtomicU32::new(0), streams })
    }

    /// Passes on an outcome that may never reach a caller.
    pub(crate) fn keep<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| _ = self.kept.get_or_init(|| error.clone()))
    }

    /// Passes on an outcome that is on its way to a caller.
    pub(crate) fn give<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| {
            if !error.is_wait_expired() {
                self.excuse(error.code());
            }
        })
    }

    /// The caller knows of a failure with this code, or has asked for it.
    pub(crate) fn excuse(&self, code: Code) {
        self.given.fetch_or(1 << code as u32, Ordering::Relaxed);
        self.streams.iter().for_each(|stream| stream.excuse(code));
    }

    fn is_excused(&self, code: Code) -> bool {
        self.given.load(Ordering::Relaxed) & (1 << code as u32) != 0
            || self.streams.iter().any(|stream| stream.is_excused(code))
    }
}

impl Drop for Unheard {
    fn drop(&mut self) {
        if let Some(error) = self.kept.get().filter(|error| !self.is_excused(error.code())) {
            // Its streams may have kept the same failure.
            self.excuse(error.code());
            warn(&format!("unseen-failure: {error}"));
        }
    }
}

/// Unlike `eprintln!`, it writes the line in one piece and cannot panic.
pub(crate) fn warn(message: &str) {
    let _ = io::stderr().write_all(format!("se: {message}\n").as_bytes());
}
