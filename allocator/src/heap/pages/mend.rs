//! Mends the huge pages that were split by writing to them while a child shared them.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::page_heap::PageHeap;
use super::pool::{DENSE, Pool};
use super::shards::of_kind;
use super::{forks, room};
use crate::heap::layout::{CHUNK, directory};
use crate::heap::os::{self, Address, Advice, Fork};
use crate::heap::policy::{self, Mending};

/// The mappings below this address have been seen to since the last fork.
static MAPPINGS_FROM: AtomicUsize = AtomicUsize::new(0);

/// Call at each stage of a fork, with the pools locked.
pub fn note_fork(fork: &Fork) {
    forks::note(fork, DENSE.held_bytes());
    MAPPINGS_FROM.store(0, Relaxed);
}

/// Takes one step. The kernel passes over what is a huge page still, and what was never touched.
pub fn mend() -> Mending {
    let count = forks::count();
    if !os::huge_pages_allowed() {
        return Mending::Done;
    } else if policy::is_near(room::get()) || !os::is_childless() {
        return Mending::Later;
    }
    forks::note_childless(count);
    let chunks = of_kind(true).flat_map(|pool| chunks(pool, count));
    let starts = chunks.chain(mappings()).take(policy::MENDS_PER_STEP);
    let collapse = |&start: &Address| _ = os::advise(start, CHUNK, Advice::Collapse);
    match starts.inspect(collapse).count() {
        policy::MENDS_PER_STEP => Mending::Begun,
        _ => Mending::Done,
    }
}

fn chunks(pool: &Pool, count: u32) -> impl Iterator<Item = Address> {
    let in_use = (pool.regions()).flat_map(|(at, maps)| at.chunks(maps.mapped & !maps.empty));
    in_use.filter_map(move |chunk| {
        pool.with(|heap: &mut PageHeap| {
            let state = heap[chunk];
            let due = state.huge && state.born < count && forks::is_private(state.born);
            due.then(|| heap.mark_mended(chunk)).map(|()| chunk.start())
        })
    })
}

/// Mappings have no date, so each is taken to be as old as can be.
fn mappings() -> impl Iterator<Item = Address> {
    let dense = directory::mappings().filter(|it| !it.sparse && forks::is_private(0));
    (dense.flat_map(|it| (it.start.0..it.start.0 + it.len).step_by(CHUNK)))
        .filter(|&start| MAPPINGS_FROM.fetch_max(start + CHUNK, Relaxed) <= start)
        .map(Address)
}
