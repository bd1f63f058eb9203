//! What to release, from the whole heap down to one chunk's slices.

use super::size::SMALL_HEAP;
use crate::heap::layout::{CHUNK, ChunkState, SLICE, Ticks, bits};

/// A huge page is split only to release this many slices: a quarter.
const WORTH_SPLITTING: u32 = 16;
/// Collapsing copies the chunk, and stalls whoever touches it meanwhile.
pub const COLLAPSES_PER_SWEEP: usize = 16;
/// After a fork most chunks turn out to need no copy.
pub const MENDS_PER_STEP: usize = 64;
/// The caches that are looked at in one hold of the registry's lock, which threads need to start and exit.
pub const CACHES_PER_HOLD: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Nothing,
    /// What has not been used since the last plan that said so.
    Idle,
    /// All, but only if that is much beside what is in use. For slices alone.
    Excess,
    All,
}

/// What the stores of free memory are to give up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    /// The blocks in threads' caches.
    pub caches: Scope,
    /// How many are looked at, where only idle ones give up their blocks.
    pub most_caches: usize,
    /// The bins' empty spans.
    pub spans: bool,
    /// About this much of the empty chunks and freed mappings that have been free for `age`.
    pub bytes: usize,
    pub age: Ticks,
    /// Their address space too.
    pub unmap: bool,
    /// The free slices of chunks in use.
    pub slices: Scope,
    /// Chunks that have filled up again become huge pages.
    pub collapse: bool,
}

/// What came of a [`Plan`].
#[derive(Clone, Copy, Default)]
pub struct Outcome {
    /// What went to the kernel.
    pub bytes: usize,
    /// A later plan may find more in the caches, or among the slices.
    pub caches_left: bool,
    pub slices_left: bool,
}

impl Plan {
    /// When the program asks.
    pub const EVERYTHING: Self = Self {
        caches: Scope::All,
        spans: true,
        slices: Scope::All,
        ..Self::spare(usize::MAX)
    };
    /// When a request has failed, perhaps for want of address space.
    pub const OUT_OF_MEMORY: Self = Self {
        unmap: true,
        slices: Scope::Nothing,
        ..Self::EVERYTHING
    };

    /// When much has been freed, and there is no thread to come back later.
    pub const EXCESS_SLICES: Self = Self {
        slices: Scope::Excess,
        ..Self::spare(0)
    };

    pub const fn spare(bytes: usize) -> Self {
        Self {
            caches: Scope::Nothing,
            most_caches: usize::MAX,
            spans: false,
            bytes,
            age: Ticks(0),
            unmap: false,
            slices: Scope::Nothing,
            collapse: false,
        }
    }

    /// Nobody may call again, so only a little free memory is left to wait for the delay.
    pub fn without_thread(spare: usize, held: usize, left: usize, draining: bool) -> Option<Self> {
        let usual =
            (SMALL_HEAP + held.saturating_sub(spare) / 4).min((left / 4).saturating_add(spare / 4));
        let kept = if draining { CHUNK } else { usual };
        (spare > kept).then(|| Self::spare(spare - kept))
    }
}

/// One pass over the chunks of a pool that are partly in use.
#[derive(Clone, Copy)]
pub struct Sweep {
    only_idle: bool,
    /// The fewest slices for which a huge page is split.
    least: u32,
    slices_per_page: usize,
}

impl Sweep {
    /// `chunks` are those of the pools of one kind, which hold `held`. There is none if it would pick nothing.
    pub fn new(
        scope: Scope,
        page: usize,
        held: usize,
        chunks: impl Iterator<Item = ChunkState>,
    ) -> Option<Self> {
        let only_idle = scope == Scope::Idle;
        let mut sweep = Self {
            only_idle,
            least: if only_idle { WORTH_SPLITTING } else { 1 },
            slices_per_page: page.div_ceil(SLICE),
        };
        if scope == Scope::Excess {
            let bytes = |slices: u64| slices.count_ones() as usize * SLICE;
            let (free, used) = chunks.fold((0, 0), |(free, used), chunk| {
                (
                    free + bytes(sweep.among(&chunk, u64::MAX)),
                    used + bytes(chunk.used),
                )
            });
            return (free > SMALL_HEAP / 2 + used).then_some(sweep);
        }
        let huge = chunks.filter(|chunk| chunk.huge);
        let free = huge.map(|chunk| sweep.among(&chunk, u64::MAX).count_ones() as usize * SLICE);
        // A little free memory is worth less than the huge pages that it is in.
        if only_idle && free.sum::<usize>() <= (held / 32).max(2 * CHUNK) {
            sweep.least = u32::MAX;
        }
        Some(sweep)
    }

    /// The slices to release now, and whether the next sweep may find more.
    pub fn pick(self, chunk: &ChunkState) -> (u64, bool) {
        let due = self.among(chunk, if self.only_idle { chunk.idle } else { u64::MAX });
        let huge = chunk.huge && due == 0;
        (due, self.among(&ChunkState { huge, ..*chunk }, !due) != 0)
    }

    fn among(self, chunk: &ChunkState, slices: u64) -> u64 {
        let pages = |slices| bits::whole_groups(slices, self.slices_per_page);
        let resident = pages(slices & !chunk.used) & !pages(!chunk.resident);
        let worthwhile = chunk.used != 0 && (!chunk.huge || resident.count_ones() >= self.least);
        if worthwhile { resident } else { 0 }
    }
}

/// The slices with which a chunk in use pays for growth. A huge page is split only if `least` were freed:
/// the untouched end of a new one is about to be used.
pub fn slices_for_growth(chunk: &ChunkState, least: u32) -> u64 {
    let free = chunk.resident & !chunk.used;
    let worthwhile = !chunk.huge || (free & chunk.dirty).count_ones() >= least;
    if chunk.used != 0 && worthwhile {
        free
    } else {
        0
    }
}

/// Whether a chunk on small pages should become a huge page: it is seven-eighths full. One that is being
/// mapped is all used, but has nothing resident.
pub fn is_worth_collapsing(chunk: &ChunkState) -> bool {
    !chunk.huge && (chunk.used & chunk.resident).count_ones() >= 56
}

/// Whether a region's huge chunks alternate with the others too often. Each change of advice between
/// neighbours costs a kernel mapping, of which a process may have 65,530.
pub fn alternates_too_often(huge: u128) -> bool {
    bits::runs(huge).count() > 4
}
