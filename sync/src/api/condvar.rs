//! `Condvar`.

use super::common::deadline_after;
use super::mutex::RawMutex;
use crate::queue::{Condition, Outcome};
use crate::raw::notify;
use lock_api::GuardNoSend;
use std::time::{Duration, Instant};

/// A condition variable for a [`Mutex`](super::Mutex), with the methods of `parking_lot::Condvar`.
///
/// It never wakes a waiter without cause. Waiting on it is not contention, but waiting for the
/// mutex afterwards is. A wait panics if other threads are waiting with a different mutex.
pub type Condvar = lock_api::Condvar<RawCondvar>;

/// The queue inside a [`Condvar`], for use with [`lock_api`].
pub struct RawCondvar(Condition);

impl RawCondvar {
    /// Returns whether the wait timed out.
    ///
    /// # Safety
    /// The caller holds `mutex`.
    #[inline]
    unsafe fn wait_with(&self, mutex: &RawMutex, deadline: Option<Instant>) -> bool {
        // SAFETY: the caller's promise.
        let outcome = unsafe { mutex.0.wait_on(&self.0, deadline, true) };
        assert!(
            outcome != Outcome::WrongMutex,
            "attempted to use a condition variable with more than one mutex"
        );
        outcome == Outcome::TimedOut
    }
}

// SAFETY: a waiter is in the queue before it unlocks, and holds the mutex again when it returns.
// The one panic comes without the mutex having been unlocked.
unsafe impl lock_api::RawCondvar for RawCondvar {
    const INIT: Self = RawCondvar(Condition::new());

    type RawMutex = RawMutex;

    #[inline]
    unsafe fn wait(&self, mutex: &RawMutex, _: &mut GuardNoSend) {
        // SAFETY: the caller holds the mutex.
        unsafe { self.wait_with(mutex, None) };
    }

    #[inline]
    fn notify_one(&self) -> bool {
        notify(&self.0, 1) != 0
    }

    #[inline]
    fn notify_all(&self) -> usize {
        notify(&self.0, usize::MAX)
    }
}

// SAFETY: as for `RawCondvar`.
unsafe impl lock_api::RawCondvarTimed for RawCondvar {
    fn checked_duration_to_instant(timeout: &Duration) -> Option<Instant> {
        deadline_after(*timeout)
    }

    #[inline]
    unsafe fn wait_until(&self, mutex: &RawMutex, _: &mut GuardNoSend, deadline: &Instant) -> bool {
        // SAFETY: the caller holds the mutex.
        unsafe { self.wait_with(mutex, Some(*deadline)) }
    }
}
