//! How much an arena asks of the heap.

#![forbid(unsafe_code)]

use std::alloc::Layout;

use super::chain::FOOTER;

/// Small, because a program may keep an arena for each of many thousand connections.
const FIRST_SEGMENT: usize = 512;
/// Segments quadruple up to this and then double. Early on, a trip to the heap costs more than the waste.
const QUICK_GROWTH: usize = 8 << 10;
/// One chunk. A bigger segment would be no faster, and harder for the heap to place.
const LAST_SEGMENT: usize = 2 << 20;
/// The most that an object can leave unused at the end of a segment that it does not fit in.
const LARGEST_SHARED: usize = LAST_SEGMENT / 4;
/// The step between the sizes of the heap's large blocks.
const SLICE: usize = 32 << 10;
/// Enough for every primitive type, so that a segment's first object needs no padding.
pub const SEGMENT_ALIGN: usize = 16;

/// Whether an object that does not fit in the room gets a block of its own.
#[inline]
pub fn is_solo(object: Layout) -> bool {
    object.size() > LARGEST_SHARED || (object.align() > LARGEST_SHARED && object.size() > 0)
}

/// The capacity of the segment that follows one of capacity `previous`, and starts with an object of
/// `size` bytes that is not a solo. With its footer it is a power of two, which the heap does not round.
pub fn next_capacity(previous: Option<usize>, size: usize) -> usize {
    let before = previous.map_or(0, |previous| previous.min(LAST_SEGMENT) + FOOTER);
    let grown = (4 * before).min(QUICK_GROWTH).max(2 * before);
    let least = grown.max(size + FOOTER);
    least.clamp(FIRST_SEGMENT, LAST_SEGMENT).next_power_of_two() - FOOTER
}

/// A capacity of at least `wanted` that includes what the heap would round the block up by.
pub fn rounded_capacity(wanted: usize) -> Option<usize> {
    let size = wanted.checked_add(FOOTER)?;
    let step = ((1 << size.ilog2()) / 4).clamp(SEGMENT_ALIGN, SLICE);
    Some(size.checked_next_multiple_of(step)? - FOOTER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_grow_from_512_bytes_to_a_chunk() {
        let next = |&previous: &usize| Some(next_capacity(Some(previous), 1));
        let capacities = std::iter::successors(Some(next_capacity(None, 1)), next);
        let expected = [9, 11]
            .into_iter()
            .chain(13..=21)
            .chain([21])
            .map(|shift| (1 << shift) - FOOTER);
        assert!(capacities.take(12).eq(expected));
    }

    #[test]
    fn a_segment_holds_the_object_that_opens_it() {
        for previous in [None, Some(1), Some(5000), Some(isize::MAX as usize)] {
            for size in 1..=LARGEST_SHARED {
                let capacity = next_capacity(previous, size);
                assert!(size <= capacity && capacity < LAST_SEGMENT);
            }
        }
    }

    #[test]
    fn rounding_adds_at_most_a_quarter() {
        for wanted in (1..100_000).chain([LAST_SEGMENT, 1 << 30]) {
            let added = rounded_capacity(wanted).unwrap() - wanted;
            assert!(added < SLICE && added <= wanted / 4 + SEGMENT_ALIGN);
        }
        assert_eq!(rounded_capacity(usize::MAX), None);
        assert_eq!(rounded_capacity(usize::MAX - FOOTER), None);
    }
}
