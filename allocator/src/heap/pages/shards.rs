//! Which pools serve a shard, and all the pools as one store.
//!
//! Every shard starts on the common pair, where all free memory serves all requests. One that turns big
//! blocks over fast enough for that pair's locks to matter gets a pair of its own, for as long as it does.
//! Any pool can serve any request and a run goes back to its own, so nothing here needs to be up to date.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use spanlock_base::clock::{self, Nanos};

use super::pool::{self, Pool};
use super::store::{Store, Totals};
use crate::corruption::Corruption;
use crate::heap::layout::{Run, SHARDS, Shard};
use crate::heap::os::{self, Fork};
use crate::heap::policy::{self, Outcome, Plan, Scope, Sweep, Turnover};

/// The last shard that a thread has used. The rest are untouched memory, and should stay so.
static LAST_OPEN: AtomicU8 = AtomicU8::new(0);
/// One more than the last shard that was ever busy.
static EVER_BUSY: AtomicU8 = AtomicU8::new(0);
static TRAFFIC: [CachePadded<Traffic>; SHARDS] = [const { CachePadded::new(Traffic::new()) }; _];

/// A shard's [`Turnover`] since it was last judged. Its threads may lose each other's updates.
struct Traffic {
    runs: AtomicUsize,
    bytes: AtomicUsize,
    since: AtomicU64,
    busy: AtomicBool,
}

impl Traffic {
    const fn new() -> Self {
        Self {
            runs: AtomicUsize::new(0),
            bytes: AtomicUsize::new(0),
            since: AtomicU64::new(0),
            busy: AtomicBool::new(false),
        }
    }
}

/// Call before a shard is used, under a lock that a fork takes before the bins' and the pools'.
pub fn open(shard: Shard) {
    LAST_OPEN.fetch_max(shard.0, Relaxed);
}

pub fn all_open() -> impl Iterator<Item = Shard> {
    (0..=LAST_OPEN.load(Relaxed)).map(Shard)
}

/// The pools for big blocks.
#[derive(Clone, Copy)]
pub struct Pair {
    pub dense: &'static Pool,
    pub sparse: &'static Pool,
}

#[inline]
pub fn pools_of(shard: Shard) -> Pair {
    let is_busy = (TRAFFIC.get(usize::from(shard.0))).is_some_and(|it| it.busy.load(Relaxed));
    let [dense, sparse] = pool::pair(is_busy.then_some(shard));
    Pair { dense, sparse }
}

/// An open shard has taken freed memory for big blocks. Call with no lock held.
#[inline]
pub fn note_reuse(shard: Shard, run: Run) {
    let Some(traffic) = TRAFFIC.get(usize::from(shard.0)) else {
        return;
    };
    let runs = traffic.runs.load(Relaxed) + 1;
    let bytes = traffic.bytes.load(Relaxed).saturating_add(run.len.bytes());
    traffic.runs.store(runs, Relaxed);
    traffic.bytes.store(bytes, Relaxed);
    if runs.is_multiple_of(policy::RUNS_PER_LOOK) {
        judge(shard, traffic, runs, bytes);
    }
}

#[cold]
fn judge(shard: Shard, traffic: &Traffic, runs: usize, bytes: usize) {
    let now = clock::now();
    let time = now.since(Nanos(traffic.since.load(Relaxed)));
    let share = pools().map(Pool::held_bytes).sum::<usize>() / all_open().count();
    let turnover = Turnover { runs, bytes, time };
    if let Some(busy) = turnover.is_busy(traffic.busy.load(Relaxed), share) {
        if busy {
            EVER_BUSY.fetch_max(shard.0 + 1, Relaxed);
        }
        traffic.busy.store(busy, Relaxed);
        traffic.runs.store(0, Relaxed);
        traffic.bytes.store(0, Relaxed);
        traffic.since.store(now.0, Relaxed);
    }
}

/// The pools that may hold something, in the order in which they give memory up: the common dense one's may
/// have just been pre-zeroed.
pub(super) fn pools() -> impl Iterator<Item = &'static Pool> {
    pools_with((0..EVER_BUSY.load(Relaxed)).map(Shard))
}

pub(super) fn of_kind(dense: bool) -> impl Iterator<Item = &'static Pool> {
    pools().filter(move |pool| pool.id().is_dense() == dense)
}

fn pools_with(shards: impl Iterator<Item = Shard>) -> impl Iterator<Item = &'static Pool> {
    (shards.map(Some).chain([None])).flat_map(|shard| pool::pair(shard).iter().rev())
}

pub struct Pools;

impl Store for Pools {
    fn count(&self, totals: &mut Totals) {
        pools().for_each(|pool| pool.count(totals));
    }

    fn release(&self, plan: &Plan, outcome: &mut Outcome) {
        for dense in [false, true] {
            let pools = || of_kind(dense);
            pools().for_each(|pool| pool.release_empty_chunks(plan, outcome));
            // One for all of them, or each would keep what a heap may.
            let (held, chunks) = (
                pools().map(Pool::held_bytes),
                pools().flat_map(Pool::chunks_in_use),
            );
            if plan.slices != Scope::Nothing
                && let Some(sweep) = Sweep::new(plan.slices, os::page_size(), held.sum(), chunks)
            {
                pools().for_each(|pool| pool.sweep(sweep, outcome));
            }
        }
        if plan.collapse {
            of_kind(true).for_each(|pool| pool.collapse_if_due(outcome));
        }
    }

    fn fork(&self, fork: &Fork) {
        // A shard may become busy during the fork, but none is opened.
        pools_with(all_open()).for_each(|pool| pool.fork(fork));
    }

    fn check(&self) -> Result<(), Corruption> {
        pools().try_for_each(Pool::check)
    }
}
