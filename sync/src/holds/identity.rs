//! What std and the kernel know of a thread, found out without allocating or panicking.
//!
//! Only `thread::current` has a thread's whole name and its `ThreadId`. While the thread has a handle,
//! that call just clones an `Arc`. Before, it calls `malloc`; afterwards, in a key's destructor, it
//! panics; and std has no way to ask first. But on Linux std drops the handle from a pthread key of
//! its own, which has a value for just as long. So that key is looked for at load, and `handle` asks it.

use crate::shim::MODEL;
use std::thread::{self, Thread};

pub(super) use platform::{has_exited, prepare, with_name};

/// The calling thread's handle, if std has one already.
pub(super) fn handle() -> Option<Thread> {
    (!MODEL && platform::has_handle()).then(|| std::panic::catch_unwind(thread::current).ok())?
}

#[cfg(target_os = "linux")]
mod platform {
    use super::{MODEL, Thread};
    use libc::pthread_key_t as Key;
    use spanlock_base::errno;
    use std::ffi::CStr;
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    /// One more than std's key, or zero if that is unknown.
    static STD_KEY: AtomicU32 = AtomicU32::new(0);

    /// `PTHREAD_KEYS_MAX`, or musl's, which is the least that POSIX allows.
    const KEYS: usize = if cfg!(target_env = "gnu") { 1024 } else { 128 };

    /// Whether `key` has the value that std gives its own.
    fn is_armed(key: Key) -> bool {
        // SAFETY: glibc and musl answer null for a key below their limit that is not in use.
        unsafe { libc::pthread_getspecific(key) }.addr() == 1
    }

    /// Has std make this thread's handle, and sees which key that sets.
    pub fn prepare() {
        let before: [bool; KEYS] = std::array::from_fn(|key| is_armed(key as Key));
        #[cfg(feature = "profile")]
        spanlock_profiler::export::unrecorded(|| drop(std::thread::current()));
        let mut set = (0..KEYS as Key).filter(|&key| !before[key as usize] && is_armed(key));
        if let (Some(key), None) = (set.next(), set.next()) {
            STD_KEY.store(key + 1, Relaxed);
        }
    }

    pub fn has_handle() -> bool {
        STD_KEY.load(Relaxed).checked_sub(1).is_some_and(is_armed)
    }

    /// Shows `take` the name of the calling thread, whose id is `id`. It is empty if there is none.
    pub fn with_name(handle: Option<&Thread>, id: u32, take: impl FnOnce(&str)) {
        match handle.map(Thread::name) {
            Some(Some(name)) => take(name),
            // std names it only once `main` begins, and the kernel names it after the program.
            _ if id == std::process::id() => take("main"),
            Some(None) => take(""),
            None => {
                let mut bytes = [0_u8; 16];
                // SAFETY: the kernel writes at most 16 bytes.
                errno::keep(|| unsafe { libc::prctl(libc::PR_GET_NAME, bytes.as_mut_ptr()) });
                let name = CStr::from_bytes_until_nul(&bytes).unwrap_or_default();
                take((name.to_bytes().utf8_chunks().next()).map_or("", |text| text.valid()));
            }
        }
    }

    /// Whether this process has no thread `id`.
    pub fn has_exited(id: u32) -> bool {
        // SAFETY: signal zero is never sent.
        let ask = || unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), id, 0) };
        !MODEL && errno::capture(ask) == (-1, libc::ESRCH)
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::Thread;

    pub fn prepare() {}

    pub fn has_handle() -> bool {
        true
    }

    pub fn with_name(handle: Option<&Thread>, _: u32, take: impl FnOnce(&str)) {
        take(handle.and_then(Thread::name).unwrap_or(""));
    }

    pub fn has_exited(_: u32) -> bool {
        false
    }
}
