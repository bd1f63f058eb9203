//! A value that is made at its first use, and that nobody ever waits for.

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::Arc;

use super::super::shim::atomic::AtomicPtr;
use super::super::shim::atomic::Ordering::{AcqRel, Acquire};

/// Threads that race each make a value, and one is kept. `OnceLock` would have them wait, which in a
/// forked child may be for a thread that is not there.
pub struct Lazy<T>(AtomicPtr<T>, PhantomData<Arc<T>>);

impl<T> Lazy<T> {
    spanlock_base::const_fn! {
        pub fn new() -> Self {
            Self(AtomicPtr::new(null_mut()), PhantomData)
        }
    }

    /// Null, or from `Arc::into_raw`, with a count that `self` owns.
    #[inline]
    fn pointer(&self) -> *const T {
        // Acquire: pairs with the exchange in `make`.
        self.0.load(Acquire)
    }

    #[inline]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: the value lives as long as `self`.
        unsafe { self.pointer().as_ref() }
    }

    #[inline]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        // SAFETY: as in `get`.
        self.get().unwrap_or_else(|| unsafe { &*self.make(make) })
    }

    /// The value, for somebody who may outlive `self`.
    pub fn share(&self, make: impl FnOnce() -> T) -> Arc<T> {
        self.get_or_init(make);
        let pointer = self.pointer();
        // SAFETY: it is not null now, and the new `Arc` has a count of its own.
        unsafe {
            Arc::increment_strong_count(pointer);
            Arc::from_raw(pointer)
        }
    }

    #[cold]
    #[inline(never)]
    fn make(&self, make: impl FnOnce() -> T) -> *const T {
        let new = Arc::into_raw(Arc::new(make())).cast_mut();
        // Acquire: pairs with the winner's Release.
        let Err(winner) = self.0.compare_exchange(null_mut(), new, AcqRel, Acquire) else {
            return new;
        };
        // SAFETY: nobody else has seen it.
        drop(unsafe { Arc::from_raw(new) });
        winner
    }
}

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for Lazy<T> {
    fn drop(&mut self) {
        let pointer = self.pointer();
        if !pointer.is_null() {
            // SAFETY: this gives up the count that `self` owns.
            drop(unsafe { Arc::from_raw(pointer) });
        }
    }
}
