use super::{LockResult, MutexGuard, PoisonError};
use crate::api::common::deadline_after;
use crate::queue::{Condition, Outcome};
use crate::raw::notify;
use std::fmt;
use std::time::{Duration, Instant};

/// A [`std::sync::Condvar`] for this module's [`Mutex`](super::Mutex).
///
/// Each wait returns the guard inside an error if the mutex is poisoned when it is taken back.
pub struct Condvar(Condition);

/// Says whether a timed wait on a [`Condvar`] ran out of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    /// Whether the wait ran out of time.
    #[must_use]
    pub fn timed_out(&self) -> bool {
        self.0
    }
}

impl Condvar {
    /// One that nobody waits on.
    #[must_use]
    pub const fn new() -> Condvar {
        Condvar(Condition::new())
    }

    /// Unlocks the mutex, sleeps until notified, and locks it again.
    pub fn wait<'a, T>(&self, mut guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        self.sleep(&mut guard, None);
        guard.watch.poison.check(guard)
    }

    /// Waits for as long as `condition` is true.
    pub fn wait_while<'a, T, F>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: F,
    ) -> LockResult<MutexGuard<'a, T>>
    where
        F: FnMut(&mut T) -> bool,
    {
        while condition(&mut guard) {
            guard = self.wait(guard)?;
        }
        Ok(guard)
    }

    /// As [`Self::wait`], for at most `timeout`.
    pub fn wait_timeout<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        timeout: Duration,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        let result = self.sleep(&mut guard, deadline_after(timeout));
        guard.watch.poison.check((guard, result))
    }

    /// As [`Self::wait_timeout`], in milliseconds. The flag is false if the wait timed out.
    #[deprecated = "use `wait_timeout`, as with std"]
    pub fn wait_timeout_ms<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        ms: u32,
    ) -> LockResult<(MutexGuard<'a, T>, bool)> {
        let result = self.sleep(&mut guard, deadline_after(Duration::from_millis(ms.into())));
        guard.watch.poison.check((guard, !result.timed_out()))
    }

    /// As [`Self::wait_while`], for at most `timeout`. It has timed out if `condition` is still true.
    pub fn wait_timeout_while<'a, T, F>(
        &self,
        mut guard: MutexGuard<'a, T>,
        timeout: Duration,
        mut condition: F,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)>
    where
        F: FnMut(&mut T) -> bool,
    {
        let deadline = deadline_after(timeout);
        while condition(&mut guard) {
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok((guard, WaitTimeoutResult(true)));
            }
            let result = self.sleep(&mut guard, deadline);
            if guard.watch.poison.is_set() {
                return Err(PoisonError::new((guard, result)));
            }
        }
        Ok((guard, WaitTimeoutResult(false)))
    }

    /// Wakes the thread that has waited longest, if there is one.
    #[inline]
    pub fn notify_one(&self) {
        notify(&self.0, 1);
    }

    /// Wakes all waiting threads.
    #[inline]
    pub fn notify_all(&self) {
        notify(&self.0, usize::MAX);
    }

    fn sleep<T>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        deadline: Option<Instant>,
    ) -> WaitTimeoutResult {
        let mutex = crate::MutexGuard::mutex(&guard.inner);
        // SAFETY: the guard holds the mutex, and is borrowed until it does so again.
        let outcome = unsafe { mutex.raw().0.wait_on(&self.0, deadline, false) };
        WaitTimeoutResult(outcome == Outcome::TimedOut)
    }
}

impl Default for Condvar {
    fn default() -> Condvar {
        Condvar::new()
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Condvar").finish_non_exhaustive()
    }
}
