//! Starts threads that the application does not notice.

use std::io;
use std::thread::{Builder, JoinHandle};

use spanlock_profiler::export::unrecorded;

/// Reading debug information recurses. The size is stated so that `RUST_MIN_STACK` cannot lower it.
const STACK_BYTES: usize = 2 << 20;

/// Starts a thread that stays out of the profiles and takes no signal meant for the process.
pub(super) fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let builder = Builder::new().name(name.to_owned()).stack_size(STACK_BYTES);
    with_signals_blocked(|| builder.spawn(|| unrecorded(run)))
}

/// A new thread inherits its parent's mask. If it set its own, it could take a signal
/// first, one that the application blocks everywhere else in order to wait for it.
#[cfg(unix)]
fn with_signals_blocked<T>(start: impl FnOnce() -> T) -> T {
    use std::{mem, ptr};

    struct Restore(libc::sigset_t);

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the set is the one that `pthread_sigmask` filled in below.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
        }
    }

    // Faults must reach their handlers. A blocked SIGPROF would go to another thread, and
    // charge our CPU time to the application's stacks.
    const KEPT: [libc::c_int; 7] = [
        libc::SIGBUS,
        libc::SIGFPE,
        libc::SIGILL,
        libc::SIGPROF,
        libc::SIGSEGV,
        libc::SIGSYS,
        libc::SIGTRAP,
    ];

    // SAFETY: a signal set is plain integers, and each call gets pointers to live sets.
    let _restore = unsafe {
        let (mut blocked, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut blocked);
        for signal in KEPT {
            libc::sigdelset(&mut blocked, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        Restore(before)
    };
    start()
}

#[cfg(not(unix))]
fn with_signals_blocked<T>(start: impl FnOnce() -> T) -> T {
    start()
}
