//! The condition variable, which lock_api 0.4 does not supply.

use std::fmt;
use std::time::{Duration, Instant};

use spanlock_sync::RawCondvar;
use spanlock_sync::lock_api::{GuardNoSend, RawCondvar as _, RawCondvarTimed as _};

use crate::shared::MutexGuard;

/// Says whether a timed wait ran out of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    /// Whether the wait ended without a notification.
    #[inline]
    pub fn timed_out(self) -> bool {
        self.0
    }
}

/// A condition variable for a [`Mutex`](crate::Mutex). It never wakes a waiter spuriously.
pub struct Condvar(RawCondvar);

impl Condvar {
    /// One with no waiters.
    #[inline]
    pub const fn new() -> Self {
        Self(RawCondvar::INIT)
    }

    /// Wakes one waiter, and says whether there was one.
    #[inline]
    pub fn notify_one(&self) -> bool {
        self.0.notify_one()
    }

    /// Wakes all waiters, and says how many there were.
    #[inline]
    pub fn notify_all(&self) -> usize {
        self.0.notify_all()
    }

    /// Unlocks the mutex until a notification comes.
    #[inline]
    #[track_caller]
    pub fn wait<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>) {
        self.sleep(guard, None);
    }

    /// As [`wait`](Self::wait), but no later than `deadline`.
    #[inline]
    #[track_caller]
    pub fn wait_until<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        deadline: Instant,
    ) -> WaitTimeoutResult {
        self.sleep(guard, Some(deadline))
    }

    /// As [`wait`](Self::wait), but no longer than `timeout`.
    #[inline]
    #[track_caller]
    pub fn wait_for<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        timeout: Duration,
    ) -> WaitTimeoutResult {
        self.sleep(guard, Instant::now().checked_add(timeout))
    }

    /// Waits for as long as `condition` holds.
    #[inline]
    #[track_caller]
    pub fn wait_while<T: ?Sized, F: FnMut(&mut T) -> bool>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        condition: F,
    ) {
        self.sleep_while(guard, condition, None);
    }

    /// As [`wait_while`](Self::wait_while), but no later than `deadline`.
    #[inline]
    #[track_caller]
    pub fn wait_while_until<T: ?Sized, F: FnMut(&mut T) -> bool>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        condition: F,
        deadline: Instant,
    ) -> WaitTimeoutResult {
        self.sleep_while(guard, condition, Some(deadline))
    }

    /// As [`wait_while`](Self::wait_while), but no longer than `timeout`.
    #[inline]
    #[track_caller]
    pub fn wait_while_for<T: ?Sized, F: FnMut(&mut T) -> bool>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        condition: F,
        timeout: Duration,
    ) -> WaitTimeoutResult {
        self.sleep_while(guard, condition, Instant::now().checked_add(timeout))
    }

    #[track_caller]
    fn sleep<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        deadline: Option<Instant>,
    ) -> WaitTimeoutResult {
        // SAFETY: the guard shows that we hold the mutex. It stays borrowed, and so unused, until
        // the wait has locked the mutex again.
        WaitTimeoutResult(unsafe {
            let mutex = &MutexGuard::mutex(guard).raw().0;
            match deadline {
                Some(deadline) => self.0.wait_until(mutex, &mut GuardNoSend::new(), &deadline),
                None => {
                    self.0.wait(mutex, &mut GuardNoSend::new());
                    false
                }
            }
        })
    }

    /// Unlike in 0.13, `condition` is not asked again once time has run out.
    #[track_caller]
    fn sleep_while<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: impl FnMut(&mut T) -> bool,
        deadline: Option<Instant>,
    ) -> WaitTimeoutResult {
        while condition(guard) {
            if self.sleep(guard, deadline).timed_out() {
                return WaitTimeoutResult(true);
            }
        }
        WaitTimeoutResult(false)
    }
}

impl Default for Condvar {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Condvar").finish_non_exhaustive()
    }
}
