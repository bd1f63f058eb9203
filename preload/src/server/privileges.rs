//! Stops our threads before a program gives up root and keeps capabilities, as `setpriv` does.
//!
//! Capabilities belong to one thread, but libc changes user and group ids on all of them, and aborts the
//! process if some may and others may not.

use std::ffi::{c_int, c_ulong};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use spanlock_allocator::raw;
use spanlock_base::{errno, proc, settings, stderr, thread};
use spanlock_profiler::export::unrecorded;

use super::ending;

/// A worker ends only when its request is done.
const PATIENCE: Duration = Duration::from_secs(10);
const WITHOUT_PROC: Duration = Duration::from_millis(100);

/// The process that has the server's threads. A forked child does not.
static SERVING: AtomicU32 = AtomicU32::new(0);

pub fn note_serving() {
    SERVING.store(std::process::id(), Relaxed);
}

/// Arguments that were not passed hold anything, as they do for libc's.
#[unsafe(no_mangle)]
unsafe extern "C" fn prctl(option: c_int, a: c_ulong, b: c_ulong, c: c_ulong, d: c_ulong) -> c_int {
    let keeps = matches!(option, libc::PR_SET_KEEPCAPS | libc::PR_SET_SECUREBITS) && a != 0;
    if keeps {
        errno::keep(|| unrecorded(stop_threads));
    }
    // SAFETY: it is all that libc's function does, so the caller's promise is enough.
    unsafe { libc::syscall(libc::SYS_prctl, option, a, b, c, d) as c_int }
}

fn stop_threads() {
    let was_serving = SERVING.load(Relaxed) == std::process::id() && ending::stop();
    if was_serving {
        stderr::warn(&[b"SPANLOCK_HTTP is not served until the next exec: the program is changing its capabilities"]);
    }
    if settings::profile_interval().is_some() {
        spanlock_profiler::set_profile_interval(None);
        stderr::warn(&[b"SPANLOCK_PROFILE_INTERVAL is off until the next exec: the program is changing its capabilities"]);
    }
    // This also keeps a new writer from starting near the memory limit.
    let is_running = || raw::stop_background_thread() | spanlock_profiler::has_writing_thread();
    // A thread that no longer counts as running is still there for a moment.
    let had_threads = was_serving | is_running() || thread::has_spawned();
    let start = Instant::now();
    while had_threads && start.elapsed() < PATIENCE {
        let has_more = is_running();
        match proc::has_stopping_threads(was_serving) {
            Some(false) if !has_more => return,
            None if !has_more => return sleep(WITHOUT_PROC),
            _ => sleep(Duration::from_millis(1)),
        }
    }
}
