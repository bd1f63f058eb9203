//! The allocator's lock.

use crate::os;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const FREE: u32 = 0;
const LOCKED: u32 = 1;
const SLEEPERS: u32 = 2;

/// What a family of inner locks has in common.
#[derive(Debug)]
pub struct LockClass {
    /// The `lock` label of its samples.
    pub name: &'static str,
    /// A thread may block only on a lock that outranks all that it holds.
    pub rank: u8,
}

/// A mutex that never allocates. All-zero bytes are an unlocked lock.
pub struct InnerLock<T> {
    state: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: the lock gives the value to one thread at a time.
unsafe impl<T: Send> Sync for InnerLock<T> {}

impl<T> InnerLock<T> {
    /// An unlocked lock.
    pub const fn new(value: T) -> Self {
        Self {
            state: AtomicU32::new(FREE),
            value: UnsafeCell::new(value),
        }
    }

    /// Takes the lock, waiting if need be.
    #[inline]
    pub fn lock(&self, _class: &'static LockClass) -> InnerGuard<'_, T> {
        self.lock_for_fork();
        InnerGuard {
            lock: self,
            not_send: PhantomData,
        }
    }

    /// Takes the lock if it is free.
    #[inline]
    pub fn try_lock(&self, _class: &'static LockClass) -> Option<InnerGuard<'_, T>> {
        // Acquire: pairs with the Release in `release`.
        self.state
            .compare_exchange(FREE, LOCKED, Acquire, Relaxed)
            .ok()?;
        Some(InnerGuard {
            lock: self,
            not_send: PhantomData,
        })
    }

    /// Takes the lock ahead of a `fork`.
    #[inline]
    pub fn lock_for_fork(&self) {
        // Acquire, twice: pairs with the Release in `release`.
        if self
            .state
            .compare_exchange(FREE, LOCKED, Acquire, Relaxed)
            .is_err()
        {
            while self.state.swap(SLEEPERS, Acquire) != FREE {
                os::wait(&self.state, SLEEPERS);
            }
        }
    }

    /// Unlocks in the parent of a `fork`.
    ///
    /// # Safety
    /// This thread took the lock with [`Self::lock_for_fork`].
    pub unsafe fn unlock_after_fork(&self) {
        self.release();
    }

    /// Unlocks in the child of a `fork`.
    ///
    /// # Safety
    /// This thread took the lock with [`Self::lock_for_fork`], and is the only thread.
    pub unsafe fn reset_after_fork(&self) {
        self.state.store(FREE, Relaxed);
    }

    #[inline]
    fn release(&self) {
        if self.state.swap(FREE, Release) == SLEEPERS {
            os::wake(&self.state);
        }
    }
}

/// Access to the value of an [`InnerLock`], which is unlocked on drop.
#[must_use]
pub struct InnerGuard<'a, T> {
    lock: &'a InnerLock<T>,
    not_send: PhantomData<*mut ()>,
}

impl<T> Deref for InnerGuard<'_, T> {
    type Target = T;
    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the guard holds the lock.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for InnerGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard holds the lock.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for InnerGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.lock.release();
    }
}
