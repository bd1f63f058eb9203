//! Threads: starting ours, naming them, and hearing of anybody's exit.
//!
//! std's threads will not do. Starting one allocates and takes locks that a forked child may find held,
//! and a destructor of its thread-locals is registered under the loader's lock.

mod exit;
mod spawn;

use std::ffi::CStr;

pub use exit::ExitHook;
#[cfg(unix)]
pub use spawn::has_spawned;
pub use spawn::{Options, Thread, spawn};

/// The kernel's number for this thread. Off Linux, each call gives a new number.
pub fn id() -> u64 {
    cfg_select! {
        // SAFETY: this call has no preconditions, and cannot fail.
        target_os = "linux" => unsafe { libc::syscall(libc::SYS_gettid) as u64 },
        _ => {
            static NEXT: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(1);
            NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed) as u64
        }
    }
}

/// Names this thread for the kernel, which keeps 15 bytes. Only on Linux.
pub fn set_name(_name: &CStr) {
    #[cfg(target_os = "linux")]
    // SAFETY: the kernel reads no further than the name's end.
    crate::errno::keep(|| unsafe { libc::prctl(libc::PR_SET_NAME, _name.as_ptr()) });
}
