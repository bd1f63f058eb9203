//! What `magazine` and `doorbell` need of the machine. The loom models put their own in its place.

use std::ptr;
pub use std::sync::atomic::{AtomicPtr, AtomicU32 as Futex, AtomicUsize};
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

use super::doorbell::Doorbell;
use super::magazine::{Magazine, SHUT};
pub use super::os::{futex_wait, futex_wake};

/// Free at run time, and as good as a full fence against a thread that calls `os::fence_all_threads`.
#[inline(always)]
pub fn light_fence() {
    compiler_fence(SeqCst);
}

// Loom's atomics have no const constructors, so the constant values are built here.

impl Magazine {
    /// A magazine without slots that refuses everything. Any number of threads may try it.
    pub const fn closed() -> Self {
        Self {
            top: AtomicPtr::new(ptr::null_mut()),
            floor: AtomicPtr::new(SHUT),
            ceiling: AtomicPtr::new(ptr::null_mut()),
            base: AtomicPtr::new(ptr::null_mut()),
        }
    }
}

impl Doorbell {
    pub const fn new() -> Self {
        Self(Futex::new(0))
    }
}
