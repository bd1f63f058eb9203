//! What one thread sleeps on until another wakes it.

use crate::shim::atomic::AtomicU32;
use crate::shim::atomic::Ordering::{Acquire, Release};
use crate::shim::futex;
use std::time::Instant;

const EMPTY: u32 = 0;
const NOTIFIED: u32 = 1;

/// A bare futex, so that parking neither allocates nor needs a thread-local.
pub(crate) struct Parker(AtomicU32);

impl Parker {
    const_fn! {
        pub(crate) fn new() -> Parker {
            Parker(AtomicU32::new(EMPTY))
        }
    }

    /// Sleeps until an `unpark`, and consumes it. False if `deadline` came first.
    pub(crate) fn park(&self, deadline: Option<Instant>) -> bool {
        // Acquire: pairs with the Release in `unpark`.
        while self.0.swap(EMPTY, Acquire) == EMPTY {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if !futex::wait(&self.0, EMPTY, left) {
                return false;
            }
        }
        true
    }

    /// For the child of a `fork`, which lacks the thread that an `unpark` was meant for.
    #[cfg(foreign)]
    pub(crate) fn forget_unpark(&self) {
        self.0.store(EMPTY, crate::shim::atomic::Ordering::Relaxed);
    }

    /// Wakes the parked thread, which is free to drop the parker before this returns.
    ///
    /// # Safety
    /// The parker stays alive until a `park` on it has returned true.
    pub(crate) unsafe fn unpark(parker: *const Parker) {
        // SAFETY: it has not been notified yet, so it is alive.
        let word = unsafe { &raw const (*parker).0 };
        // SAFETY: as above. This is the last access: a wake uses only the address.
        let before = unsafe { (*word).swap(NOTIFIED, Release) };
        debug_assert_eq!(before, EMPTY, "a waiter was unparked twice");
        futex::wake(word);
    }
}
