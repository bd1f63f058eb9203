//! The sizes of small blocks, the shape of each size's spans, and the names of bins.

#![forbid(unsafe_code)]

use super::units::{LINE, SLICE, Slices};
use crate::heap::os::{KIB, MIN_PAGE};

pub const CLASSES: usize = 60;
pub const MAX_SMALL: usize = 144 * KIB;
/// The last classes, whose sizes are whole pages, and whose blocks may be handed out with a colour.
const COLOURED_CLASSES: usize = 15;
/// The size of the class before those.
pub const MAX_UNCOLOURED: usize = SHAPES[CLASSES - COLOURED_CLASSES - 1].size as usize;
/// The most slices in a span.
const MAX_SPAN: usize = 9;
/// Sizes up to this find their class in the fine table, which stays in the processor's cache.
const MAX_TABLED: usize = KIB;

/// A block size: steps of 8 to 48 B, of 16 to 128 B, then four to each doubling. From 4 KiB to
/// 8 KiB there are eight, because a page with a header is a common request. For the same reason there is
/// one just above each larger power of two.
///
/// There must be no class of 56. A panic allocates its exception as 56 bytes aligned to 8, and LLVM's
/// unwinder, which musl targets use, crashes on x86-64 unless it is aligned to 16.
///
/// A size that is a multiple of a power of two gets a class that is a multiple of it too. Spans start
/// on slices, so rounding a request up to its alignment aligns the block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Class(u8);

#[derive(Clone, Copy)]
struct Shape {
    size: u32,
    /// ⌈2³² / size⌉, which divides exactly for the offsets of blocks.
    reciprocal: u32,
    slices: u8,
}

const SHAPES: [Shape; CLASSES] = {
    let mut shapes = [Shape::of(8); CLASSES];
    let mut index = 1;
    while index < CLASSES {
        let size = shapes[index - 1].size as usize;
        let step = match size {
            ..48 => 8,
            48..128 => 16,
            4096..8192 => 512,
            // Any less above the last three, and their spans would have to be long.
            8192 | 16384 => size / 16,
            32768 | 65536 | 131072 => size / 8,
            _ => (1 << size.ilog2()) / 4,
        };
        shapes[index] = Shape::of((size + 1).next_multiple_of(step));
        assert!(
            index < CLASSES - COLOURED_CLASSES
                || (shapes[index].size as usize).is_multiple_of(MIN_PAGE)
        );
        index += 1;
    }
    assert!(shapes[CLASSES - 1].size as usize == MAX_SMALL);
    shapes
};

/// No class above the fine table's is closer than this to the next.
const COARSE_STEP: usize = 256;
const FINE: [u8; MAX_TABLED / 8] = table(8);
const COARSE: [u8; MAX_SMALL / COARSE_STEP] = table(COARSE_STEP);

/// The class of each multiple of `step`.
const fn table<const ENTRIES: usize>(step: usize) -> [u8; ENTRIES] {
    let (mut table, mut entry, mut index) = ([0; ENTRIES], 0, 0);
    while entry < ENTRIES {
        while (SHAPES[index].size as usize) < (entry + 1) * step {
            index += 1;
        }
        table[entry] = index as u8;
        entry += 1;
    }
    table
}

impl Shape {
    /// Picks the shortest span that wastes at most a fortieth.
    const fn of(size: usize) -> Self {
        let mut slices = 1;
        while slices * SLICE % size > slices * SLICE / 40 {
            slices += 1;
        }
        assert!(slices <= MAX_SPAN);
        Self {
            size: size as u32,
            reciprocal: (1u64 << 32).div_ceil(size as u64) as u32,
            slices: slices as u8,
        }
    }
}

impl Class {
    /// The class for a size above zero and an alignment, if the block is small.
    #[inline(always)]
    pub fn of(size: usize, align: usize) -> Option<Self> {
        Self::tabled(size, align).or_else(|| {
            let last = last_byte(size, align);
            (last < MAX_SMALL && align <= SLICE).then(|| Self(COARSE[last / COARSE_STEP]))
        })
    }

    /// The part of [`Class::of`] that is worth inlining. A size of zero gives `None`.
    #[inline(always)]
    pub fn tabled(size: usize, align: usize) -> Option<Self> {
        let last = last_byte(size, align);
        (last < MAX_TABLED).then(|| Self(FINE[last / 8]))
    }

    #[inline(always)]
    pub const fn from_index(index: usize) -> Option<Self> {
        if index < CLASSES {
            Some(Self(index as u8))
        } else {
            None
        }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..CLASSES as u8).map(Self)
    }

    /// Below [`CLASSES`], as the tests check for each size. The fast paths rely on it.
    #[inline(always)]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    #[inline(always)]
    pub const fn size(self) -> usize {
        SHAPES[self.index()].size as usize
    }

    #[inline(always)]
    pub const fn is_coloured(self) -> bool {
        self.index() >= CLASSES - COLOURED_CLASSES
    }

    /// The least class that holds this one's blocks, aligned as they are, in cache lines of their own.
    pub fn in_whole_lines(self) -> Self {
        Self::of(self.size(), LINE).unwrap_or(self)
    }

    /// Every so many blocks, from a span's start, one begins on a cache line. It is a power of two.
    #[inline(always)]
    pub fn line_period(self) -> usize {
        (LINE >> self.size().trailing_zeros()).max(1)
    }

    #[inline(always)]
    pub fn span_len(self) -> Slices {
        Slices(SHAPES[self.index()].slices.into())
    }

    /// The number of the block at an offset in its span.
    #[inline(always)]
    pub fn block_at(self, offset: usize) -> usize {
        offset.wrapping_mul(SHAPES[self.index()].reciprocal as usize) >> 32
    }

    pub fn blocks_per_span(self) -> usize {
        self.block_at(self.span_len().bytes())
    }
}

/// One less than the size rounded up to the alignment.
#[inline(always)]
fn last_byte(size: usize, align: usize) -> usize {
    size.wrapping_sub(1) | (align - 1)
}

/// More shards mean less waiting for bins, and more partly used spans.
pub const SHARDS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard(pub u8);

impl Shard {
    /// Serves the first thread, and any that has no cache.
    pub const FIRST: Self = Self(0);
    /// Holds the sampled blocks, and belongs to no thread.
    pub const SAMPLED: Self = Self(SHARDS as u8);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct BinId {
    pub shard: Shard,
    pub class: Class,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_small_request_gets_the_least_class_that_fits_and_aligns_it() {
        for align in (0..=SLICE.ilog2()).map(|shift| 1 << shift) {
            for size in 1..=MAX_SMALL / align * align {
                let class = Class::of(size, align).unwrap();
                assert!(usize::from(class.0) < CLASSES);
                assert!(class.size() >= size && class.size().is_multiple_of(align));
                assert!(class.0 == 0 || Class(class.0 - 1).size() < size.next_multiple_of(align));
            }
        }
        assert_eq!(Class::of(MAX_SMALL + 1, 1), None);
        assert_eq!(Class::of(MAX_SMALL, SLICE), None);
        assert_eq!(Class::of(1, 2 * SLICE), None);
        assert_eq!(Class::of(0, 1), None);
    }

    #[test]
    fn offsets_divide_exactly() {
        for class in Class::all() {
            let blocks = class.span_len().bytes() / class.size();
            assert_eq!(class.blocks_per_span(), blocks);
            assert!((0..blocks).all(|block| class.block_at(block * class.size()) == block));
        }
    }
}
