//! Bins: the spans of one class, shared by the threads of a shard.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use crate::corruption::Corruption;
use crate::heap::layout::{BinId, CLASSES, Class, SHARDS, Shard, Slot, Span, Spans};
use crate::heap::os::locks::{self, InnerLock};
use crate::heap::os::{self, Address, Fork};
use crate::heap::pages::{DENSE, Store, Totals};
use crate::heap::policy::{self, Outcome, Plan};

static BINS: [[CachePadded<InnerLock<Spans>>; CLASSES]; SHARDS + 1] =
    [const { [const { CachePadded::new(InnerLock::new(Spans::EMPTY)) }; _] }; _];
/// The last shard that a thread has used. The rest are untouched memory, and should stay so.
static LAST_SHARD: AtomicU8 = AtomicU8::new(0);

/// Call before a shard is used, under a lock that a fork takes before the bins'.
pub fn open_shard(shard: Shard) {
    LAST_SHARD.fetch_max(shard.0, Relaxed);
}

fn all() -> impl Iterator<Item = BinId> {
    let shards = (0..=LAST_SHARD.load(Relaxed)).map(Shard);
    (shards.chain([Shard::SAMPLED]))
        .flat_map(|shard| Class::all().map(move |class| BinId { shard, class }))
}

#[inline(always)]
fn spans(bin: BinId) -> &'static InnerLock<Spans> {
    &BINS[usize::from(bin.shard.0).min(SHARDS)][bin.class.index()]
}

/// Fills the start of `slots` with as many free blocks as the bin has, and returns how many.
pub fn take(bin: BinId, slots: &[Slot]) -> usize {
    spans(bin).lock(&locks::BIN).take(slots)
}

/// Takes one block, past any cache. Call with no lock held.
pub fn take_one(shard: Shard, class: Class) -> Option<Address> {
    let (bin, slots) = (BinId { shard, class }, [Slot::default()]);
    while take(bin, &slots) == 0 {
        grow(bin)?;
    }
    Some(Address(slots[0].load(Relaxed)))
}

/// Adds empty spans. Call with no lock held.
pub fn grow(bin: BinId) -> Option<()> {
    let most = policy::bin_growth(bin.class, spans(bin).lock(&locks::BIN).blocks_out());
    let run = DENSE.allocate_spans(bin.class.span_len(), most)?.run();
    // SAFETY: the pool gave us the run, a whole number of spans long.
    let mut new = unsafe { Spans::cut(run, bin) };
    spans(bin).lock(&locks::BIN).take_empty_spans_of(&mut new);
    Some(())
}

/// Gives the bin's empty spans to the pool.
pub fn trim(bin: BinId) {
    let mut empty = Spans::EMPTY;
    empty.take_empty_spans_of(&mut spans(bin).lock(&locks::BIN));
    if empty.empty_spans() > 0 {
        // SAFETY: spans come from the dense pool, and these have no blocks out.
        unsafe { DENSE.free(empty.dissolve()) };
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
        let mut spans = spans(bin).lock(&locks::BIN);
        // SAFETY: these are that bin's spans, and the caller's promise is the rest.
        slots = unsafe { spans.put(bin, slots) };
        if policy::bin_is_overfull(class, spans.empty_spans()) {
            drop(spans);
            trim(bin);
            trimmed = true;
        }
    }
    trimmed
}

pub struct Bins;

impl Store for Bins {
    fn count(&self, totals: &mut Totals) {
        for bin in all() {
            totals.out_of_bins += spans(bin).lock(&locks::BIN).blocks_out() * bin.class.size();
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
        all().try_for_each(|bin| spans(bin).lock(&locks::BIN).check(bin))
    }
}
