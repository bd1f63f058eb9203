//! Counts the stack of whichever thread is running, at each signal of the CPU timer.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use spanlock_base::errno;
use spanlock_base::fork::{self, Handlers, Part};

use super::tables::rcu::RcuSlot;
use super::tables::table::{Entry, Table};
use crate::unwind::{self, Registers};

/// A scraper keeps one collection going nearly all the time, and must not lock people out.
static COLLECTIONS: [RcuSlot<Collection>; 4] = [const { RcuSlot::new() }; 4];

/// The samples of one CPU profile. Its table is unmapped when it is dropped.
pub(crate) struct Collection {
    /// Stacks, with one counter each.
    table: Table,
    lost: AtomicU64,
}

impl Collection {
    pub(crate) fn new() -> Self {
        let (table, lost) = (Table::new(), AtomicU64::new(0));
        Self { table, lost }
    }

    /// Counts the signals that come while `work` runs. `None`, without running it, if no slot is free.
    pub(crate) fn record_during<R>(&self, work: impl Fn() -> R) -> Option<R> {
        let publish = |slot: &RcuSlot<Self>| slot.publish(self, std::thread::yield_now, &work);
        COLLECTIONS.iter().find_map(publish)
    }

    /// Shows `visit` each stack and its count, and `None` with the count of those that did not fit.
    pub(crate) fn for_each_stack(&self, mut visit: impl FnMut(Option<Entry>, u64)) {
        (self.table).for_each(|entry| visit(Some(entry), entry.counters[0].load(Relaxed)));
        visit(None, self.lost.load(Relaxed));
    }

    pub(crate) fn overflowed(&self) -> bool {
        self.table.overflowed()
    }
}

pub(crate) extern "C" fn on_signal(_: c_int, _: *mut libc::siginfo_t, context: &libc::ucontext_t) {
    let count = |stack: &[u64]| {
        for slot in &COLLECTIONS {
            slot.read(|collection| {
                let entry = collection.table.intern(stack, 1);
                let counter = entry.and_then(|entry| entry.counters.first());
                counter.unwrap_or(&collection.lost).fetch_add(1, Relaxed);
            });
        }
    };
    errno::keep(|| unwind::with_stack_at(Registers::interrupted(context), count));
}

// A fork leaves the collecting threads behind, so the child frees their slots. The kernel stops the timer.
spanlock_base::at_load!(Parts, {
    static HANDLERS: Handlers = Handlers::in_child(|| {
        // SAFETY: no other thread exists, and this one is not in the handler, which does not fork.
        COLLECTIONS.iter().for_each(|slot| unsafe { slot.reset() });
    });
    fork::register(Part::Profiler, &HANDLERS);
});
