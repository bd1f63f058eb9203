//! Linux, macOS and the other Unix systems.

use std::ffi::{CStr, c_char};

#[inline]
pub(crate) fn monotonic_nanos() -> u64 {
    // On Apple's systems CLOCK_MONOTONIC counts whole microseconds, and runs on during sleep.
    #[cfg(target_vendor = "apple")]
    const CLOCK: libc::clockid_t = libc::CLOCK_UPTIME_RAW;
    #[cfg(not(target_vendor = "apple"))]
    const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC;
    read_clock(CLOCK)
}

#[inline]
pub(super) fn read_clock(clock: libc::clockid_t) -> u64 {
    // SAFETY: a timespec is integers, for which zero is valid, and the call writes only to it.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(clock, &mut time);
        time
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Calls `visit` with each `NAME=value` of the environment, without allocating.
///
/// Returns false if there is no environment yet: the loader allocates before libc has set it up.
pub(crate) fn each_variable(visit: &mut dyn FnMut(&[u8])) -> bool {
    let mut entry = environment();
    if entry.is_null() {
        return false;
    }
    // SAFETY: the environment is an array of C strings that ends with a null pointer. Whoever
    // changes it must ensure that no other thread reads it, as `std::env::set_var` says.
    unsafe {
        while !(*entry).is_null() {
            visit(CStr::from_ptr(*entry).to_bytes());
            entry = entry.add(1);
        }
    }
    true
}

#[cfg(target_vendor = "apple")]
fn environment() -> *const *const c_char {
    // SAFETY: the call returns the address of the process's `environ`.
    unsafe { (*libc::_NSGetEnviron()).cast_const().cast() }
}

#[cfg(not(target_vendor = "apple"))]
fn environment() -> *const *const c_char {
    unsafe extern "C" {
        static mut environ: *const *const c_char;
    }
    // SAFETY: libc defines the variable, and nobody may change it while other threads run.
    unsafe { environ }
}

/// Puts `errno` back when dropped: a successful `malloc` or a signal handler must not change it.
pub(crate) struct KeepErrno(libc::c_int);

impl KeepErrno {
    pub(crate) fn new() -> Self {
        // SAFETY: the address is that of this thread's errno.
        Self(unsafe { *errno() })
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        // SAFETY: the address is that of this thread's errno.
        unsafe { *errno() = self.0 };
    }
}

#[cfg(any(target_os = "illumos", target_os = "solaris"))]
use libc::___errno as errno;
#[cfg(any(target_os = "android", target_os = "netbsd", target_os = "openbsd"))]
use libc::__errno as errno;
#[cfg(any(target_os = "linux", target_os = "dragonfly"))]
use libc::__errno_location as errno;
#[cfg(any(target_vendor = "apple", target_os = "freebsd"))]
use libc::__error as errno;
