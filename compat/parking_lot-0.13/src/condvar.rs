//! The condition variable's raw form.

use std::time::{Duration, Instant};

use lock_api::GuardNoSend;

use crate::shared::RawMutex;
use crate::version::Token;

/// The raw form of a [`Condvar`](crate::Condvar).
pub struct RawCondvar(spanlock_sync::RawCondvar);

// SAFETY: each method has the contract of the one that it calls.
unsafe impl lock_api::RawCondvar for RawCondvar {
    const INIT: Self = Self(lock_api::RawCondvar::INIT);
    type RawMutex = RawMutex;

    #[inline]
    #[track_caller]
    unsafe fn wait(&self, mutex: &RawMutex, _: &mut Token) {
        // SAFETY: the caller's token shows that it holds the mutex.
        unsafe { self.0.wait(&mutex.0, &mut GuardNoSend::new()) }
    }

    #[inline]
    fn notify_one(&self) -> bool {
        self.0.notify_one()
    }

    #[inline]
    fn notify_all(&self) -> usize {
        self.0.notify_all()
    }
}

// SAFETY: as for `RawCondvar`.
unsafe impl lock_api::RawCondvarTimed for RawCondvar {
    fn checked_duration_to_instant(timeout: &Duration) -> Option<Instant> {
        Instant::now().checked_add(*timeout)
    }

    #[inline]
    #[track_caller]
    unsafe fn wait_until(&self, mutex: &RawMutex, _: &mut Token, deadline: &Instant) -> bool {
        // SAFETY: the caller's token shows that it holds the mutex.
        unsafe {
            self.0
                .wait_until(&mutex.0, &mut GuardNoSend::new(), deadline)
        }
    }
}
