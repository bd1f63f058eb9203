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

/// The system call itself, with an error as a negative number. It passes libc by, whose `syscall` may be
/// the one with which spanlock watches other libraries' locks.
///
/// # Safety
/// That of the operation, which may write to the memory that the arguments point at.
#[cfg(target_os = "linux")]
#[inline(always)]
pub unsafe fn call([a, b, c, d, e, f]: [usize; 6]) -> isize {
    let result;
    // SAFETY: the kernel's convention for each processor, and the caller's promise.
    unsafe {
        cfg_select! {
            all(target_arch = "x86_64", target_pointer_width = "64") => std::arch::asm!(
                "syscall",
                inlateout("rax") libc::SYS_futex as isize => result,
                in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
                lateout("rcx") _, lateout("r11") _,
                options(nostack),
            ),
            all(target_arch = "aarch64", target_pointer_width = "64") => std::arch::asm!(
                "svc 0",
                in("x8") libc::SYS_futex,
                inlateout("x0") a => result, in("x1") b, in("x2") c, in("x3") d, in("x4") e, in("x5") f,
                options(nostack),
            ),
            _ => {
                result = match crate::errno::capture(|| libc::syscall(libc::SYS_futex, a, b, c, d, e, f)) {
                    (-1, error) => -error as isize,
                    (result, _) => result as isize,
                };
            }
        }
    }
    result
}

#[cfg(target_os = "linux")]
mod platform {
    use super::{AtomicU32, Duration, call};
    use libc::{FUTEX_PRIVATE_FLAG, FUTEX_WAIT, FUTEX_WAKE, c_long};
    use std::ptr;

    pub fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) -> bool {
        // The system call's own timespec, which is two longs whatever libc's `time_t` is.
        let timeout: Option<[c_long; 2]> = timeout.map(|timeout| {
            let seconds = timeout.as_secs().try_into().unwrap_or(c_long::MAX);
            [seconds, timeout.subsec_nanos() as c_long]
        });
        let timeout = (timeout.as_ref()).map_or(0, |time| ptr::from_ref(time).expose_provenance());
        let (word, wait) = (
            word.as_ptr().expose_provenance(),
            FUTEX_WAIT | FUTEX_PRIVATE_FLAG,
        );
        // SAFETY: `word` is alive, and `timeout` is null or points at a local.
        let result = unsafe { call([word, wait as usize, expected as usize, timeout, 0, 0]) };
        result != -libc::ETIMEDOUT as isize
    }

    pub fn wake(word: *const AtomicU32) {
        let wake = FUTEX_WAKE | FUTEX_PRIVATE_FLAG;
        // SAFETY: a private wake only compares the address, and all sleepers expect stray ones.
        unsafe { call([word.addr(), wake as usize, 1, 0, 0, 0]) };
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
