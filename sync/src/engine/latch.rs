//! The plain futex lock on each bucket. It is held for a few dozen instructions at a time.

use crate::os;
use crate::shim::MODEL;
use crate::shim::atomic::AtomicU32;
use crate::shim::atomic::Ordering::{Acquire, Relaxed, Release};

const OPEN: u32 = 0;
const SHUT: u32 = 1;
const SHUT_WITH_SLEEPERS: u32 = 2;

/// A latch that stays shut this long is held by a thread that has lost its CPU.
const SPINS: u32 = if MODEL { 0 } else { 200 };

pub(super) struct Latch(AtomicU32);

impl Latch {
    const_fn! {
        pub(super) fn new() -> Latch {
            Latch(AtomicU32::new(OPEN))
        }
    }

    /// Shuts the latch. Returns whether that took any waiting.
    #[inline]
    pub(super) fn shut(&self) -> bool {
        let waited = !self.try_shut();
        if waited {
            self.wait();
        }
        waited
    }

    #[inline]
    fn try_shut(&self) -> bool {
        // Acquire: pairs with the Release in `open`.
        self.0
            .compare_exchange(OPEN, SHUT, Acquire, Relaxed)
            .is_ok()
    }

    #[cold]
    fn wait(&self) {
        for _ in 0..SPINS {
            std::hint::spin_loop();
            if !self.is_shut() && self.try_shut() {
                return;
            }
        }
        // Acquire: pairs with the Release in `open`.
        while self.0.swap(SHUT_WITH_SLEEPERS, Acquire) != OPEN {
            os::wait(&self.0, SHUT_WITH_SLEEPERS, None);
        }
    }

    pub(super) fn is_shut(&self) -> bool {
        self.0.load(Relaxed) != OPEN
    }

    #[inline]
    pub(super) fn open(&self) {
        if self.0.swap(OPEN, Release) == SHUT_WITH_SLEEPERS {
            os::wake(&self.0);
        }
    }
}
