//! How many blocks are kept at hand, and where the big ones go.

use crate::heap::layout::{CHUNK, Class, SHARDS, SLICE, Shard, Slices};
use crate::heap::os::{Address, KIB, MIB};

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

    pub fn after_round(self) -> Self {
        let (blocks, missed) = (self.blocks >> u8::from(!self.missed), false);
        Self { blocks, missed }
    }
}

/// A magazine that holds less is more likely to be a refill in use than a hoard.
pub const WORTH_RECLAIMING: usize = 8 * KIB;
/// A thread that has refilled this much moves to a quieter shard, if there is one.
pub const REFILLS_BEFORE_OWN_SHARD: u32 = 256 * KIB as u32;

/// Where a thread after the first starts out: one of a few shards, so that many light threads share
/// their spans, and by processor, so that the bins stay in its cache.
pub fn starting_shard(processor: usize) -> Shard {
    Shard((processor % 4) as u8)
}

/// The shard with the fewest threads, and for preference the current one.
pub fn quietest_shard(threads: &[u32; SHARDS], current: Shard) -> Shard {
    let shards = threads.iter().zip((0..).map(Shard));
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
    empty_spans * class.span_len().0 > BIN_BATCH.0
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

/// Whether a block on small pages counts as filled.
pub fn is_filled(resident: usize, len: usize) -> bool {
    2 * resident >= len
}

/// Whether most of so many pages were written, from as few of seven as settle it. They are spread by the
/// golden ratio, so that no stride of the program's meets them all.
pub fn is_mostly_written(pages: usize, mut is_written: impl FnMut(usize) -> bool) -> bool {
    let mut votes = [0; 2];
    for sample in 1.. {
        let written = is_written((sample * 40503 % 65536 * pages) >> 16);
        votes[usize::from(written)] += 1;
        if votes[usize::from(written)] == 4 {
            break;
        }
    }
    votes[1] == 4
}

/// The first credit, and the least renewal: what a program that touches almost nothing can waste.
const CREDIT: usize = 32 * MIB;
/// What a mapping on huge pages is assumed to waste if it is barely touched: one at each end. Charging
/// its whole size would put a program's one big table on small pages.
pub const MAPPING_CHARGE: usize = 2 * CHUNK;
/// Requests for which one probe is looked at, since another thread may still be filling it.
const LOOKS_PER_PROBE: u8 = 4;
/// A look takes several system calls. After this many in vain, there is one for each half a credit's worth
/// of requests.
const EAGER_LOOKS: u8 = 16;

/// Guesses whether a program fills its large blocks.
///
/// A large block on huge pages is much quicker to fill, but one byte written makes 2 MiB resident, and
/// then the kernel cannot say how much is really used. So huge pages are given on credit. When that has
/// run out a block goes on small pages as a probe, and what the program does with it decides on more.
pub struct Credit {
    bytes: usize,
    /// The block may have been freed since, which only spoils a guess.
    probe: Option<(Address, usize)>,
    looks: u8,
    eager_looks: u8,
    bytes_before_look: usize,
}

impl Credit {
    pub const NEW: Self = Self {
        bytes: CREDIT,
        probe: None,
        looks: 0,
        eager_looks: EAGER_LOOKS,
        bytes_before_look: 0,
    };

    /// Pays for a block's huge pages, or gives the probe if it is time to look at it.
    pub fn spend(&mut self, size: usize) -> Result<(), Option<(Address, usize)>> {
        let Some(left) = self.bytes.checked_sub(size.next_multiple_of(CHUNK)) else {
            self.looks = self.looks.saturating_sub(1);
            return Err(self.probe.filter(|_| self.is_time_to_look(size)));
        };
        self.bytes = left;
        Ok(())
    }

    fn is_time_to_look(&mut self, size: usize) -> bool {
        self.eager_looks = self.eager_looks.saturating_sub(1);
        self.bytes_before_look = self.bytes_before_look.saturating_sub(size);
        let due = self.bytes_before_look == 0;
        if due && self.eager_looks == 0 {
            self.bytes_before_look = CREDIT / 2;
        }
        due
    }

    /// The probe was filled, so the dense pool may double, starting with a block of `size`.
    pub fn renew(&mut self, held: usize, size: usize) {
        let bytes = (held.max(CREDIT)).saturating_sub(size.next_multiple_of(CHUNK));
        *self = Self { bytes, ..Self::NEW };
    }

    pub fn refund(&mut self, bytes: usize) {
        self.bytes = self.bytes.max((self.bytes + bytes).min(CREDIT));
    }

    pub fn offer_probe(&mut self, start: Address, len: usize) {
        if self.looks == 0 {
            (self.probe, self.looks) = (Some((start, len.min(CREDIT))), LOOKS_PER_PROBE);
        }
    }
}
