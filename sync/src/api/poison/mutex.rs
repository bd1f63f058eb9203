use super::{LockResult, Poison, TryLockError, TryLockResult, Watch};

/// A profiled [`std::sync::Mutex`].
pub struct Mutex<T: ?Sized> {
    poison: Poison,
    inner: crate::Mutex<T>,
}

/// Access to the value in a [`Mutex`], which is unlocked on drop.
#[must_use = "the mutex is unlocked as soon as the guard is dropped"]
#[clippy::has_significant_drop]
pub struct MutexGuard<'a, T: ?Sized> {
    pub(super) watch: Watch<'a>,
    pub(super) inner: crate::MutexGuard<'a, T>,
}

poisoning_lock!(Mutex, RawMutex, try_lock);
guard!(mut MutexGuard);

impl<T: ?Sized> Mutex<T> {
    /// Takes the mutex, waiting if need be. The guard comes inside an error if it is poisoned.
    #[inline]
    #[track_caller]
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        self.guard(self.inner.lock())
    }

    /// As [`Self::lock`], but fails where that would wait.
    #[inline]
    #[track_caller]
    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        Ok(self.guard(self.inner.try_lock().ok_or(TryLockError::WouldBlock)?)?)
    }

    #[inline]
    fn guard<'a>(&'a self, inner: crate::MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        self.poison.check(MutexGuard {
            watch: self.poison.watch(),
            inner,
        })
    }
}
