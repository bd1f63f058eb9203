//! The async reader-writer lock.

use std::cell::UnsafeCell;
use std::fmt;
use std::sync::Arc;

use super::raw::{Lock, RawLock};
use super::request::{LockType, Mode, Request};
use super::{
    OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLockReadGuard, RwLockWriteGuard, TryLockError,
    guard,
};

/// The most permits that a semaphore has on a 32-bit machine.
const MAX_READERS: u32 = u32::MAX >> 3;

/// [`tokio::sync::RwLock`], with its contention in the profiles and the live view.
///
/// It is fair: readers that arrive after a waiting writer wait behind it.
pub struct RwLock<T: ?Sized> {
    raw: RawLock,
    max_readers: u32,
    pub(super) value: UnsafeCell<T>,
}

// SAFETY: the raw lock admits one writer, which is as good as sending the value, or readers that share.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLock<T> {}

impl<T: ?Sized> Lock for RwLock<T> {
    #[inline]
    fn raw(&self) -> &RawLock {
        &self.raw
    }
}

/// With no permits at all, every writer would get in at once.
#[track_caller]
const fn permits_for(max_readers: u32) -> usize {
    assert!(
        max_readers != 0,
        "a RwLock may not be created with 0 readers"
    );
    assert!(
        max_readers <= MAX_READERS,
        "a RwLock may not be created with more than 536870911 readers"
    );
    max_readers as usize
}

impl<T> RwLock<T> {
    /// An unlocked lock.
    #[track_caller]
    pub fn new(value: T) -> Self {
        Self::with_max_readers(value, MAX_READERS)
    }

    /// An unlocked lock that admits at most `max_readers` at a time.
    ///
    /// # Panics
    ///
    /// If `max_readers` is 0 or above `u32::MAX >> 3`.
    #[track_caller]
    pub fn with_max_readers(value: T, max_readers: u32) -> Self {
        let raw = RawLock::new(LockType::RwLock, permits_for(max_readers));
        Self {
            raw,
            max_readers,
            value: UnsafeCell::new(value),
        }
    }

    /// An unlocked lock, for a `static`.
    pub const fn const_new(value: T) -> Self {
        Self::build(None, value, MAX_READERS)
    }

    /// As [`with_max_readers`](Self::with_max_readers), for a `static`.
    #[track_caller]
    pub const fn const_with_max_readers(value: T, max_readers: u32) -> Self {
        Self::build(None, value, max_readers)
    }

    /// An unlocked lock whose samples carry `name` as their `lock` label.
    pub const fn named(name: &'static str, value: T) -> Self {
        Self::build(Some(name), value, MAX_READERS)
    }

    #[track_caller]
    const fn build(name: Option<&'static str>, value: T, max_readers: u32) -> Self {
        let raw = RawLock::const_new(LockType::RwLock, name, permits_for(max_readers));
        Self {
            raw,
            max_readers,
            value: UnsafeCell::new(value),
        }
    }

    /// Consumes the lock for its value.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> RwLock<T> {
    #[inline]
    #[track_caller]
    fn read_request(&self) -> Request {
        Request::new(Mode::Shared, 1)
    }

    #[inline]
    #[track_caller]
    fn write_request(&self) -> Request {
        Request::new(Mode::Exclusive, self.max_readers)
    }

    /// Waits for shared access. Dropping the future gives up its place in the queue.
    #[inline]
    #[track_caller]
    pub fn read(&self) -> impl Future<Output = RwLockReadGuard<'_, T>> {
        guard::acquire(self, self.read_request(), RwLockReadGuard::new)
    }

    /// As [`read`](Self::read), for a guard that keeps the lock alive.
    #[inline]
    #[track_caller]
    pub fn read_owned(self: Arc<Self>) -> impl Future<Output = OwnedRwLockReadGuard<T>> {
        let request = self.read_request();
        guard::acquire(self, request, OwnedRwLockReadGuard::new)
    }

    /// Blocks the thread until it may read.
    ///
    /// # Panics
    ///
    /// On a thread that is running async tasks.
    #[track_caller]
    pub fn blocking_read(&self) -> RwLockReadGuard<'_, T> {
        RwLockReadGuard::new(guard::blocking_acquire(self, self.read_request()))
    }

    /// As [`blocking_read`](Self::blocking_read), for a guard that keeps the lock alive.
    #[track_caller]
    pub fn blocking_read_owned(self: Arc<Self>) -> OwnedRwLockReadGuard<T> {
        let request = self.read_request();
        OwnedRwLockReadGuard::new(guard::blocking_acquire(self, request))
    }

    /// Takes shared access if no writer holds the lock or waits for it.
    #[inline]
    #[track_caller]
    pub fn try_read(&self) -> Result<RwLockReadGuard<'_, T>, TryLockError> {
        guard::try_acquire(self, self.read_request()).map(RwLockReadGuard::new)
    }

    /// As [`try_read`](Self::try_read), for a guard that keeps the lock alive.
    #[inline]
    #[track_caller]
    pub fn try_read_owned(self: Arc<Self>) -> Result<OwnedRwLockReadGuard<T>, TryLockError> {
        let request = self.read_request();
        guard::try_acquire(self, request).map(OwnedRwLockReadGuard::new)
    }

    /// Waits for exclusive access. Dropping the future gives up its place in the queue.
    #[inline]
    #[track_caller]
    pub fn write(&self) -> impl Future<Output = RwLockWriteGuard<'_, T>> {
        guard::acquire(self, self.write_request(), RwLockWriteGuard::new)
    }

    /// As [`write`](Self::write), for a guard that keeps the lock alive.
    #[inline]
    #[track_caller]
    pub fn write_owned(self: Arc<Self>) -> impl Future<Output = OwnedRwLockWriteGuard<T>> {
        let request = self.write_request();
        guard::acquire(self, request, OwnedRwLockWriteGuard::new)
    }

    /// Blocks the thread until it may write.
    ///
    /// # Panics
    ///
    /// On a thread that is running async tasks.
    #[track_caller]
    pub fn blocking_write(&self) -> RwLockWriteGuard<'_, T> {
        RwLockWriteGuard::new(guard::blocking_acquire(self, self.write_request()))
    }

    /// As [`blocking_write`](Self::blocking_write), for a guard that keeps the lock alive.
    #[track_caller]
    pub fn blocking_write_owned(self: Arc<Self>) -> OwnedRwLockWriteGuard<T> {
        let request = self.write_request();
        OwnedRwLockWriteGuard::new(guard::blocking_acquire(self, request))
    }

    /// Takes exclusive access if the lock is free.
    #[inline]
    #[track_caller]
    pub fn try_write(&self) -> Result<RwLockWriteGuard<'_, T>, TryLockError> {
        guard::try_acquire(self, self.write_request()).map(RwLockWriteGuard::new)
    }

    /// As [`try_write`](Self::try_write), for a guard that keeps the lock alive.
    #[inline]
    #[track_caller]
    pub fn try_write_owned(self: Arc<Self>) -> Result<OwnedRwLockWriteGuard<T>, TryLockError> {
        let request = self.write_request();
        guard::try_acquire(self, request).map(OwnedRwLockWriteGuard::new)
    }

    /// The value. The mutable borrow makes locking needless.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

impl<T> From<T> for RwLock<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: Default> Default for RwLock<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        guard::debug_lock(f, "RwLock", self.try_read())
    }
}
