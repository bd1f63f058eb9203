//! The heap's geometry, and the types that count in it.

#![forbid(unsafe_code)]

use crate::heap::os::{Address, HUGE_PAGE, KIB, MIB};

/// What processors' caches hold as one piece.
pub const LINE: usize = 64;
/// A chunk has 64 slices, so that each of its maps is one `u64`.
pub const SLICE: usize = 32 * KIB;
pub const CHUNK: usize = HUGE_PAGE;
/// A region has 128 chunks, so that each of its maps is one `u128`.
pub const REGION: usize = 256 * MIB;
pub const SLICES_PER_CHUNK: usize = CHUNK / SLICE;
pub const CHUNKS_PER_REGION: usize = REGION / CHUNK;

/// No kernel hands out higher addresses unless it is asked to.
pub const ADDRESS_SPACE: usize = 1 << 48;

impl Address {
    #[inline(always)]
    pub fn slice_in_region(self) -> usize {
        self.0 % REGION / SLICE
    }

    pub fn slice_in_chunk(self) -> usize {
        self.0 % CHUNK / SLICE
    }

    pub fn chunk_in_region(self) -> usize {
        self.0 % REGION / CHUNK
    }
}

/// A number of slices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slices(pub usize);

impl Slices {
    pub const fn covering(bytes: usize) -> Self {
        Self(bytes.div_ceil(SLICE))
    }

    pub const fn bytes(self) -> usize {
        self.0 * SLICE
    }
}

/// The clock by which free memory ages: the number of rounds of upkeep so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticks(pub u64);

impl Ticks {
    pub fn since(self, earlier: Self) -> Self {
        Self(self.0.saturating_sub(earlier.0))
    }
}
