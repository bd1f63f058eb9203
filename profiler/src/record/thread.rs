//! What the recorder keeps for each thread, and the thread's stack.

use std::cell::Cell;

use spanlock_base::clock;

use super::tables::table::{EntryId, Table};
use crate::hash::mix;
use crate::unwind;

spanlock_base::local! {
    /// Whether the thread is working for the profiler.
    static UNRECORDED: Cell<bool> = Cell::new(false);
}
spanlock_base::local! {
    /// Zero until it is seeded.
    static RANDOM: Cell<u64> = Cell::new(0);
}

#[inline]
pub(crate) fn is_unrecorded() -> bool {
    UNRECORDED.with(Cell::get)
}

/// Runs `work` as the profiler's own: this thread's allocations and waits in it are not recorded.
pub fn unrecorded<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            UNRECORDED.with(|flag| flag.set(self.0));
        }
    }
    let _restore = Restore(UNRECORDED.with(|flag| flag.replace(true)));
    work()
}

/// Uniformly random bits.
#[inline]
pub(super) fn random() -> u64 {
    RANDOM.with(|state| {
        if state.get() == 0 {
            state.set(mix(clock::now().0) ^ mix(state.as_ptr().addr() as u64));
        }
        state.update(|state| state.wrapping_add(0xa076_1d64_78bd_642f));
        mix(mix(state.get()))
    })
}

/// Takes this thread's stack and puts it in `table`.
#[inline(always)]
pub(super) fn intern_stack(table: &Table) -> Option<EntryId> {
    let intern = |stack: &[u64]| match stack {
        [] => None,
        _ => table.intern(stack, 0).map(|entry| entry.id),
    };
    cfg_select! {
        native => unwind::with_stack(intern),
        // The system's unwinder may allocate, and that must not be sampled in turn.
        _ => unrecorded(|| unwind::with_stack(intern)),
    }
}
