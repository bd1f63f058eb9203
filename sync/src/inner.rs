//! The allocator's lock. It is profiled like any other, but it never allocates, and it keeps its
//! samples until the thread has released its last inner lock.

use crate::accounting::deferred::{self, Deferred};
use crate::accounting::{Label, LockType};
use crate::policy::Fairness;
use crate::queue::Request;
use crate::raw::{Word, acquire, release};
use crate::shim::keep_frame;
use crate::state::Mode::Exclusive;
use spanlock_base::stderr;
use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// What a family of inner locks has in common.
#[derive(Debug)]
pub struct LockClass {
    /// The `lock` label of its samples.
    pub name: &'static str,
    /// A thread may block only on a lock that outranks all that it holds. Debug builds check.
    pub rank: u8,
    /// Each of its locks serves all threads.
    pub global: bool,
}

/// How often a global lock has been taken.
#[cfg(feature = "counts")]
pub static GLOBAL_ACQUISITIONS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);

impl LockClass {
    fn label(&self) -> Label {
        Label {
            name: Some(self.name),
            lock_type: LockType::Inner,
        }
    }
}

const FORK: Label = Label {
    name: None,
    lock_type: LockType::Fork,
};

/// A mutex that never allocates and leaves `errno` alone. All-zero bytes are an unlocked lock.
pub struct InnerLock<T> {
    word: Word,
    value: UnsafeCell<T>,
}

// SAFETY: the lock gives the value to one thread at a time.
unsafe impl<T: Send> Sync for InnerLock<T> {}

impl<T> InnerLock<T> {
    const_fn! {
        /// An unlocked lock.
        pub fn new(value: T) -> Self {
            Self { word: Word::new(0), value: UnsafeCell::new(value) }
        }
    }

    /// Takes the lock, waiting if need be.
    #[inline]
    pub fn lock(&self, class: &'static LockClass) -> InnerGuard<'_, T> {
        if cfg!(debug_assertions) {
            check_rank(class);
        }
        // In a shared library, finding a thread-local can call malloc: do it before locking.
        deferred::with(Deferred::enter);
        if !acquire::lock_fast(&self.word, Exclusive) {
            lock_slow(&self.word, class.label());
        }
        InnerGuard::new(self, class)
    }

    /// Takes the lock if it is free.
    #[inline]
    pub fn try_lock(&self, class: &'static LockClass) -> Option<InnerGuard<'_, T>> {
        deferred::with(|deferred| {
            acquire::try_lock(&self.word, Exclusive).then(|| {
                deferred.enter();
                InnerGuard::new(self, class)
            })
        })
    }

    /// The value's address, for a caller that has used [`Self::lock_for_fork`].
    pub fn data_ptr(&self) -> *mut T {
        self.value.get()
    }

    /// Takes the lock ahead of a `fork`, in any order and without recording the wait.
    pub fn lock_for_fork(&self) {
        lock_slow(&self.word, FORK);
    }

    /// Unlocks in the parent of a `fork`.
    ///
    /// # Safety
    /// This thread took the lock with [`Self::lock_for_fork`].
    pub unsafe fn unlock_after_fork(&self) {
        // SAFETY: the caller's promise.
        unsafe { release::convert(&self.word, Exclusive, None, Fairness::Eventual, FORK) };
    }

    /// Unlocks in the child of a `fork`.
    ///
    /// # Safety
    /// This thread took the lock with [`Self::lock_for_fork`], and is the only thread.
    pub unsafe fn reset_after_fork(&self) {
        self.word.reset();
    }
}

#[cold]
#[inline(never)]
fn lock_slow(word: &Word, label: Label) {
    let request = Request {
        mode: Exclusive,
        deadline: None,
        label,
        line: None,
        thread: None,
    };
    acquire::lock_slow(word, &request);
}

/// # Safety
/// As for [`release::unlock_slow`].
#[cold]
#[inline(never)]
unsafe fn unlock_slow(word: &Word, class: &LockClass) {
    // SAFETY: the caller's promise.
    unsafe { release::unlock_slow(word, Exclusive, class.label()) };
}

/// Access to the value of an [`InnerLock`], which is unlocked on drop.
#[must_use]
pub struct InnerGuard<'a, T> {
    lock: &'a InnerLock<T>,
    class: &'static LockClass,
    /// It is the one that put its rank among the thread's. Debug builds only.
    ranked: bool,
    not_send: PhantomData<*mut ()>,
}

impl<'a, T> InnerGuard<'a, T> {
    #[inline]
    fn new(lock: &'a InnerLock<T>, class: &'static LockClass) -> Self {
        #[cfg(feature = "counts")]
        if class.global {
            GLOBAL_ACQUISITIONS.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        }
        let ranked = cfg!(debug_assertions) && !set_rank(class.rank, true);
        InnerGuard {
            lock,
            class,
            ranked,
            not_send: PhantomData,
        }
    }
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
        let word = &self.lock.word;
        // SAFETY: the guard holds the lock.
        if !unsafe { word.unlock_fast(Exclusive) } {
            // SAFETY: the fast path has just failed.
            unsafe { unlock_slow(word, self.class) };
            keep_frame();
        }
        if cfg!(debug_assertions) && self.ranked {
            set_rank(self.class.rank, false);
        }
        deferred::with(Deferred::exit);
    }
}

local! {
    static RANKS: [Cell<u128>; 2] = [const { Cell::new(0) }; 2];
}

/// Notes whether this thread holds a lock of `rank`. Returns whether it did before.
fn set_rank(rank: u8, held: bool) -> bool {
    RANKS.with(|ranks| {
        let (half, bit) = (&ranks[usize::from(rank / 128)], 1 << (rank % 128));
        let before = half.get();
        half.set(if held { before | bit } else { before & !bit });
        before & bit != 0
    })
}

fn check_rank(class: &LockClass) {
    let [low, high] = RANKS.with(|ranks| ranks.each_ref().map(Cell::get));
    let outranked = match class.rank.checked_sub(128) {
        Some(rank) => high >> rank != 0,
        None => high != 0 || low >> class.rank != 0,
    };
    if outranked {
        // A panic would allocate.
        stderr::warn(&[b"lock `", class.name.as_bytes(), b"` taken out of order"]);
        std::process::abort();
    }
}
