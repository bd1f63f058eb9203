//! The async mutex.

use std::cell::UnsafeCell;
use std::fmt;
use std::sync::Arc;

use super::raw::{Lock, RawLock};
use super::request::{LockType, Mode, Request};
use super::{MutexGuard, OwnedMutexGuard, TryLockError, guard};

/// [`tokio::sync::Mutex`], with its contention in the profiles and the live view.
///
/// Its guard may be held across an `.await`. It is fair, and a panic does not poison it.
pub struct Mutex<T: ?Sized> {
    raw: RawLock,
    pub(super) value: UnsafeCell<T>,
}

// SAFETY: the raw lock lets one thread at a time reach the value, which is as good as sending it.
unsafe impl<T: ?Sized + Send> Sync for Mutex<T> {}

impl<T: ?Sized> Lock for Mutex<T> {
    #[inline]
    fn raw(&self) -> &RawLock {
        &self.raw
    }
}

#[inline]
#[track_caller]
fn request() -> Request {
    Request::new(Mode::Exclusive, 1)
}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    #[track_caller]
    pub fn new(value: T) -> Self {
        Self {
            raw: RawLock::new(LockType::Mutex, 1),
            value: UnsafeCell::new(value),
        }
    }

    /// An unlocked mutex, for a `static`.
    pub const fn const_new(value: T) -> Self {
        Self {
            raw: RawLock::const_new(LockType::Mutex, None, 1),
            value: UnsafeCell::new(value),
        }
    }

    /// An unlocked mutex whose samples carry `name` as their `lock` label.
    pub const fn named(name: &'static str, value: T) -> Self {
        Self {
            raw: RawLock::const_new(LockType::Mutex, Some(name), 1),
            value: UnsafeCell::new(value),
        }
    }

    /// Consumes the mutex for its value.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock. Dropping the future gives up its place in the queue.
    #[inline]
    #[track_caller]
    pub fn lock(&self) -> impl Future<Output = MutexGuard<'_, T>> {
        guard::acquire(self, request(), MutexGuard::new)
    }

    /// As [`lock`](Self::lock), for a guard that keeps the mutex alive.
    #[inline]
    #[track_caller]
    pub fn lock_owned(self: Arc<Self>) -> impl Future<Output = OwnedMutexGuard<T>> {
        guard::acquire(self, request(), OwnedMutexGuard::new)
    }

    /// Blocks the thread until it has the lock.
    ///
    /// # Panics
    ///
    /// On a thread that is running async tasks.
    #[track_caller]
    pub fn blocking_lock(&self) -> MutexGuard<'_, T> {
        MutexGuard::new(guard::blocking_acquire(self, request()))
    }

    /// As [`blocking_lock`](Self::blocking_lock), for a guard that keeps the mutex alive.
    #[track_caller]
    pub fn blocking_lock_owned(self: Arc<Self>) -> OwnedMutexGuard<T> {
        OwnedMutexGuard::new(guard::blocking_acquire(self, request()))
    }

    /// Takes the lock if it is free.
    #[inline]
    #[track_caller]
    pub fn try_lock(&self) -> Result<MutexGuard<'_, T>, TryLockError> {
        guard::try_acquire(self, request()).map(MutexGuard::new)
    }

    /// As [`try_lock`](Self::try_lock), for a guard that keeps the mutex alive.
    #[inline]
    #[track_caller]
    pub fn try_lock_owned(self: Arc<Self>) -> Result<OwnedMutexGuard<T>, TryLockError> {
        guard::try_acquire(self, request()).map(OwnedMutexGuard::new)
    }

    /// The value. The mutable borrow makes locking needless.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

impl<T> From<T> for Mutex<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        guard::debug_lock(f, "Mutex", self.try_lock())
    }
}
