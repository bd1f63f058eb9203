//! Scopes: arenas that live for one call, on room that they borrow.

use std::ptr::NonNull;

use super::Arena;
use super::account::Account;
use super::chain::Chain;
use super::room::Loan;

impl Arena {
    /// Calls `f` with an arena for temporary objects, and frees them when it returns or panics.
    ///
    /// This arena stays usable inside `f`, and what is allocated in it stays after `f`. Scopes nest.
    /// A scope starts on half of the bytes left in the current segment and takes more from the heap as
    /// it needs them. It shares this arena's [limit](Self::set_allocation_limit) and
    /// [`allocated_bytes`](Self::allocated_bytes).
    ///
    /// ```
    /// # use spanlock_allocator::Arena;
    /// let arena = Arena::new();
    /// let word = arena.alloc_str("arena");
    /// let sorted = arena.scope(|scratch| {
    ///     let letters = scratch.alloc_slice_copy(word.as_bytes());
    ///     letters.sort();
    ///     arena.alloc_str(str::from_utf8(letters).unwrap())
    /// });
    /// assert_eq!((&*word, &*sorted), ("arena", "aaenr"));
    /// ```
    ///
    /// A temporary object cannot be returned:
    ///
    /// ```compile_fail
    /// # use spanlock_allocator::Arena;
    /// let arena = Arena::new();
    /// let escaped = arena.scope(|scratch| scratch.alloc(1));
    /// ```
    ///
    /// Nor can it be stored in anything that outlives the scope:
    ///
    /// ```compile_fail,E0521
    /// # use spanlock_allocator::Arena;
    /// let arena = Arena::new();
    /// let slot = arena.alloc(None);
    /// arena.scope(|scratch| *slot = Some(scratch.alloc(1)));
    /// ```
    #[inline]
    pub fn scope<R>(&self, f: impl FnOnce(&Arena) -> R) -> R {
        // SAFETY: `self` is borrowed, so it is neither reset nor dropped before the scope is.
        let (room, loan) = unsafe { self.room.lend() };
        let scope = Scope {
            outer: self,
            loan,
            inner: Arena {
                room,
                segments: Chain::new(),
                solos: Chain::new(),
                own_account: Account::new(),
                outer_account: Some(NonNull::from(self.account())),
            },
        };
        // With a `&mut`, `f` could swap the inner arena out and keep it.
        f(&scope.inner)
    }
}

/// Never handed to the caller, so it cannot be leaked.
struct Scope<'a> {
    outer: &'a Arena,
    loan: Loan,
    inner: Arena,
}

impl Drop for Scope<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the closure is over, and its signature let nothing of the inner arena out.
        unsafe { self.outer.room.take_back(&self.inner.room, &self.loan) };
        for block in self.inner.segments.drain().chain(self.inner.solos.drain()) {
            self.outer.account().remove(&block);
        }
    }
}

/// The inner arena itself cannot be kept:
///
/// ```compile_fail,E0521
/// let arena = spanlock_allocator::Arena::new();
/// let mut kept = None;
/// arena.scope(|scratch| kept = Some(scratch));
/// ```
///
/// It cannot be swapped out:
///
/// ```compile_fail,E0308
/// let arena = spanlock_allocator::Arena::new();
/// arena.scope(|scratch| std::mem::swap(scratch, &mut spanlock_allocator::Arena::new()));
/// ```
///
/// The outer arena cannot be reset under it:
///
/// ```compile_fail,E0502
/// let mut arena = spanlock_allocator::Arena::new();
/// arena.scope(|_| arena.reset());
/// ```
///
/// It cannot go to another thread, which would share the account:
///
/// ```compile_fail,E0277
/// let arena = spanlock_allocator::Arena::new();
/// arena.scope(|scratch| std::thread::scope(|threads| _ = threads.spawn(|| _ = scratch.alloc(1))));
/// ```
#[cfg(doctest)]
struct Escapes;
