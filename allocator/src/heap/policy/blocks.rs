//! How many blocks are kept at hand, and where the big ones go.

use super::size::ON_SMALL_PAGES;
use crate::heap::layout::{CHUNK, Class, SHARDS, SLICE, Shard, Slices};
use crate::heap::os::{KIB, MIB};

/// The most blocks that a magazine holds. More mean fewer visits to the bin, and more idle memory.
pub const fn magazine_capacity(class: Class) -> usize {
    match 64 * KIB / class.size() {
        ..4 => 4,
        256.. => 256,
        blocks => blocks,
    }
}

/// What a magazine may hold now. It doubles on each miss, and halves for a round without one.
#[derive(Clone, Copy, Default)]
pub struct Limit {
    blocks: u16,
    missed: bool,
}

impl Limit {
    pub fn blocks(self) -> usize {
        self.blocks.into()
    }

    pub fn after_miss(self, class: Class) -> Self {
        let first = (2 * KIB / class.size()).clamp(2, 32);
        let blocks = (2 * self.blocks()).max(first).min(magazine_capacity(class));
        let (blocks, missed) = (blocks as u16, true);
        Self { blocks, missed }
    }

    /// In a heap that is `draining`, each block that a magazine kept would keep a span resident for good.
    pub fn after_overflow(self, class: Class, draining: bool) -> Self {
        if draining { Self::default() } else { self }.after_miss(class)
    }

    /// A cache that is `greedy` makes way for those that miss more often.
    pub fn after_round(self, greedy: bool) -> Self {
        let (blocks, missed) = (self.blocks >> u8::from(greedy || !self.missed), false);
        Self { blocks, missed }
    }
}

/// What all threads' caches may hold together. Each claims its magazines' limits, full or not.
pub struct Quota {
    pub claimed: usize,
    pub caches: usize,
    pub processors: usize,
    pub held: usize,
    /// Under the memory limit.
    pub left: usize,
}

impl Quota {
    fn bytes(&self) -> usize {
        (8 * MIB + self.processors * MIB / 2 + self.held / 16).min(self.left / 4)
    }

    fn share(&self) -> usize {
        self.bytes() / self.caches.max(1)
    }

    /// As much of a higher limit as there is room for. Big blocks cost much to keep and little to fetch,
    /// and get only the first half. A thread that comes late still has a part of its share.
    pub fn grant(&self, class: Class, now: Limit, wanted: Limit) -> Limit {
        let bytes = self.bytes() >> u8::from(class.size() >= BIG);
        let room = bytes.saturating_sub(self.claimed) + now.blocks() * class.size();
        let most = room.max(self.share() / 32).max(512) / class.size();
        let blocks = wanted.blocks().min(most) as u16;
        Limit { blocks, ..wanted }
    }

    /// Whether a cache has claimed more than its share of a quota that is running out.
    pub fn is_greedy(&self, claimed: usize) -> bool {
        self.claimed > self.bytes() / 8 * 7 && claimed > self.share()
    }
}

/// A magazine of such blocks holds no more than sixteen.
const BIG: usize = 4 * KIB;

/// Whether a thread empties a magazine before the heap takes new memory for it. One that holds little is
/// more likely to be a refill in use than a hoard. Small blocks take long to give back, which pays only
/// in a heap that has just begun.
pub fn is_worth_reclaiming(class: Class, blocks: usize, held: usize) -> bool {
    blocks * class.size() >= 8 * KIB && (class.size() >= BIG || held <= ON_SMALL_PAGES)
}

/// A thread that has refilled this much moves to a quieter shard, if there is one.
pub const REFILLS_BEFORE_OWN_SHARD: u32 = 256 * KIB as u32;

/// Where a thread after the first starts out: one of a few shards, so that many light threads share
/// their spans, and by processor, so that the bins stay in its cache.
pub fn starting_shard(processor: usize) -> Shard {
    Shard((processor % 4) as u8)
}

/// The shard with the fewest threads, and for preference the current one. Each keeps spans of its own, so
/// there are only a few for each processor.
pub fn quietest_shard(threads: &[u32; SHARDS], current: Shard, processors: usize) -> Shard {
    let shards = (threads.iter().take(4 * processors)).zip((0..).map(Shard));
    let quietest = shards.min_by_key(|&(threads, shard)| (threads, shard != current));
    quietest.map_or(current, |(_, shard)| shard)
}

/// The most that a bin takes from the pool at once, and the most that it keeps in empty spans. More
/// means fewer visits to the pool's lock, and more memory that only one class can use.
const BIN_BATCH: Slices = Slices(8);

/// How much a bin takes from the pool: more at once as it gets bigger.
pub fn bin_growth(class: Class, blocks_out: usize) -> Slices {
    let (spans, len) = (
        blocks_out.div_ceil(class.blocks_per_span()),
        class.span_len(),
    );
    Slices((spans / 4).min(BIN_BATCH.0 / len.0).max(1) * len.0)
}

pub fn bin_is_overfull(class: Class, empty_spans: usize) -> bool {
    empty_spans > 1 && empty_spans * class.span_len().0 > BIN_BATCH.0
}

/// The class that serves a sampled block, or `None` for a run. Powers of two keep the number of nearly
/// empty spans down, and each such span is one slice.
pub fn sampled_class(class: Class) -> Option<Class> {
    Class::of(class.size().next_power_of_two(), 1).filter(|class| class.size() < SLICE)
}

/// The most that a large block holds. Beyond it, moving pages is cheaper than copying bytes.
const MAX_LARGE: usize = 32 * MIB;
/// Freed mappings are kept for reuse up to these limits.
pub const CACHED_MAPPINGS: usize = 8;
pub const CACHED_MAPPING_BYTES: usize = 512 * MIB;

pub fn fits_a_run(size: usize, align: usize) -> bool {
    size <= MAX_LARGE && align <= CHUNK
}

/// Whether a block that moves from `size` to `new_size` is likely to grow on.
pub fn is_growing(size: usize, new_size: usize) -> bool {
    (new_size / 4..new_size).contains(&size)
}

/// Whether a block grows by so much that asking first if there is room costs nothing beside it.
pub fn is_leap(size: usize, new_size: usize) -> bool {
    new_size.saturating_sub(size) > CACHED_MAPPING_BYTES
}

/// Whether a block that is growing to `size` should leave for a mapping. It is likely to grow on, and the
/// earlier it leaves the less is copied. But `spare` memory, being resident, is worth staying for.
pub fn outgrows_runs(size: usize, spare: usize) -> bool {
    size > MAX_LARGE || size > MAX_LARGE / 8 && spare < size
}
