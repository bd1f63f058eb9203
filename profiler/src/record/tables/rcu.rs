//! Lets signal handlers read a value that its owner will free, as in read-copy-update: a reader never
//! waits, and the owner waits for the readers.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::shim::atomic::{AtomicPtr, AtomicU64};

/// The low bit of the state. The other bits count the readers.
const PUBLISHED: u64 = 1;
const READER: u64 = 2;

pub(crate) struct RcuSlot<T> {
    state: AtomicU64,
    /// Not null while the slot has an owner.
    value: AtomicPtr<T>,
}

impl<T: Sync> RcuSlot<T> {
    spanlock_base::const_fn! {
        pub(crate) fn new() -> Self {
            let (state, value) = (AtomicU64::new(0), AtomicPtr::new(ptr::null_mut()));
            Self { state, value }
        }
    }

    /// Shows `value` to readers while `work` runs, then calls `pause` until the last has left.
    /// Returns `None`, without running `work`, if the slot is taken.
    pub(crate) fn publish<R>(&self, value: &T, pause: fn(), work: impl FnOnce() -> R) -> Option<R> {
        struct Withdraw<'a, T>(&'a RcuSlot<T>, fn());
        impl<T> Drop for Withdraw<'_, T> {
            fn drop(&mut self) {
                // Both pair with the Release that ends `read`.
                let mut readers = self.0.state.fetch_and(!PUBLISHED, AcqRel) & !PUBLISHED;
                while readers != 0 {
                    (self.1)();
                    readers = self.0.state.load(Acquire);
                }
                self.0.value.store(ptr::null_mut(), Release);
            }
        }

        let value = ptr::from_ref(value).cast_mut();
        // Pairs with the last owner's store, above.
        self.value
            .compare_exchange(ptr::null_mut(), value, Acquire, Relaxed)
            .ok()?;
        let _withdraw = Withdraw(self, pause);
        self.state.fetch_or(PUBLISHED, Release);
        Some(work())
    }

    /// Calls `visit` with the value, if one is published.
    pub(crate) fn read(&self, visit: impl FnOnce(&T)) {
        let enter = |state| (state & PUBLISHED != 0).then_some(state + READER);
        // Pairs with the `fetch_or` in `publish`.
        if self.state.fetch_update(Acquire, Relaxed, enter).is_ok() {
            // SAFETY: the pointer was set before the bit, and `publish` keeps both it and its borrow
            // until the readers have left.
            visit(unsafe { &*self.value.load(Relaxed) });
            self.state.fetch_sub(READER, Release);
        }
    }

    /// Forgets the owner and the readers.
    ///
    /// # Safety
    /// No thread is inside `read`, as in the child of a `fork`.
    pub(crate) unsafe fn reset(&self) {
        self.state.store(0, Relaxed);
        self.value.store(ptr::null_mut(), Relaxed);
    }
}
