//! Runs of atomic words that are mapped on first use and never move.

use std::ptr::{self, NonNull};
use std::slice;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::shim::atomic::{AtomicPtr, AtomicU64};
use crate::os::words::{map_words, unmap_words};

/// Up to `COUNT` segments. The first has `FIRST` words, and each is `2^GROWTH` times the one before.
pub(super) struct Segments<const COUNT: usize, const FIRST: usize, const GROWTH: usize> {
    starts: [AtomicPtr<AtomicU64>; COUNT],
}

impl<const COUNT: usize, const FIRST: usize, const GROWTH: usize> Segments<COUNT, FIRST, GROWTH> {
    spanlock_base::const_fn! {
        pub(super) fn new() -> Self {
            let starts = spanlock_base::array_of![AtomicPtr::new(ptr::null_mut()); COUNT];
            Self { starts }
        }
    }

    const fn words(index: usize) -> usize {
        FIRST << (index * GROWTH)
    }

    /// The segment, if it has been mapped.
    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<&[AtomicU64]> {
        // Pairs with the exchange in `map`.
        let start = NonNull::new(self.starts.get(index)?.load(Acquire))?;
        // SAFETY: a published segment has this many words, and stays mapped until `self` is dropped.
        Some(unsafe { slice::from_raw_parts(start.as_ptr(), Self::words(index)) })
    }

    /// The segment, unless it is past the last or the system has no memory for it.
    #[inline]
    pub(super) fn get_or_map(&self, index: usize) -> Option<&[AtomicU64]> {
        self.get(index).or_else(|| self.map(index))
    }

    #[cold]
    fn map(&self, index: usize) -> Option<&[AtomicU64]> {
        let start = self.starts.get(index)?;
        let ours = map_words(Self::words(index))?;
        // A loser's Acquire pairs with the winner's Release, here.
        let exchanged = start.compare_exchange(ptr::null_mut(), ours.as_ptr(), AcqRel, Acquire);
        if exchanged.is_err() {
            // SAFETY: it was just mapped with this length, and nobody else has seen it.
            unsafe { unmap_words(ours, Self::words(index)) };
        }
        self.get(index)
    }
}

impl<const COUNT: usize, const FIRST: usize, const GROWTH: usize> Drop
    for Segments<COUNT, FIRST, GROWTH>
{
    fn drop(&mut self) {
        for (index, start) in self.starts.iter().enumerate() {
            if let Some(start) = NonNull::new(start.load(Relaxed)) {
                // SAFETY: `map` mapped it with this length, and every borrow of it has ended.
                unsafe { unmap_words(start, Self::words(index)) };
            }
        }
    }
}
