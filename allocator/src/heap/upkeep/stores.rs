//! Everything that holds free memory, as one.

#![forbid(unsafe_code)]

use crate::corruption::Corruption;
use crate::heap::caches::registry::Caches;
use crate::heap::central::bin::Bins;
use crate::heap::os;
use crate::heap::pages::{self, Store, Totals, forks, room};
use crate::heap::policy::{Outcome, Plan};
use crate::stats::Stats;

/// In the order in which free memory moves towards the kernel, and in which the locks nest.
pub fn all() -> impl DoubleEndedIterator<Item = &'static dyn Store> {
    let above_pages: [&dyn Store; _] = [&Caches, &Bins];
    above_pages.into_iter().chain(pages::STORES)
}

pub fn release(plan: &Plan) -> Outcome {
    let mut outcome = Outcome::default();
    all().for_each(|store| store.release(plan, &mut outcome));
    outcome
}

/// Returns free memory to the system, and says whether there was any.
pub fn release_all() -> bool {
    release(&Plan::EVERYTHING).bytes > 0
}

pub fn check() -> Result<(), Corruption> {
    all().try_for_each(Store::check)
}

pub fn stats() -> Stats {
    let mut totals = Totals {
        residency: os::Residency::open(),
        stats: Stats::default(),
        out_of_bins: 0,
    };
    if forks::count() > 0 {
        totals.residency.count_shared();
    }
    all().for_each(|store| store.count(&mut totals));
    let (mut stats, out_of_bins) = (totals.stats, totals.out_of_bins);
    // Blocks that were never written may not be resident.
    let live = (out_of_bins.saturating_sub(stats.thread_cached)).min(stats.free_in_spans);
    stats.live += live;
    stats.thread_cached = stats.thread_cached.min(stats.free_in_spans - live);
    stats.free_in_spans -= live + stats.thread_cached;
    let (process, room) = (os::Footprint::read(), room::survey());
    if let Some(anonymous) = process
        .anonymous
        .filter(|_| !totals.residency.knows_what_was_written())
    {
        // The difference is pages that were only read, or a guess that was too high.
        let excess = stats.resident().saturating_sub(anonymous);
        stats.live = stats.live.saturating_sub(excess);
    }
    Stats {
        huge_pages: process.on_huge_pages,
        process_resident: process.resident,
        process_peak: process.peak,
        memory_limit: room.is_limited().then_some(room.limit),
        ..stats
    }
}

/// Takes up a change of the memory limit now.
pub fn read_limit() {
    room::survey();
}
