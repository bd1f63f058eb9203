//! Sleeping on a word until another thread changes it.
//!
//! Off Linux this is `parking_lot_core`, which allocates. The heap is not ours there.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Sleeps while `word` holds `expected`, and may return early. False if the timeout ran out.
pub fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) -> bool {
    timeout != Some(Duration::ZERO) && platform::wait(word, expected, timeout)
}

/// Wakes one thread that sleeps on `word`, which need not be alive any more.
pub fn wake(word: *const AtomicU32) {
    platform::wake(word);
}

#[cfg(target_os = "linux")]
mod platform {
    use super::{AtomicU32, Duration};
    use crate::errno;
    use libc::{FUTEX_PRIVATE_FLAG, FUTEX_WAIT, FUTEX_WAKE, SYS_futex, c_long};

    pub fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) -> bool {
        // The system call's own timespec, which is two longs whatever libc's `time_t` is.
        let timeout: Option<[c_long; 2]> = timeout.map(|timeout| {
            let seconds = timeout.as_secs().try_into().unwrap_or(c_long::MAX);
            [seconds, timeout.subsec_nanos() as c_long]
        });
        let (timeout, operation) = (timeout.as_ref(), FUTEX_WAIT | FUTEX_PRIVATE_FLAG);
        // SAFETY: `word` is alive, and `timeout` is passed as null or as a pointer to a local.
        let sleep = || unsafe { libc::syscall(SYS_futex, word, operation, expected, timeout) };
        errno::capture(sleep) != (-1, libc::ETIMEDOUT)
    }

    pub fn wake(word: *const AtomicU32) {
        // SAFETY: a private wake only compares the address, and all sleepers expect stray ones.
        errno::keep(|| unsafe {
            libc::syscall(SYS_futex, word, FUTEX_WAKE | FUTEX_PRIVATE_FLAG, 1)
        });
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::{AtomicU32, Duration};
    use parking_lot_core::{DEFAULT_PARK_TOKEN, DEFAULT_UNPARK_TOKEN, ParkResult};
    use std::sync::atomic::Ordering::Relaxed;

    /// The word's own address may be somebody else's key by the time of a late wake. Its complement is not.
    fn key(word: *const AtomicU32) -> usize {
        !word.addr()
    }

    pub fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) -> bool {
        let deadline = timeout.and_then(|timeout| std::time::Instant::now().checked_add(timeout));
        let (unchanged, token) = (|| word.load(Relaxed) == expected, DEFAULT_PARK_TOKEN);
        // SAFETY: the key is ours, and the closures neither panic nor park.
        unsafe { parking_lot_core::park(key(word), unchanged, || (), |_, _| (), token, deadline) }
            .ne(&ParkResult::TimedOut)
    }

    pub fn wake(word: *const AtomicU32) {
        // SAFETY: the key is ours, and the closure neither panics nor parks.
        unsafe { parking_lot_core::unpark_one(key(word), |_| DEFAULT_UNPARK_TOKEN) };
    }
}
