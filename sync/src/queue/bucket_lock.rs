//! The plain futex lock on each bucket. It is held for a few dozen instructions at a time.

use crate::shim::atomic::AtomicU32;
use crate::shim::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::shim::{MODEL, futex};

const UNLOCKED: u32 = 0;
const LOCKED: u32 = 1;
const CONTENDED: u32 = 2;

/// A bucket that stays locked this long is held by a thread that has lost its CPU.
const SPINS: u32 = if MODEL { 0 } else { 200 };

pub(super) struct BucketLock(AtomicU32);

impl BucketLock {
    const_fn! {
        pub(super) fn new() -> BucketLock {
            BucketLock(AtomicU32::new(UNLOCKED))
        }
    }

    /// Returns whether that took any waiting.
    #[inline]
    pub(super) fn lock(&self) -> bool {
        let waited = !self.try_lock();
        if waited {
            self.lock_slow();
        }
        waited
    }

    #[inline]
    fn try_lock(&self) -> bool {
        // Acquire: pairs with the Release in `unlock`.
        self.0
            .compare_exchange(UNLOCKED, LOCKED, Acquire, Relaxed)
            .is_ok()
    }

    #[cold]
    fn lock_slow(&self) {
        for _ in 0..SPINS {
            std::hint::spin_loop();
            if !self.is_locked() && self.try_lock() {
                return;
            }
        }
        // Acquire: pairs with the Release in `unlock`.
        while self.0.swap(CONTENDED, Acquire) != UNLOCKED {
            futex::wait(&self.0, CONTENDED, None);
        }
    }

    pub(super) fn is_locked(&self) -> bool {
        self.0.load(Relaxed) != UNLOCKED
    }

    #[inline]
    pub(super) fn unlock(&self) {
        if self.0.swap(UNLOCKED, Release) == CONTENDED {
            futex::wake(&self.0);
        }
    }
}
