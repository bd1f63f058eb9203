//! Learns when a program that has called `pthread_exit` in `main` has no thread left.

use std::ffi::c_void;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use spanlock_base::proc;
use spanlock_base::thread::{self, ExitHook};

use super::writer;
use crate::os::threads;

static MAIN_HAS_ENDED: AtomicBool = AtomicBool::new(false);
static AT_MAIN_THREADS_EXIT: ExitHook = ExitHook::new(note_end);

unsafe extern "system" fn note_end(_: *mut c_void) {
    MAIN_HAS_ENDED.store(true, Relaxed);
}

/// For where there is no `/proc`. It does nothing on any other thread.
pub(super) fn watch_main_thread() {
    if thread::id() == u64::from(std::process::id()) {
        // SAFETY: the function does not look at its argument.
        unsafe { AT_MAIN_THREADS_EXIT.arm(NonNull::dangling()) };
    }
}

/// Without `/proc` the others cannot be seen, and are taken to have ended with the main thread.
pub(super) fn only_our_threads_are_left() -> bool {
    let ask = || writer::apart(proc::only_our_threads_are_left);
    MAIN_HAS_ENDED.load(Relaxed) && !Path::new("/proc/self").exists()
        || threads::main_has_ended() && ask().is_none_or(|answer| answer == Some(true))
}
