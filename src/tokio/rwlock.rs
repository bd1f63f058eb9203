//! The async reader-writer lock and its guards.

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use tokio::sync::TryLockError;

use super::blocking;
use super::guard::{self, acquiring, deref_to_data, narrowing};
use super::raw::{Held, Lock, RawLock};
use super::request::{LockType, Mode, Request};

/// The most permits that a semaphore has on a 32-bit machine.
const MAX_READERS: u32 = u32::MAX >> 3;

/// [`tokio::sync::RwLock`], with its contention in the profiles and the live view.
///
/// It is fair: readers that arrive after a waiting writer wait behind it.
pub struct RwLock<T: ?Sized> {
    raw: RawLock,
    max_readers: u32,
    value: UnsafeCell<T>,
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

    acquiring! {
        "shared access", read_request => RwLockReadGuard, OwnedRwLockReadGuard;
        read, read_owned, blocking_read, blocking_read_owned, try_read, try_read_owned
    }

    acquiring! {
        "exclusive access", write_request => RwLockWriteGuard, OwnedRwLockWriteGuard;
        write, write_owned, blocking_write, blocking_write_owned, try_write, try_write_owned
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

/// Holds a [`RwLock`] for reading until it is dropped.
#[clippy::has_significant_drop]
#[must_use = "the lock is released as soon as its guard is dropped"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    held: Held<&'a RawLock>,
    data: *const T,
    borrow: PhantomData<&'a T>,
}

/// Holds a [`RwLock`] for writing until it is dropped.
#[clippy::has_significant_drop]
#[must_use = "the lock is released as soon as its guard is dropped"]
pub struct RwLockWriteGuard<'a, T: ?Sized> {
    held: Held<&'a RawLock>,
    data: *mut T,
    borrow: PhantomData<&'a mut T>,
}

/// A [`RwLockWriteGuard`] narrowed to a part of the value. It cannot be downgraded.
#[clippy::has_significant_drop]
pub struct RwLockMappedWriteGuard<'a, T: ?Sized> {
    held: Held<&'a RawLock>,
    data: *mut T,
    borrow: PhantomData<&'a mut T>,
}

/// Holds a [`RwLock`] for reading, and keeps it alive, until it is dropped.
#[clippy::has_significant_drop]
pub struct OwnedRwLockReadGuard<T: ?Sized, U: ?Sized = T> {
    held: Held<Arc<RwLock<T>>>,
    data: *const U,
}

/// Holds a [`RwLock`] for writing, and keeps it alive, until it is dropped.
#[clippy::has_significant_drop]
pub struct OwnedRwLockWriteGuard<T: ?Sized> {
    held: Held<Arc<RwLock<T>>>,
    data: *mut T,
}

/// An [`OwnedRwLockWriteGuard`] narrowed to a part of the value. It cannot be downgraded.
#[clippy::has_significant_drop]
pub struct OwnedRwLockMappedWriteGuard<T: ?Sized, U: ?Sized = T> {
    held: Held<Arc<RwLock<T>>>,
    data: *mut U,
}

deref_to_data!([T: ?Sized] RwLockReadGuard<'_, T> => T);
deref_to_data!(mut [T: ?Sized] RwLockWriteGuard<'_, T> => T);
deref_to_data!(mut [T: ?Sized] RwLockMappedWriteGuard<'_, T> => T);
deref_to_data!([T: ?Sized, U: ?Sized] OwnedRwLockReadGuard<T, U> => U);
deref_to_data!(mut [T: ?Sized] OwnedRwLockWriteGuard<T> => T);
deref_to_data!(mut [T: ?Sized, U: ?Sized] OwnedRwLockMappedWriteGuard<T, U> => U);

/// Makes a guard `Send` and `Sync` where all that it names is both.
macro_rules! send_and_sync {
    ($guard:ty, $($data:ident),+) => {
        // SAFETY: it is a reference to data that any thread may use, and any may end a hold.
        unsafe impl<$($data: ?Sized + Send + Sync),+> Send for $guard {}
        // SAFETY: a shared guard gives out only shared references to that data.
        unsafe impl<$($data: ?Sized + Send + Sync),+> Sync for $guard {}
    };
}

send_and_sync!(RwLockWriteGuard<'_, T>, T);
send_and_sync!(RwLockMappedWriteGuard<'_, T>, T);
send_and_sync!(OwnedRwLockWriteGuard<T>, T);
send_and_sync!(OwnedRwLockMappedWriteGuard<T, U>, T, U);

// SAFETY: it is a `&T`, and any thread may end a hold.
unsafe impl<T: ?Sized + Sync> Send for RwLockReadGuard<'_, T> {}
// SAFETY: a shared guard gives out only a `&T`.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLockReadGuard<'_, T> {}
// SAFETY: it is a `&U` and an `Arc<RwLock<T>>`, and any thread may end a hold.
unsafe impl<T: ?Sized + Send + Sync, U: ?Sized + Sync> Send for OwnedRwLockReadGuard<T, U> {}
// SAFETY: a shared guard gives out a `&U` and an `&Arc<RwLock<T>>`.
unsafe impl<T: ?Sized + Send + Sync, U: ?Sized + Send + Sync> Sync for OwnedRwLockReadGuard<T, U> {}

impl<'a, T: ?Sized> RwLockReadGuard<'a, T> {
    #[inline]
    fn new(held: Held<&'a RwLock<T>>) -> Self {
        Self {
            data: held.lock().value.get(),
            held: held.erase(),
            borrow: PhantomData,
        }
    }

    narrowing! {
        /// Narrows the guard to the part of the value that `f` picks.
        map, try_map <F, U>: (&) T => U, RwLockReadGuard<'a, U>,
        |this, data| RwLockReadGuard { held: this.held, data, borrow: PhantomData }
    }
}

impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    #[inline]
    fn new(held: Held<&'a RwLock<T>>) -> Self {
        Self {
            data: held.lock().value.get(),
            held: held.erase(),
            borrow: PhantomData,
        }
    }

    narrowing! {
        /// Narrows the guard to the part of the value that `f` picks.
        map, try_map <F, U>: (&mut) T => U, RwLockMappedWriteGuard<'a, U>,
        |this, data| RwLockMappedWriteGuard { held: this.held, data, borrow: PhantomData }
    }

    narrowing! {
        /// [Downgrades](Self::downgrade) the guard and narrows it to the part that `f` picks.
        downgrade_map, try_downgrade_map <F, U>: (&) T => U, RwLockReadGuard<'a, U>,
        |this, data| RwLockReadGuard { held: this.held.downgrade(), data, borrow: PhantomData }
    }

    /// The same guard, as the type that [`map`](Self::map) returns.
    #[inline]
    pub fn into_mapped(this: Self) -> RwLockMappedWriteGuard<'a, T> {
        Self::map(this, |whole| whole)
    }

    /// Lets readers in, this holder among them, with no chance for a writer in between.
    #[inline]
    pub fn downgrade(self) -> RwLockReadGuard<'a, T> {
        Self::downgrade_map(self, |whole| whole)
    }
}

impl<'a, T: ?Sized> RwLockMappedWriteGuard<'a, T> {
    narrowing! {
        /// Narrows the guard further.
        map, try_map <F, U>: (&mut) T => U, RwLockMappedWriteGuard<'a, U>,
        |this, data| RwLockMappedWriteGuard { held: this.held, data, borrow: PhantomData }
    }
}

impl<T: ?Sized> OwnedRwLockReadGuard<T> {
    #[inline]
    fn new(held: Held<Arc<RwLock<T>>>) -> Self {
        Self {
            data: held.lock().value.get(),
            held,
        }
    }
}

impl<T: ?Sized, U: ?Sized> OwnedRwLockReadGuard<T, U> {
    narrowing! {
        /// Narrows the guard to the part of the value that `f` picks.
        map, try_map <F, V>: (&) U => V, OwnedRwLockReadGuard<T, V>,
        |this, data| OwnedRwLockReadGuard { held: this.held, data }
    }

    /// The lock that is held.
    pub fn rwlock(this: &Self) -> &Arc<RwLock<T>> {
        this.held.lock()
    }
}

impl<T: ?Sized> OwnedRwLockWriteGuard<T> {
    #[inline]
    fn new(held: Held<Arc<RwLock<T>>>) -> Self {
        Self {
            data: held.lock().value.get(),
            held,
        }
    }

    narrowing! {
        /// Narrows the guard to the part of the value that `f` picks.
        map, try_map <F, U>: (&mut) T => U, OwnedRwLockMappedWriteGuard<T, U>,
        |this, data| OwnedRwLockMappedWriteGuard { held: this.held, data }
    }

    narrowing! {
        /// [Downgrades](Self::downgrade) the guard and narrows it to the part that `f` picks.
        downgrade_map, try_downgrade_map <F, U>: (&) T => U, OwnedRwLockReadGuard<T, U>,
        |this, data| OwnedRwLockReadGuard { held: this.held.downgrade(), data }
    }

    /// The same guard, as the type that [`map`](Self::map) returns.
    #[inline]
    pub fn into_mapped(this: Self) -> OwnedRwLockMappedWriteGuard<T> {
        Self::map(this, |whole| whole)
    }

    /// Lets readers in, this holder among them, with no chance for a writer in between.
    #[inline]
    pub fn downgrade(self) -> OwnedRwLockReadGuard<T> {
        Self::downgrade_map(self, |whole| whole)
    }

    /// The lock that is held.
    pub fn rwlock(this: &Self) -> &Arc<RwLock<T>> {
        this.held.lock()
    }
}

impl<T: ?Sized, U: ?Sized> OwnedRwLockMappedWriteGuard<T, U> {
    narrowing! {
        /// Narrows the guard further.
        map, try_map <F, V>: (&mut) U => V, OwnedRwLockMappedWriteGuard<T, V>,
        |this, data| OwnedRwLockMappedWriteGuard { held: this.held, data }
    }

    /// The lock that is held.
    pub fn rwlock(this: &Self) -> &Arc<RwLock<T>> {
        this.held.lock()
    }
}
