use super::{LockResult, Poison, TryLockError, TryLockResult, Watch};

/// A profiled [`std::sync::RwLock`]. Only a writer's panic poisons it.
pub struct RwLock<T: ?Sized> {
    poison: Poison,
    inner: crate::RwLock<T>,
}

/// Shared access to the value in an [`RwLock`], which is unlocked on drop.
#[must_use = "the lock is unlocked as soon as the guard is dropped"]
#[clippy::has_significant_drop]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    /// Mapped, because that makes it covariant in `T`, as std's is.
    inner: crate::MappedRwLockReadGuard<'a, T>,
}

/// Exclusive access to the value in an [`RwLock`], which is unlocked on drop.
#[must_use = "the lock is unlocked as soon as the guard is dropped"]
#[clippy::has_significant_drop]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    watch: Watch<'a>,
    inner: crate::RwLockWriteGuard<'a, T>,
}

poisoning_lock!(RwLock, RawRwLock, try_read);
guard!(RwLockReadGuard);
guard!(mut RwLockWriteGuard);

impl<T: ?Sized> RwLock<T> {
    /// Takes a read lock, waiting if need be. The guard comes inside an error if it is poisoned.
    #[inline]
    #[track_caller]
    pub fn read(&self) -> LockResult<RwLockReadGuard<'_, T>> {
        self.poison.check(RwLockReadGuard::new(self.inner.read()))
    }

    /// As [`Self::read`], but fails where that would wait.
    #[inline]
    #[track_caller]
    pub fn try_read(&self) -> TryLockResult<RwLockReadGuard<'_, T>> {
        let inner = self.inner.try_read().ok_or(TryLockError::WouldBlock)?;
        Ok(self.poison.check(RwLockReadGuard::new(inner))?)
    }

    /// Takes the write lock, waiting if need be. The guard comes inside an error if it is poisoned.
    #[inline]
    #[track_caller]
    pub fn write(&self) -> LockResult<RwLockWriteGuard<'_, T>> {
        self.guard(self.inner.write())
    }

    /// As [`Self::write`], but fails where that would wait.
    #[inline]
    #[track_caller]
    pub fn try_write(&self) -> TryLockResult<RwLockWriteGuard<'_, T>> {
        Ok(self.guard(self.inner.try_write().ok_or(TryLockError::WouldBlock)?)?)
    }

    #[inline]
    fn guard<'a>(
        &'a self,
        inner: crate::RwLockWriteGuard<'a, T>,
    ) -> LockResult<RwLockWriteGuard<'a, T>> {
        self.poison.check(RwLockWriteGuard {
            watch: self.poison.watch(),
            inner,
        })
    }
}

impl<'a, T: ?Sized> RwLockReadGuard<'a, T> {
    #[inline]
    fn new(inner: crate::RwLockReadGuard<'a, T>) -> Self {
        RwLockReadGuard {
            inner: crate::RwLockReadGuard::map(inner, |value| value),
        }
    }
}

impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    /// Turns the write lock into a read lock, without letting another writer in between.
    pub fn downgrade(guard: Self) -> RwLockReadGuard<'a, T> {
        drop(guard.watch);
        RwLockReadGuard::new(crate::RwLockWriteGuard::downgrade(guard.inner))
    }
}
