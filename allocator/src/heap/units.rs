//! The heap's geometry, and the types that count in it.

use std::ops::{Add, Sub};
use std::ptr;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// A chunk has 64 slices, so that each of its maps is one `u64`.
pub const SLICE: usize = 32 * KIB;
pub const CHUNK: usize = 2 * MIB;
/// A region has 128 chunks, so that each of its maps is one `u128`.
pub const REGION: usize = 256 * MIB;
pub const SLICES_PER_CHUNK: usize = CHUNK / SLICE;
pub const CHUNKS_PER_REGION: usize = REGION / CHUNK;

/// No kernel hands out higher addresses unless it is asked to.
pub const ADDRESS_SPACE: usize = 1 << 48;

/// A place in memory that the allocator mapped.
///
/// A pointer that comes back from the caller may be good for its block alone. So each mapping is exposed
/// when it is made, the allocator computes with addresses, and pointers are rebuilt only here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Address(pub usize);

impl Address {
    #[inline(always)]
    pub fn of<T>(pointer: *const T) -> Self {
        Self(pointer.addr())
    }

    #[inline(always)]
    pub fn pointer<T>(self) -> *mut T {
        ptr::with_exposed_provenance_mut(self.0)
    }

    #[inline(always)]
    pub fn align_down(self, align: usize) -> Self {
        Self(self.0 & !(align - 1))
    }

    #[inline(always)]
    pub fn is_aligned(self, align: usize) -> bool {
        self.0 & (align - 1) == 0
    }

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

impl Add<usize> for Address {
    type Output = Self;

    #[inline(always)]
    fn add(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl Sub for Address {
    type Output = usize;

    #[inline(always)]
    fn sub(self, earlier: Self) -> usize {
        self.0.wrapping_sub(earlier.0)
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

/// Consecutive slices of one region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub start: Address,
    pub len: Slices,
}

impl Run {
    pub fn between(start: Address, end: Address) -> Self {
        let len = Slices((end - start) / SLICE);
        Self { start, len }
    }

    pub fn end(self) -> Address {
        self.start + self.len.bytes()
    }

    /// Each chunk that the run touches, with the run's slices in it.
    pub fn pieces(self) -> impl Iterator<Item = (Address, u64)> {
        let mut next = self.start;
        std::iter::from_fn(move || {
            let chunk = next.align_down(CHUNK);
            let piece = Self::between(next, self.end().min(chunk + CHUNK));
            next = piece.end();
            let mask = super::bits::range(piece.start.slice_in_chunk(), piece.len.0) as u64;
            (mask != 0).then_some((chunk, mask))
        })
    }
}

/// The clock by which free memory ages: the number of rounds of chores so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticks(pub u64);

impl Ticks {
    pub fn since(self, earlier: Self) -> Self {
        Self(self.0.saturating_sub(earlier.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_cut_at_chunk_boundaries() {
        let run = Run::between(Address(CHUNK - SLICE), Address(2 * CHUNK + 2 * SLICE));
        let pieces: Vec<_> = run.pieces().map(|(chunk, mask)| (chunk.0, mask)).collect();
        assert_eq!(pieces, [(0, 1 << 63), (CHUNK, u64::MAX), (2 * CHUNK, 0b11)]);
        assert_eq!(Run::between(run.start, run.start).pieces().count(), 0);
    }
}
