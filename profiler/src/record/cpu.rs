//! Counts a thread's stack at each signal of its CPU timer, and tells collections of new threads.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use spanlock_base::futex;

use super::tables::rcu::RcuSlot;
use super::tables::table::{Entry, Table};
use crate::os::threads::ThreadId;
use crate::os::timer::{self, Tag};
use crate::unwind::{self, Registers};

/// A scraper keeps one collection going nearly all the time, and must not lock people out.
static COLLECTIONS: [RcuSlot<Collection>; 4] = [const { RcuSlot::new() }; 4];

/// The samples of one CPU profile. Its tables are unmapped when it is dropped.
pub(crate) struct Collection {
    pub(crate) tag: Tag,
    /// Stacks, with one counter each.
    stacks: Table,
    lost: AtomicU64,
    /// Thread ids, with one counter each.
    threads: Table,
    /// The id of a thread that has just started, or zero. It is only a hint, and a later one replaces it.
    newcomer: AtomicU32,
}

impl Collection {
    pub(crate) fn new() -> Self {
        Self {
            tag: Tag::unique(),
            stacks: Table::new(),
            lost: AtomicU64::new(0),
            threads: Table::new(),
            newcomer: AtomicU32::new(0),
        }
    }

    /// Counts the signals that come while `work` runs. `None`, without running it, if no slot is free.
    pub(crate) fn record_during<R>(&self, mut work: impl FnMut() -> R) -> Option<R> {
        // Yielding would never let a reader of lower priority finish.
        let pause = || std::thread::sleep(Duration::from_micros(100));
        (COLLECTIONS.iter()).find_map(|slot| slot.publish(self, pause, &mut work))
    }

    /// Sleeps until a thread says that it has started, or for at most `timeout`.
    pub(crate) fn wait_for_newcomer(&self, timeout: Duration) -> Option<ThreadId> {
        futex::wait(&self.newcomer, 0, Some(timeout));
        Some(ThreadId(self.newcomer.swap(0, Relaxed))).filter(|id| id.0 != 0)
    }

    /// How many samples have been taken on threads with this id.
    pub(crate) fn samples_of(&self, thread: ThreadId) -> u64 {
        (self.counter_of(thread)).map_or(0, |counter| counter.load(Relaxed))
    }

    fn counter_of(&self, thread: ThreadId) -> Option<&AtomicU64> {
        self.threads.intern(&[thread.0.into()], 1)?.counters.first()
    }

    fn count(&self, context: &libc::ucontext_t, periods: u64) {
        unwind::with_stack_at(Registers::interrupted(context), |stack| {
            let counter = (self.stacks.intern(stack, 1)).and_then(|entry| entry.counters.first());
            counter.unwrap_or(&self.lost).fetch_add(periods, Relaxed);
        });
        if let Some(counter) = self.counter_of(ThreadId::current()) {
            counter.fetch_add(periods, Relaxed);
        }
    }

    /// Shows `visit` each stack and its count, and `None` with the count of those that did not fit.
    pub(crate) fn for_each_stack(&self, mut visit: impl FnMut(Option<Entry>, u64)) {
        (self.stacks).for_each(|entry| visit(Some(entry), entry.counters[0].load(Relaxed)));
        visit(None, self.lost.load(Relaxed));
    }

    pub(crate) fn overflowed(&self) -> bool {
        self.stacks.overflowed()
    }
}

pub(super) fn on_timer(tag: Tag, periods: u64, context: &libc::ucontext_t) {
    for slot in &COLLECTIONS {
        slot.read(|collection| {
            if collection.tag == tag && !timer::was_blocked(context) {
                collection.count(context, periods);
            }
        });
    }
}

/// Asks for a timer for this thread, which may end before a collection would find it.
pub(super) fn announce_thread() {
    for slot in &COLLECTIONS {
        slot.read(|collection| {
            collection.newcomer.store(ThreadId::current().0, Relaxed);
            futex::wake(&collection.newcomer);
        });
    }
}

/// # Safety
/// The calling thread is the only one, in the child of a fork.
pub(super) unsafe fn forget_collections() {
    // SAFETY: no other thread exists, and none of the readers above forks.
    COLLECTIONS.iter().for_each(|slot| unsafe { slot.reset() });
}
