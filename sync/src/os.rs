//! What the locks ask of the operating system: to sleep, to wake, and to hear of a `fork`.

use parking_lot_core::{DEFAULT_PARK_TOKEN, DEFAULT_UNPARK_TOKEN, ParkResult};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Instant;

pub(crate) use platform::{keeping_errno, thread_id, wait, wake};

/// Set in the child of a `fork`, where `parking_lot_core` may still list the parent's threads.
static FORKED: AtomicBool = AtomicBool::new(false);

/// What one thread sleeps on until another rings it.
pub(crate) struct Bell {
    rung: AtomicU32,
    /// Sleep on `rung` itself and not in `parking_lot_core`, which allocates.
    bare: bool,
}

impl Bell {
    pub(crate) fn new(may_allocate: bool) -> Bell {
        let bare = cfg!(target_os = "linux") && (!may_allocate || FORKED.load(Relaxed));
        Bell {
            rung: AtomicU32::new(0),
            bare,
        }
    }

    /// Sleeps until the bell rings, and silences it. False if `deadline` came first.
    pub(crate) fn wait(&self, deadline: Option<Instant>) -> bool {
        // Acquire: pairs with the Release in `ring`.
        while self.rung.load(Acquire) == 0 {
            let in_time = if self.bare {
                wait(&self.rung, 0, deadline)
            } else {
                park(&self.rung, 0, deadline)
            };
            if !in_time {
                return false;
            }
        }
        self.rung.store(0, Relaxed);
        true
    }

    /// Wakes the sleeper, who is free to drop the bell before this returns.
    ///
    /// # Safety
    /// The bell must stay alive until a `wait` on it has returned true.
    pub(crate) unsafe fn ring(bell: *const Bell) {
        // SAFETY: the bell has not rung yet, so it is alive.
        let (rung, bare) = unsafe { (&raw const (*bell).rung, (*bell).bare) };
        // SAFETY: as above. This store is the last access.
        let set = || unsafe { (*rung).store(1, Release) };
        if bare {
            set();
            wake(rung);
        } else {
            // Ringing inside the callback keeps the key ours for as long as it is in use.
            let callback = |_| {
                set();
                DEFAULT_UNPARK_TOKEN
            };
            // SAFETY: the key is the bell's address, and the callback neither panics nor parks.
            unsafe { parking_lot_core::unpark_one(rung.addr(), callback) };
        }
    }
}

/// [`wait`], in `parking_lot_core`.
fn park(word: &AtomicU32, expected: u32, deadline: Option<Instant>) -> bool {
    let key = word.as_ptr().addr();
    let unchanged = || word.load(Relaxed) == expected;
    // SAFETY: the key is the address of a word of ours, and the closures neither panic nor park.
    let result = unsafe {
        parking_lot_core::park(
            key,
            unchanged,
            || (),
            |_, _| (),
            DEFAULT_PARK_TOKEN,
            deadline,
        )
    };
    result != ParkResult::TimedOut
}

#[cfg(target_os = "linux")]
mod platform {
    use super::*;
    use std::ptr;

    /// Sleeps while `word` holds `expected`. May return early. False once `deadline` has passed.
    pub(crate) fn wait(word: &AtomicU32, expected: u32, deadline: Option<Instant>) -> bool {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if left.is_some_and(|left| left.is_zero()) {
            return false;
        }
        // The system call's own timespec, which is two longs whatever libc's `time_t` is.
        let timeout: Option<[libc::c_long; 2]> = left.map(|left| {
            let seconds = left.as_secs().try_into().unwrap_or(libc::c_long::MAX);
            [seconds, left.subsec_nanos() as libc::c_long]
        });
        let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
        let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: `word` is alive, and `timeout` is null or points to a local.
        keeping_errno(|| unsafe {
            libc::syscall(libc::SYS_futex, word.as_ptr(), operation, expected, timeout)
        });
        true
    }

    /// Wakes one thread that sleeps on `word`, which need not be alive any more.
    pub(crate) fn wake(word: *const AtomicU32) {
        let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: a private wake only compares the address, and all sleepers expect stray ones.
        keeping_errno(|| unsafe { libc::syscall(libc::SYS_futex, word, operation, 1) });
    }

    /// Runs `f`, and puts `errno` back as it was.
    pub(crate) fn keeping_errno<T>(f: impl FnOnce() -> T) -> T {
        // SAFETY: this call has no preconditions.
        let errno = unsafe { libc::__errno_location() };
        // SAFETY: `errno` is this thread's own, and lives as long as the thread.
        let saved = unsafe { errno.read() };
        let result = f();
        // SAFETY: as above.
        unsafe { errno.write(saved) };
        result
    }

    /// The kernel's number for this thread.
    pub(crate) fn thread_id() -> u64 {
        // SAFETY: this call has no preconditions, and cannot fail.
        unsafe { libc::syscall(libc::SYS_gettid) as u64 }
    }

    // Child handlers run in the order of registration. Registering at load puts ours before any
    // of the application's, which may well unlock something.
    #[used]
    #[unsafe(link_section = ".init_array")]
    static WATCH_FORKS: extern "C" fn() = watch_forks;

    extern "C" fn watch_forks() {
        // SAFETY: the handler is fit to run in the child of a threaded process.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }

    unsafe extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
        // SAFETY: a new child has one thread, and that one is inside `fork`.
        unsafe { crate::engine::table::forget_waiters() };
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::*;
    use std::sync::atomic::AtomicUsize;

    /// Sleeps while `word` holds `expected`. May return early. False once `deadline` has passed.
    pub(crate) fn wait(word: &AtomicU32, expected: u32, deadline: Option<Instant>) -> bool {
        park(word, expected, deadline)
    }

    /// Wakes one thread that sleeps on `word`.
    pub(crate) fn wake(word: *const AtomicU32) {
        // SAFETY: no bell is bare here, so the key is a bucket's address, which is ours for good.
        unsafe { parking_lot_core::unpark_one(word.addr(), |_| DEFAULT_UNPARK_TOKEN) };
    }

    /// Runs `f`. Only the allocator needs `errno` kept, and it takes no lock of ours here.
    pub(crate) fn keeping_errno<T>(f: impl FnOnce() -> T) -> T {
        f()
    }

    /// A number for this thread. Each call gives a new one.
    pub(crate) fn thread_id() -> u64 {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        NEXT.fetch_add(1, Relaxed) as u64
    }
}
