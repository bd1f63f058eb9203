//! The pools and the freed mappings, taken together.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use spanlock_base::clock;

use super::mapping::FREED;
use super::pool::{DENSE, Pool, SPARSE};
use super::store::Store;
use super::{forks, room};
use crate::heap::layout::CHUNK;
use crate::heap::os::locks::{self, InnerLock};
use crate::heap::os::{self, Fork};
use crate::heap::policy::{self, Budget, Free, Outcome, Plan};

static BUDGET: InnerLock<Budget> = InnerLock::new(Budget::NEW);
pub(super) static ON_SMALL_PAGES: AtomicUsize = AtomicUsize::new(policy::ON_SMALL_PAGES);

/// Keeps the heap on small pages, with nothing pre-zeroed, until it holds this much.
pub fn set_small_heap(bytes: usize) {
    ON_SMALL_PAGES.store(bytes, Relaxed);
}

pub fn stays_on_small_pages() -> bool {
    held_bytes() <= ON_SMALL_PAGES.load(Relaxed)
}

/// In the order in which they give memory up: the dense pool's may have just been pre-zeroed.
pub static STORES: [&dyn Store; 3] = [&FREED, &SPARSE, &DENSE];

/// The bytes in spare chunks and freed mappings.
pub fn spare_bytes() -> usize {
    FREED.bytes() + SPARSE.spare_bytes() + DENSE.spare_bytes()
}

/// Those, and the bytes in chunks that are in use.
pub fn held_bytes() -> usize {
    FREED.bytes() + SPARSE.held_bytes() + DENSE.held_bytes()
}

/// The bytes of all the runs ever freed, which wraps.
pub fn freed_bytes() -> usize {
    SPARSE.freed_bytes().wrapping_add(DENSE.freed_bytes())
}

/// Whether `bytes` would not fit even with all the pools and freed mappings unmapped.
#[cold]
pub fn is_hopeless(bytes: usize) -> bool {
    let regions = DENSE.regions().chain(SPARSE.regions());
    let chunks: u32 = regions.map(|(_, maps)| maps.mapped.count_ones()).sum();
    !os::has_room_for(bytes.saturating_sub(chunks as usize * CHUNK + FREED.bytes()))
}

/// What the dense pool should have spare. A forked worker is not a large heap for what it inherited.
pub(super) fn prezeroed_target() -> usize {
    let own = forks::own_bytes(DENSE.held_bytes());
    policy::prezeroed_target(own, ON_SMALL_PAGES.load(Relaxed), room::get())
}

/// Call on one of the program's threads with no lock held, before the heap touches `bytes` of new memory.
pub fn make_room(bytes: usize) {
    room::note_growth(bytes);
    if room::survey_if_due() && bytes > CHUNK {
        // That survey could not see it, since it is not touched yet.
        room::note_growth(bytes);
    }
    pay_for(bytes);
}

/// The same for the background thread.
pub(super) fn make_room_unasked(bytes: usize) {
    room::note_growth(bytes);
    pay_for(bytes);
}

fn pay_for(growth: usize) {
    let budget = || BUDGET.lock(&locks::BUDGET);
    if !budget().note_growth(growth) {
        return;
    }
    let free = Free {
        spare: spare_bytes().saturating_sub(DENSE.spare_bytes().min(prezeroed_target())),
        sparse_slices: SPARSE.loose_bytes(),
        dense_slices: DENSE.loose_bytes(),
    };
    let time = clock::now();
    let due = budget().payment(time, held_bytes(), free, room::get());
    if due != Free::default() {
        let outcome = &mut Outcome::default();
        (STORES.iter()).for_each(|store| store.release(&Plan::spare(due.spare), outcome));
        let released = Free {
            spare: outcome.bytes,
            sparse_slices: release_slices(&SPARSE, due.sparse_slices),
            dense_slices: release_slices(&DENSE, due.dense_slices),
        };
        budget().note_released(released);
    }
}

fn release_slices(pool: &Pool, bytes: usize) -> usize {
    let passes = policy::splitting_passes(room::get()).into_iter();
    passes.fold(0, |sum, least| {
        sum + pool.release_loose(bytes.saturating_sub(sum), least)
    })
}

pub fn pass_budget_lock(fork: &Fork) {
    fork.pass(&BUDGET);
}
