//! Where in its first page a big block is handed out.
//!
//! Big blocks start on pages, so the same element of each would compete for one set of the processor's
//! cache, and arrays that are walked in step would evict each other at every access. Each is therefore
//! moved along by its *colour*: some cache lines, less than a page, out of what its size was rounded up by.

use super::size::ON_SMALL_PAGES;
use crate::heap::layout::{LINE, MAX_UNCOLOURED};
use crate::heap::os::{Address, MIN_PAGE};

/// What to ask of a span or a pool, so that there is room for colours. That costs a round size a whole step,
/// which is not spent on bytes: those are mostly buffers for input and output.
#[inline(always)]
pub fn padded(size: usize, align: usize) -> usize {
    if size <= MAX_UNCOLOURED || !(2..MIN_PAGE).contains(&align) {
        return size;
    }
    size.saturating_add((size / 32).min(MIN_PAGE - LINE))
}

/// Whether a block does without that room, given whether one of its own class is `at_hand` and how many are
/// `out`. A set of the cache has ways enough for a few, and the longer spans of the next class would be much
/// of a heap that has just begun.
#[inline]
pub fn is_spared_padding(held: usize, at_hand: bool, out: impl FnOnce() -> usize) -> bool {
    held <= ON_SMALL_PAGES && (at_hand || out() < 4)
}

/// The colour of the block at `start`, which has `slack` bytes to spare. It is a hash, so that no
/// distance between blocks repeats it.
#[inline]
pub fn colour(start: Address, slack: usize, align: usize) -> usize {
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = ((start.0 / MIN_PAGE) as u64).wrapping_mul(GOLDEN);
    let fraction = (mixed ^ mixed >> 32).wrapping_mul(GOLDEN) >> 32;
    let colours = slack.min(MIN_PAGE - 1) / LINE + 1;
    (((fraction as usize * colours) >> 32) * LINE) & !(align - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_colour_fits_the_slack_and_the_page_and_keeps_the_alignment() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let (slack, align) = (rng.usize(..10_000), 1 << rng.usize(..22));
            let colour = colour(Address(rng.usize(..1 << 36) * MIN_PAGE), slack, align);
            assert!(colour <= slack && colour < MIN_PAGE && colour.is_multiple_of(align.max(LINE)));
        }
    }

    #[test]
    fn blocks_at_any_distance_spread_over_the_colours() {
        for pages in 5..1000 {
            let start = |block: usize| Address((0x7f00 << 32) + block * pages * MIN_PAGE);
            let bit = |block| 1u64 << (colour(start(block), MIN_PAGE, 8) / LINE);
            let used = (0..64).map(bit).fold(0, |all, bit| all | bit);
            assert!(used.count_ones() >= 28, "{pages} pages apart");
        }
    }

    #[test]
    fn only_big_blocks_of_words_are_padded() {
        let requests = [
            (16_384, 8),
            (65_536, 1),
            (65_536, 4096),
            (65_536, 8),
            (1 << 20, 16),
        ];
        let added = requests.map(|(size, align)| padded(size, align) - size);
        assert_eq!(added, [0, 0, 0, 2048, 4032]);
        assert_eq!(padded(usize::MAX, 16), usize::MAX);
    }
}
