//! The pools and the freed mappings, taken together.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use spanlock_base::clock;

use super::mapping::FREED;
use super::pool::{DENSE, Pool};
use super::shards::{Pools, of_kind, pools};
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

/// In the order in which they give memory up.
pub static STORES: [&dyn Store; 2] = [&FREED, &Pools];

/// The bytes in spare chunks and freed mappings.
pub fn spare_bytes() -> usize {
    FREED.bytes() + pools().map(Pool::spare_bytes).sum::<usize>()
}

/// Those, and the bytes in chunks that are in use.
pub fn held_bytes() -> usize {
    FREED.bytes() + pools().map(Pool::held_bytes).sum::<usize>()
}

/// The bytes of all the runs ever freed, which wraps.
pub fn freed_bytes() -> usize {
    pools().map(Pool::freed_bytes).fold(0, usize::wrapping_add)
}

/// Whether `bytes` would not fit even with all the pools and freed mappings unmapped.
#[cold]
pub fn is_hopeless(bytes: usize) -> bool {
    let regions = pools().flat_map(Pool::regions);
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
    make_room_in(DENSE, bytes);
}

/// The same, where a pool grows.
pub(super) fn make_room_in(grower: &Pool, bytes: usize) {
    room::note_growth(bytes);
    if room::survey_if_due() && bytes > CHUNK {
        // That survey could not see it, since it is not touched yet.
        room::note_growth(bytes);
    }
    pay_for(grower, bytes);
}

/// The same for the background thread.
pub(super) fn make_room_unasked(bytes: usize) {
    room::note_growth(bytes);
    pay_for(DENSE, bytes);
}

fn pay_for(grower: &Pool, growth: usize) {
    let budget = || BUDGET.lock(&locks::BUDGET);
    if !budget().note_growth(growth) {
        return;
    }
    let shards_pay = grower.is_common() || {
        let of_shards = pools().filter(|pool| !pool.is_common());
        let free = of_shards.map(|pool| pool.spare_bytes() + pool.loose_bytes());
        policy::shards_pay_each_other(free.sum(), held_bytes(), room::get())
    };
    let pays = move |pool: &&Pool| shards_pay || pool.is_common();
    let payers = |dense| of_kind(dense).filter(pays);
    let spare = FREED.bytes() + pools().filter(pays).map(Pool::spare_bytes).sum::<usize>();
    let free = Free {
        spare: spare.saturating_sub(DENSE.spare_bytes().min(prezeroed_target())),
        sparse_slices: payers(false).map(Pool::loose_bytes).sum(),
        dense_slices: payers(true).map(Pool::loose_bytes).sum(),
    };
    let time = clock::now();
    let due = budget().payment(time, held_bytes(), free, room::get());
    if due != Free::default() {
        let (plan, outcome) = (&Plan::spare(due.spare), &mut Outcome::default());
        FREED.release(plan, outcome);
        (pools().filter(pays)).for_each(|pool| pool.release_empty_chunks(plan, outcome));
        let released = Free {
            spare: outcome.bytes,
            sparse_slices: release_slices(|| payers(false), due.sparse_slices),
            dense_slices: release_slices(|| payers(true), due.dense_slices),
        };
        budget().note_released(released);
    }
}

fn release_slices<I: Iterator<Item = &'static Pool>>(pools: impl Fn() -> I, bytes: usize) -> usize {
    let mut released = 0;
    for least in policy::splitting_passes(room::get()) {
        for pool in pools() {
            released += pool.release_loose(bytes.saturating_sub(released), least);
        }
    }
    released
}

pub fn pass_budget_lock(fork: &Fork) {
    fork.pass(&BUDGET);
}
