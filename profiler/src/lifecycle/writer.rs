//! The threads that write files.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use spanlock_base::thread::{self, Options};
use spanlock_base::{fork, stderr};

use super::directory;
use crate::export::Kind;
use crate::export::files;
use crate::record::thread::unrecorded;

/// Reading debug info takes a large stack, and so may the exit handlers, which run on the last thread.
pub(super) const OPTIONS: Options = Options {
    stack: 2 << 20,
    profiled: false,
};

/// The threads that have been asked for and have not finished, below the generation of their process.
static RUNNING: AtomicU64 = AtomicU64::new(0);

fn running_here(word: u64) -> u32 {
    if word >> 32 == fork::generation() {
        word as u32
    } else {
        0
    }
}

fn count(change: i32) {
    let next = |word| {
        fork::generation() << 32 | u64::from(running_here(word).saturating_add_signed(change))
    };
    RUNNING.update(Relaxed, Relaxed, next);
}

/// Unlike a search by name, this knows of a thread that has not run yet.
pub(crate) fn is_running() -> bool {
    running_here(RUNNING.load(Relaxed)) > 0
}

/// Starts a thread that runs `work`. Nothing is allocated unless that has captured something.
pub(super) fn start(work: impl FnOnce() + Send + 'static) -> Option<thread::Thread> {
    let run = move || {
        thread::set_name(c"spanlock-files");
        unrecorded(work);
        count(-1);
    };
    count(1);
    thread::spawn(OPTIONS, run).inspect_err(|_| count(-1)).ok()
}

/// Says so the first time.
pub(super) fn note_refusal() {
    static TOLD: AtomicBool = AtomicBool::new(false);
    if !TOLD.swap(true, Relaxed) {
        stderr::warn(&[b"cannot start a thread to write profiles while the program runs"]);
    }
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
    match apart(|| directory::get().map(|directory| files::write(directory, kinds))) {
        Some(_) => files::tell(),
        None => note_refusal(),
    }
}
