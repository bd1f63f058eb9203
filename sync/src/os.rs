//! What the locks ask of the operating system.

use std::sync::atomic::AtomicU32;

/// Sleeps while `word` holds `expected`. May return early.
#[cfg(target_os = "linux")]
pub(crate) fn wait(word: &AtomicU32, expected: u32) {
    futex(word, libc::FUTEX_WAIT, expected);
}

/// Wakes one thread that sleeps on `word`.
#[cfg(target_os = "linux")]
pub(crate) fn wake(word: &AtomicU32) {
    futex(word, libc::FUTEX_WAKE, 1);
}

#[cfg(target_os = "linux")]
fn futex(word: &AtomicU32, operation: i32, value: u32) {
    // SAFETY: `word` is a live, aligned 32-bit word, and errno is this thread's own.
    unsafe {
        let errno = libc::__errno_location();
        let saved = *errno;
        let operation = operation | libc::FUTEX_PRIVATE_FLAG;
        libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, 0usize);
        *errno = saved;
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn wait(_: &AtomicU32, _: u32) {
    std::thread::yield_now();
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn wake(_: &AtomicU32) {}
