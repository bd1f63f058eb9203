//! A call at the exit of each thread that asks for it.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::errno;

type AtExit = unsafe extern "system" fn(*mut c_void);

/// A pthread key. Unlike a thread-local with a destructor, it needs no lock of the loader's, and may be
/// armed from another key's destructor.
pub struct ExitHook {
    at_exit: AtExit,
    /// One more than the key, which is never deleted. Zero until there is one.
    key: AtomicUsize,
}

impl ExitHook {
    /// For use in a `static`.
    pub const fn new(at_exit: AtExit) -> Self {
        let key = AtomicUsize::new(0);
        Self { at_exit, key }
    }

    /// Gets the key, if the system has one left. Call it at load: arming one of glibc's first 32 keys
    /// needs no `calloc`.
    pub fn prepare(&self) -> Option<usize> {
        // Acquire: pairs with the exchange below, for what libc wrote down about the key.
        self.key.load(Acquire).checked_sub(1).or_else(|| {
            let new = errno::keep(|| platform::create(self.at_exit))?;
            let Err(other) = self.key.compare_exchange(0, new + 1, AcqRel, Acquire) else {
                return Some(new);
            };
            // SAFETY: nobody else has seen this key.
            unsafe { platform::delete(new as _) };
            Some(other - 1)
        })
    }

    /// Has the function called with `value` when this thread exits. False if the system refuses. This
    /// may call `calloc`.
    ///
    /// # Safety
    /// The function must be sound to call with `value` then.
    pub unsafe fn arm(&self, value: NonNull<c_void>) -> bool {
        // SAFETY: the key is live, and the caller answers for the value.
        let set = |key| errno::keep(|| unsafe { platform::set(key as _, value.as_ptr()) });
        self.prepare()
            .is_some_and(|key| (set(key) == 0) == cfg!(unix))
    }
}

#[cfg(unix)]
mod platform {
    pub use libc::{pthread_key_delete as delete, pthread_setspecific as set};

    pub fn create(at_exit: super::AtExit) -> Option<usize> {
        unsafe extern "C" {
            // On Unix the system's calling convention is C's.
            safe fn pthread_key_create(key: &mut libc::pthread_key_t, f: super::AtExit) -> i32;
        }
        let mut key = 0;
        (pthread_key_create(&mut key, at_exit) == 0).then_some(key as usize)
    }
}

#[cfg(windows)]
mod platform {
    #[link(name = "kernel32")]
    unsafe extern "system" {
        safe fn FlsAlloc(at_exit: super::AtExit) -> u32;
        #[link_name = "FlsFree"]
        pub fn delete(key: u32) -> i32;
        /// Returns zero on failure, where pthread's does on success.
        #[link_name = "FlsSetValue"]
        pub fn set(key: u32, value: *mut std::ffi::c_void) -> i32;
    }

    pub fn create(at_exit: super::AtExit) -> Option<usize> {
        let key = FlsAlloc(at_exit);
        (key != u32::MAX).then_some(key as usize)
    }
}
