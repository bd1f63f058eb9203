//! Lets signal handlers use a value that its owner will free, without making a handler wait.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::shim::{AtomicPtr, AtomicU64, constructor};

/// The low bit of the state. The other bits count the visitors.
const OPEN: u64 = 1;
const VISITOR: u64 = 2;

pub(crate) struct Gate<T> {
    state: AtomicU64,
    /// Not null while somebody is lending.
    value: AtomicPtr<T>,
}

impl<T: Sync> Gate<T> {
    constructor!(Self {
        state: AtomicU64::new(0),
        value: AtomicPtr::new(ptr::null_mut())
    });

    /// Shows `value` to visitors while `during` runs, then calls `pause` until the last has left.
    /// Returns `None`, without running `during`, if somebody else is lending.
    pub(crate) fn lend<R>(&self, value: &T, pause: fn(), during: impl FnOnce() -> R) -> Option<R> {
        struct Closer<'a, T>(&'a Gate<T>, fn());
        impl<T> Drop for Closer<'_, T> {
            fn drop(&mut self) {
                // Both pair with a visitor's leaving.
                let mut visitors = self.0.state.fetch_and(!OPEN, AcqRel) & !OPEN;
                while visitors != 0 {
                    (self.1)();
                    visitors = self.0.state.load(Acquire);
                }
                self.0.value.store(ptr::null_mut(), Release);
            }
        }

        let value = ptr::from_ref(value).cast_mut();
        // Pairs with the last lender's store, above.
        self.value
            .compare_exchange(ptr::null_mut(), value, Acquire, Relaxed)
            .ok()?;
        let _closer = Closer(self, pause);
        self.state.fetch_or(OPEN, Release);
        Some(during())
    }

    /// Calls `visit` with the value, if one is being lent.
    pub(crate) fn visit(&self, visit: impl FnOnce(&T)) {
        let enter = |state| (state & OPEN != 0).then_some(state + VISITOR);
        // Pairs with the opening in `lend`.
        if self.state.fetch_update(Acquire, Relaxed, enter).is_ok() {
            // SAFETY: the pointer was set before the gate opened, and `lend` keeps both it and its
            // borrow until the visitors have left.
            visit(unsafe { &*self.value.load(Relaxed) });
            self.state.fetch_sub(VISITOR, Release);
        }
    }

    /// Forgets the lender and the visitors.
    ///
    /// # Safety
    /// No thread is inside `visit`, as in the child of a `fork`.
    pub(crate) unsafe fn reset(&self) {
        self.state.store(0, Relaxed);
        self.value.store(ptr::null_mut(), Relaxed);
    }
}
