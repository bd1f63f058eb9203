//! The threads that write files.

use std::sync::{Arc, OnceLock};

use spanlock_base::stderr;
use spanlock_base::thread::{self, Options};

use super::directory;
use crate::export::Kind;
use crate::export::files::{self, Complaint};
use crate::record::thread::unrecorded;

/// Reading debug info takes a large stack, and so may the exit handlers, which run on the last thread.
pub(super) const OPTIONS: Options = Options {
    stack: 2 << 20,
    profiled: false,
};

/// Starts a thread that runs `work`. Nothing is allocated unless that has captured something.
pub(super) fn start(work: impl FnOnce() + Send + 'static) -> Option<thread::Thread> {
    let run = move || {
        thread::set_name(c"spanlock-files");
        unrecorded(work);
    };
    thread::spawn(OPTIONS, run).ok()
}

/// Runs `work` with file descriptors of its own, if the kernel allows. A program that knows of no other
/// thread may close any, or have used them all up.
pub(super) fn apart<T: Clone + Send + Sync + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let result = Arc::new(OnceLock::new());
    let place = Arc::clone(&result);
    start(move || {
        #[cfg(target_os = "linux")]
        drop(spanlock_base::descriptors::leave());
        place.get_or_init(work);
    })?
    .join();
    result.get().cloned()
}

/// Writes files while the program runs.
pub(super) fn write(kinds: impl Iterator<Item = Kind> + Send + 'static) {
    tell(apart(|| files::write(directory::get()?, kinds)).flatten());
}

pub(super) fn tell(complaint: Complaint) {
    if let Some(line) = complaint {
        stderr::write(line.as_bytes());
    }
}
