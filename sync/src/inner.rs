//! The allocator's lock. It is profiled like any other, but it never allocates, and it keeps its
//! reports until the thread has released its last inner lock.

use crate::engine::report::{Column, Kind, Label, Report, Site};
use crate::engine::state::Mode;
use crate::engine::wait::{self, Request};
use crate::engine::word::{Fairness, Word};
use crate::shim::keep_frame;
use crate::{PROFILED, os, recorder};
use spanlock_profiler::clock::Nanos;
use spanlock_profiler::contention::{StackId, Weight};
use std::cell::{Cell, UnsafeCell};
use std::io::Write;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// What a family of inner locks has in common.
#[derive(Debug)]
pub struct LockClass {
    /// The `lock` label of its samples.
    pub name: &'static str,
    /// A thread may block only on a lock that outranks all that it holds. Debug builds check.
    pub rank: u8,
}

impl LockClass {
    fn label(&self) -> Label {
        Label {
            name: Some(self.name),
            kind: Kind::Inner,
        }
    }
}

const FORK: Label = Label {
    name: None,
    kind: Kind::Fork,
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
        THREAD.with(Thread::enter);
        if !self.word.enter(Mode::Exclusive) {
            wait_for(&self.word, class.label());
        }
        InnerGuard::new(self, class)
    }

    /// Takes the lock if it is free.
    #[inline]
    pub fn try_lock(&self, class: &'static LockClass) -> Option<InnerGuard<'_, T>> {
        THREAD.with(|thread| {
            self.word.try_enter(Mode::Exclusive).then(|| {
                thread.enter();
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
        wait_for(&self.word, FORK);
    }

    /// Unlocks in the parent of a `fork`.
    ///
    /// # Safety
    /// This thread took the lock with [`Self::lock_for_fork`].
    pub unsafe fn unlock_after_fork(&self) {
        // SAFETY: the caller's promise.
        unsafe {
            self.word
                .change(Mode::Exclusive, None, Fairness::Eventual, FORK)
        };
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
fn wait_for(word: &Word, label: Label) {
    let mode = Mode::Exclusive;
    wait::acquire(
        word,
        &Request {
            mode,
            deadline: None,
            label,
            location: None,
            thread: None,
        },
    );
}

/// # Safety
/// As for [`Word::finish_release`].
#[cold]
#[inline(never)]
unsafe fn finish_release(word: &Word, class: &LockClass) {
    // SAFETY: the caller's promise.
    unsafe { word.finish_release(Mode::Exclusive, class.label()) };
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
        unsafe { word.release(Mode::Exclusive, || finish_release(word, self.class)) };
        if cfg!(debug_assertions) && self.ranked {
            set_rank(self.class.rank, false);
        }
        THREAD.with(Thread::exit);
    }
}

/// A contended lock makes up to three reports, and the allocator nests two locks.
const PENDING: usize = 6;

/// Added to a thread's depth while it has reports, so that one comparison tests for both.
const HAS_REPORTS: u32 = 1 << 31;

const NOTHING: Weight = Weight {
    count: 0,
    delay: Nanos(0),
};

/// A thread's dealings with inner locks. It has no destructor, so it is there to the very end.
struct Thread {
    /// How many it holds or is waiting for.
    depth: Cell<u32>,
    pending: [Cell<Option<Report>>; PENDING],
    /// What did not fit in `pending`, by column.
    lost: [Cell<Weight>; 2],
    /// One bit for each rank that it holds. Debug builds only.
    ranks: [Cell<u128>; 2],
}

local! {
    static THREAD: Thread = Thread {
        depth: Cell::new(0),
        pending: [const { Cell::new(None) }; PENDING],
        lost: [const { Cell::new(NOTHING) }; 2],
        ranks: [const { Cell::new(0) }; 2],
    };
}

impl Thread {
    #[inline]
    fn enter(&self) {
        if PROFILED {
            self.depth.set(self.depth.get() + 1);
        }
    }

    #[inline]
    fn exit(&self) {
        if PROFILED {
            self.depth.set(self.depth.get() - 1);
            if self.depth.get() == HAS_REPORTS {
                self.flush();
                keep_frame();
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn flush(&self) {
        self.depth.set(0);
        let lost = [Column::Block, Column::Mutex]
            .into_iter()
            .filter_map(|column| {
                let weight = self.lost[column as usize].replace(NOTHING);
                let site = Site::Known(StackId::LOST);
                (weight != NOTHING).then_some(Report {
                    column,
                    site,
                    name: None,
                    weight,
                })
            });
        os::keeping_errno(|| {
            let mut caller = None;
            for report in self.pending.iter().filter_map(Cell::take).chain(lost) {
                report.record(|| *caller.get_or_insert_with(recorder::capture));
            }
        });
    }
}

/// Keeps a report until this thread next releases its last inner lock.
pub(crate) fn defer(report: Report) {
    THREAD.with(|thread| {
        thread.depth.set(thread.depth.get() | HAS_REPORTS);
        if let Some(free) = thread.pending.iter().find(|slot| slot.get().is_none()) {
            free.set(Some(report));
        } else {
            let lost = &thread.lost[report.column as usize];
            lost.set(Weight {
                count: lost.get().count.saturating_add(report.weight.count),
                delay: Nanos(lost.get().delay.0.saturating_add(report.weight.delay.0)),
            });
        }
    });
}

/// Notes whether this thread holds a lock of `rank`. Returns whether it did before.
fn set_rank(rank: u8, held: bool) -> bool {
    THREAD.with(|thread| {
        let (half, bit) = (&thread.ranks[usize::from(rank / 128)], 1 << (rank % 128));
        half.replace(if held {
            half.get() | bit
        } else {
            half.get() & !bit
        }) & bit
            != 0
    })
}

fn check_rank(class: &LockClass) {
    let [low, high] = THREAD.with(|thread| [thread.ranks[0].get(), thread.ranks[1].get()]);
    let outranked = match class.rank.checked_sub(128) {
        Some(rank) => high >> rank != 0,
        None => high != 0 || low >> class.rank != 0,
    };
    if outranked {
        // A panic would allocate.
        let _ = writeln!(
            std::io::stderr(),
            "spanlock: lock `{}` taken out of order",
            class.name
        );
        std::process::abort();
    }
}
