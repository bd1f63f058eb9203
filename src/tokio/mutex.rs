//! The async mutex and its guards.

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use tokio::sync::TryLockError;

use super::blocking;
use super::guard::{self, acquiring, deref_to_data, narrowing};
use super::raw::{Held, Lock, RawLock};
use super::request::{LockType, Mode, Request};

/// [`tokio::sync::Mutex`], with its contention in the profiles and the live view.
///
/// Its guard may be held across an `.await`. It is fair, and a panic does not poison it.
pub struct Mutex<T: ?Sized> {
    raw: RawLock,
    value: UnsafeCell<T>,
}

// SAFETY: the raw lock lets one thread at a time reach the value, which is as good as sending it.
unsafe impl<T: ?Sized + Send> Sync for Mutex<T> {}

impl<T: ?Sized> Lock for Mutex<T> {
    #[inline]
    fn raw(&self) -> &RawLock {
        &self.raw
    }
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
    #[inline]
    #[track_caller]
    fn request(&self) -> Request {
        Request::new(Mode::Exclusive, 1)
    }

    acquiring! {
        "the lock", request => MutexGuard, OwnedMutexGuard;
        lock, lock_owned, blocking_lock, blocking_lock_owned, try_lock, try_lock_owned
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

/// Holds a [`Mutex`] until it is dropped.
#[clippy::has_significant_drop]
#[must_use = "the mutex unlocks as soon as its guard is dropped"]
pub struct MutexGuard<'a, T: ?Sized> {
    held: Held<&'a Mutex<T>>,
    data: *mut T,
}

/// Holds a [`Mutex`], and keeps it alive, until it is dropped.
#[clippy::has_significant_drop]
pub struct OwnedMutexGuard<T: ?Sized> {
    held: Held<Arc<Mutex<T>>>,
    data: *mut T,
}

/// A [`MutexGuard`] narrowed to a part of the value.
#[clippy::has_significant_drop]
#[must_use = "the mutex unlocks as soon as its guard is dropped"]
pub struct MappedMutexGuard<'a, T: ?Sized> {
    held: Held<&'a RawLock>,
    data: *mut T,
    borrow: PhantomData<&'a mut T>,
}

/// An [`OwnedMutexGuard`] narrowed to a part of the value.
#[clippy::has_significant_drop]
#[must_use = "the mutex unlocks as soon as its guard is dropped"]
pub struct OwnedMappedMutexGuard<T: ?Sized, U: ?Sized = T> {
    held: Held<Arc<Mutex<T>>>,
    data: *mut U,
}

deref_to_data!(mut [T: ?Sized] MutexGuard<'_, T> => T);
deref_to_data!(mut [T: ?Sized] OwnedMutexGuard<T> => T);
deref_to_data!(mut [T: ?Sized] MappedMutexGuard<'_, T> => T);
deref_to_data!(mut [T: ?Sized, U: ?Sized] OwnedMappedMutexGuard<T, U> => U);

// SAFETY: it is a `&mut T` and a `&Mutex<T>`, and any thread may end a hold.
unsafe impl<T: ?Sized + Send> Send for MutexGuard<'_, T> {}
// SAFETY: a shared guard gives out a `&T` and a `&Mutex<T>`.
unsafe impl<T: ?Sized + Send + Sync> Sync for MutexGuard<'_, T> {}
// SAFETY: it is a `&mut T` and an `Arc<Mutex<T>>`, and any thread may end a hold.
unsafe impl<T: ?Sized + Send> Send for OwnedMutexGuard<T> {}
// SAFETY: a shared guard gives out a `&T` and an `&Arc<Mutex<T>>`.
unsafe impl<T: ?Sized + Send + Sync> Sync for OwnedMutexGuard<T> {}
// SAFETY: it is a `&mut T`, and any thread may end a hold.
unsafe impl<T: ?Sized + Send> Send for MappedMutexGuard<'_, T> {}
// SAFETY: a shared guard gives out only a `&T`.
unsafe impl<T: ?Sized + Sync> Sync for MappedMutexGuard<'_, T> {}
// SAFETY: it is a `&mut U` and an `Arc<Mutex<T>>`, and any thread may end a hold.
unsafe impl<T: ?Sized + Send, U: ?Sized + Send> Send for OwnedMappedMutexGuard<T, U> {}
// SAFETY: a shared guard gives out only a `&U`.
unsafe impl<T: ?Sized + Send + Sync, U: ?Sized + Send + Sync> Sync for OwnedMappedMutexGuard<T, U> {}

impl<'a, T: ?Sized> MutexGuard<'a, T> {
    #[inline]
    fn new(held: Held<&'a Mutex<T>>) -> Self {
        Self {
            data: held.lock().value.get(),
            held,
        }
    }

    narrowing! {
        /// Narrows the guard to the part of the value that `f` picks.
        map, try_map <U, F>: (&mut) T => U, MappedMutexGuard<'a, U>,
        |this, data| MappedMutexGuard { held: this.held.erase(), data, borrow: PhantomData }
    }

    /// The mutex that is held.
    #[inline]
    pub fn mutex(this: &Self) -> &'a Mutex<T> {
        this.held.lock()
    }
}

impl<T: ?Sized> OwnedMutexGuard<T> {
    #[inline]
    fn new(held: Held<Arc<Mutex<T>>>) -> Self {
        Self {
            data: held.lock().value.get(),
            held,
        }
    }

    narrowing! {
        /// Narrows the guard to the part of the value that `f` picks.
        map, try_map <U, F>: (&mut) T => U, OwnedMappedMutexGuard<T, U>,
        |this, data| OwnedMappedMutexGuard { held: this.held, data }
    }

    /// The mutex that is held.
    #[inline]
    pub fn mutex(this: &Self) -> &Arc<Mutex<T>> {
        this.held.lock()
    }
}

impl<'a, T: ?Sized> MappedMutexGuard<'a, T> {
    narrowing! {
        /// Narrows the guard further.
        map, try_map <U, F>: (&mut) T => U, MappedMutexGuard<'a, U>,
        |this, data| MappedMutexGuard { held: this.held, data, borrow: PhantomData }
    }
}

impl<T: ?Sized, U: ?Sized> OwnedMappedMutexGuard<T, U> {
    narrowing! {
        /// Narrows the guard further.
        map, try_map <S, F>: (&mut) U => S, OwnedMappedMutexGuard<T, S>,
        |this, data| OwnedMappedMutexGuard { held: this.held, data }
    }
}
