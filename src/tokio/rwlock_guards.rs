//! The guards of the async reader-writer lock.

use std::marker::PhantomData;
use std::sync::Arc;

use super::RwLock;
use super::guard::{deref_to_data, narrowing};
use super::raw::{Held, RawLock};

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
    pub(super) fn new(held: Held<&'a RwLock<T>>) -> Self {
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
    pub(super) fn new(held: Held<&'a RwLock<T>>) -> Self {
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
    pub(super) fn new(held: Held<Arc<RwLock<T>>>) -> Self {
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
    pub(super) fn new(held: Held<Arc<RwLock<T>>>) -> Self {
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
