//! Bins: the spans of one class, shared by the threads of a shard.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use super::density;
use crate::corruption::Corruption;
use crate::heap::layout::{
    BinId, CLASSES, Class, Run, SHARDS, Shard, Slices, Slot, Span, Spans, bits,
};
use crate::heap::os::locks::{self, InnerLock};
use crate::heap::os::{self, Address, Fork};
use crate::heap::pages::shards::{self, Pair};
use crate::heap::pages::{DENSE, Pool, Store, Totals, Usage};
use crate::heap::policy::{self, Group, Outcome, Plan};

static BINS: [[CachePadded<InnerLock<Spans>>; CLASSES]; SHARDS + 1] =
    [const { [const { CachePadded::new(InnerLock::new(Spans::EMPTY)) }; _] }; _];
/// For each shard, the classes in which a free has left an empty span. It is only a hint.
static EMPTIED: [AtomicU64; SHARDS + 1] = [const { AtomicU64::new(0) }; _];
const _: () = assert!(CLASSES <= 64);

fn shards() -> impl Iterator<Item = Shard> {
    shards::all_open().chain([Shard::SAMPLED])
}

fn all() -> impl Iterator<Item = BinId> {
    shards().flat_map(|shard| Class::all().map(move |class| BinId { shard, class }))
}

#[inline(always)]
fn emptied(shard: Shard) -> &'static AtomicU64 {
    &EMPTIED[usize::from(shard.0).min(SHARDS)]
}

#[inline(always)]
fn spans(bin: BinId) -> &'static InnerLock<Spans> {
    &BINS[usize::from(bin.shard.0).min(SHARDS)][bin.class.index()]
}

#[inline(always)]
fn lock(bin: BinId) -> impl std::ops::DerefMut<Target = Spans> {
    spans(bin).lock(match bin.shard {
        Shard::SAMPLED => &locks::SAMPLED_BIN,
        _ => &locks::BIN,
    })
}

/// Does [`Spans::take`] in a bin.
pub fn take(bin: BinId, slots: &[Slot], wanted: usize) -> usize {
    lock(bin).take(slots, wanted)
}

/// The bin's blocks that are live, or in a magazine.
pub fn blocks_out(bin: BinId) -> usize {
    lock(bin).blocks_out()
}

/// Takes one block, past any cache. Call with no lock held.
pub fn take_one(shard: Shard, class: Class) -> Option<Address> {
    let (bin, slots) = (BinId { shard, class }, [Slot::default()]);
    while take(bin, &slots, 1) == 0 {
        grow(bin, || ())?;
    }
    Some(Address(slots[0].load(Relaxed)))
}

/// Adds empty spans. Before that takes new memory, the caller may `reclaim` some. Call with no lock held.
pub fn grow(bin: BinId, reclaim: impl FnOnce()) -> Option<()> {
    let most = policy::bin_growth(bin.class, blocks_out(bin));
    let run = reuse(bin, most).or_else(|| {
        reclaim();
        let trimmed = trim_emptied().then(|| reuse(bin, most));
        trimmed.flatten().or_else(|| allocate(bin, most))
    })?;
    // SAFETY: the pool gave us the run, a whole number of spans long.
    let mut new = unsafe { Spans::cut(run, bin) };
    lock(bin).take_empty_spans_of(&mut new);
    Some(())
}

fn reuse(BinId { shard, class }: BinId, most: Slices) -> Option<Run> {
    let len = class.span_len();
    if class.size() < policy::LEAST_GUESSED {
        return Some(DENSE.reuse_spans(len, most, Usage::Filled)?.run());
    }
    let pool = density::pool_to_reuse(shards::pools_of(shard), Group::of(class.size(), false))?;
    let run = pool.reuse_spans(len, most, Usage::Unknown)?.run();
    shards::note_reuse(shard, run);
    Some(run)
}

fn allocate(BinId { shard, class }: BinId, most: Slices) -> Option<Run> {
    let (len, group) = (class.span_len(), Group::of(class.size(), false));
    if class.size() < policy::LEAST_GUESSED {
        return Some(DENSE.allocate_spans(len, most, Usage::Filled)?.run());
    }
    let Pair { dense, sparse } = shards::pools_of(shard);
    if density::expects_filling(group, most.bytes()) {
        return Some(dense.allocate_spans(len, most, Usage::Filled)?.run());
    }
    let run = sparse.allocate_spans(len, most, Usage::Unknown)?.run();
    density::offer_probe(group, run.start, run.len.bytes());
    Some(run)
}

/// Gives the pools the spans that frees have emptied, and returns whether there may have been any.
pub fn trim_emptied() -> bool {
    let flagged = shards().filter(|&shard| emptied(shard).load(Relaxed) != 0);
    let bins = flagged.flat_map(|shard| {
        let classes = bits::positions(emptied(shard).swap(0, Relaxed).into());
        (classes.filter_map(Class::from_index)).map(move |class| BinId { shard, class })
    });
    bins.map(trim).count() > 0
}

/// Gives the bin's empty spans to their pools.
fn trim(bin: BinId) {
    let mut empty = Spans::EMPTY;
    empty.take_empty_spans_of(&mut lock(bin));
    let mut runs = empty.dissolve().peekable();
    while let Some(pool) = runs.peek().map(|&run| Pool::of(run)) {
        let its_own = std::iter::from_fn(|| runs.next_if(|&run| std::ptr::eq(Pool::of(run), pool)));
        // SAFETY: these spans came from that pool, and have no blocks out.
        unsafe { pool.free(its_own) };
    }
}

/// Returns blocks to the bins that they came from, and leaves `slots` in disorder. Returns whether the
/// pool got any spans.
///
/// # Safety
///
/// The blocks came from spans of this class, and the caller gives them up.
pub unsafe fn give_back(class: Class, mut slots: &[Slot]) -> bool {
    let mut trimmed = false;
    // Each pass serves the first block's bin.
    while let Some(first) = slots.first().map(|slot| Address(slot.load(Relaxed))) {
        // SAFETY: the block came from a span of this class.
        let bin = unsafe { Span::of(first, class) }.0.bin();
        let Some(bin) = bin.filter(|bin| bin.class == class) else {
            os::fatal("double free", first);
        };
        let mut spans = lock(bin);
        // SAFETY: these are that bin's spans, and the caller's promise is the rest.
        slots = unsafe { spans.put(bin, slots) };
        if policy::bin_is_overfull(class, spans.empty_spans()) {
            drop(spans);
            trim(bin);
            trimmed = true;
        } else if spans.empty_spans() > 0
            && emptied(bin.shard).load(Relaxed) >> class.index() & 1 == 0
        {
            emptied(bin.shard).fetch_or(1 << class.index(), Relaxed);
        }
    }
    trimmed
}

pub struct Bins;

impl Store for Bins {
    fn count(&self, totals: &mut Totals) {
        for bin in all() {
            totals.out_of_bins += blocks_out(bin) * bin.class.size();
        }
    }

    fn release(&self, plan: &Plan, _: &mut Outcome) {
        if plan.spans {
            all().for_each(trim);
        }
    }

    fn fork(&self, fork: &Fork) {
        all().for_each(|bin| fork.pass(spans(bin)));
    }

    fn check(&self) -> Result<(), Corruption> {
        all().try_for_each(|bin| lock(bin).check(bin))
    }
}
