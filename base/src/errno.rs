//! The thread's last error, which a successful `malloc`, an unlock or a signal handler must not change.

use std::ffi::c_int;
use std::io;

/// Runs `call`, and puts `errno` back as it was.
#[inline]
pub fn keep<T>(call: impl FnOnce() -> T) -> T {
    capture(call).0
}

/// Like [`keep`], and also returns the `errno` that `call` left.
#[inline]
pub fn capture<T>(call: impl FnOnce() -> T) -> (T, c_int) {
    let get = || io::Error::last_os_error().raw_os_error().unwrap_or(0);
    let before = get();
    let result = (call(), get());
    set(before);
    result
}

/// Sets `errno`.
#[inline]
pub fn set(error: c_int) {
    #[cfg(any(target_os = "illumos", target_os = "solaris"))]
    use libc::___errno as location;
    #[cfg(any(target_os = "android", target_os = "netbsd", target_os = "openbsd"))]
    use libc::__errno as location;
    #[cfg(any(target_os = "linux", target_os = "dragonfly"))]
    use libc::__errno_location as location;
    #[cfg(any(target_vendor = "apple", target_os = "freebsd"))]
    use libc::__error as location;

    cfg_select! {
        // SAFETY: the address is that of this thread's `errno`, which lives as long as the thread.
        unix => unsafe { *location() = error },
        windows => {
            #[link(name = "kernel32")]
            unsafe extern "system" {
                safe fn SetLastError(code: c_int);
            }
            SetLastError(error);
        }
    }
}
