//! The sampled blocks that have not been freed, by address.
//!
//! Each segment is a hash table of groups, four times the size of the one before. An address goes in
//! the first segment where its group has room. A search reads that whole group, one cache line, in
//! each segment, so a removal needs no tombstone and nothing is ever moved.
//!
//! The allocator orders the operations on any one address: it is inserted, removed, and only then reused.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::segments::Segments;
use super::shim::{MODEL, atomic::AtomicU64};
use crate::hash::mix;

const VALUE_WORDS: usize = 3;
pub(crate) type Value = [u64; VALUE_WORDS];

/// A group is this many addresses, and then their values.
const SLOTS: usize = if MODEL { 1 } else { 8 };
const GROUP_WORDS: usize = SLOTS * (1 + VALUE_WORDS);
/// From 8 KiB to 43 MiB in all, which holds about a million blocks.
const FIRST_WORDS: usize = GROUP_WORDS * if MODEL { 1 } else { 32 };
const SEGMENTS: usize = if MODEL { 2 } else { 7 };

pub(crate) struct Blocks {
    segments: Segments<SEGMENTS, FIRST_WORDS, 2>,
}

impl Blocks {
    spanlock_base::const_fn! {
        pub(crate) fn new() -> Self {
            let segments = Segments::new();
            Self { segments }
        }
    }

    /// Remembers a block, whose address is not zero. False if there is no room.
    pub(crate) fn insert(&self, address: u64, value: Value) -> bool {
        for segment in (0..SEGMENTS).map_while(|index| self.segments.get_or_map(index)) {
            for (key, words) in slots(segment, address) {
                // Pairs with the store in `remove`, which comes after its reads of the old value.
                if key.load(Relaxed) == 0
                    && key.compare_exchange(0, address, Acquire, Relaxed).is_ok()
                {
                    for (word, part) in words.iter().zip(value) {
                        word.store(part, Relaxed);
                    }
                    return true;
                }
            }
        }
        false
    }

    /// Forgets a block. For an unknown address this only reads.
    #[inline]
    pub(crate) fn remove(&self, address: u64) -> Option<Value> {
        for segment in (0..SEGMENTS).map_while(|index| self.segments.get(index)) {
            for (key, words) in slots(segment, address) {
                if key.load(Relaxed) == address {
                    let value = words.each_ref().map(|word| word.load(Relaxed));
                    key.store(0, Release);
                    return Some(value);
                }
            }
        }
        None
    }
}

/// The slots of the group that `address` belongs to.
#[inline]
fn slots(
    segment: &[AtomicU64],
    address: u64,
) -> impl Iterator<Item = (&AtomicU64, &[AtomicU64; VALUE_WORDS])> {
    let (groups, _) = segment.as_chunks::<GROUP_WORDS>();
    // Addresses come in strides, which one round of mixing would turn into clumps.
    let hash = mix(mix(address) ^ groups.len() as u64);
    let (keys, values) = groups[hash as usize & (groups.len() - 1)].split_at(SLOTS);
    keys.iter().zip(values.as_chunks().0)
}

#[cfg(all(test, not(spanlock_loom)))]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_found_once_and_their_room_is_reused() {
        let blocks = Blocks::new();
        let mapped = || {
            (0..SEGMENTS)
                .filter_map(|index| blocks.segments.get(index))
                .count()
        };
        for stride in [8, 4096, 1 << 21, 48, 1 << 30] {
            let addresses = || (1..=5_000).map(|n| n * stride);
            assert!(addresses().all(|address| blocks.insert(address, [address, 1, stride])));
            for address in addresses() {
                assert_eq!(blocks.remove(address + 1), None);
                assert_eq!(blocks.remove(address), Some([address, 1, stride]));
                assert_eq!(blocks.remove(address), None);
            }
            assert_eq!(mapped(), 4, "stride {stride}");
        }
    }
}
