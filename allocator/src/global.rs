//! The allocator as Rust sees it.

use std::alloc::{GlobalAlloc, Layout};

use crate::corruption::Corruption;
use crate::heap::{self, HEAP};
use crate::stats::Stats;

/// A global allocator that keeps the heap on pre-zeroed huge pages and gives idle memory back.
///
/// Every value of this type is a handle on the same process-wide heap. On systems other than Linux on
/// x86-64 and aarch64 it forwards to [`std::alloc::System`].
///
/// ```
/// # extern crate spanlock_allocator as spanlock;
/// #[global_allocator]
/// static ALLOC: spanlock::Allocator = spanlock::Allocator::new();
/// # fn main() { assert_eq!(vec![7u8; 100][99], 7); }
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Allocator;

impl Allocator {
    /// Returns a handle on the heap. Nothing is set up until the first allocation.
    #[must_use]
    pub const fn new() -> Self {
        Self
    }
}

// What is inlined is compiled at the caller's level of optimization. In a debug build it stays here, where
// an override for this package reaches it.
//
// SAFETY: every call goes to one `GlobalAlloc`.
unsafe impl GlobalAlloc for Allocator {
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller promises a size above zero.
        unsafe { HEAP.alloc(layout) }
    }

    #[cfg_attr(not(debug_assertions), inline)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller promises a size above zero.
        unsafe { HEAP.alloc_zeroed(layout) }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller promises a live block of ours with this layout.
        unsafe { HEAP.dealloc(block, layout) }
    }

    #[cfg_attr(not(debug_assertions), inline)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller promises a live block of ours with this layout, and a valid new size.
        unsafe { HEAP.realloc(block, layout, new_size) }
    }
}

/// Returns free memory to the system now, and not after the release delay.
///
/// This empties every thread's cache and breaks up huge pages that are partly free, so the allocations
/// that follow are slower. Call it when a phase of work ends, not in a loop.
pub fn release() {
    heap::release_all();
}

/// Finds out where resident memory is.
///
/// Allocation keeps no counters for this: the call walks the heap and asks the kernel about each chunk,
/// so its time grows with the heap. Other threads carry on meanwhile, and their work may be counted in
/// part. Where the allocator forwards to the system's, only `profiler` is filled in.
#[must_use]
pub fn stats() -> Stats {
    Stats {
        profiler: spanlock_profiler::resident_bytes(),
        ..heap::stats()
    }
}

/// Checks the heap's invariants, for tests. Other threads may allocate meanwhile.
pub fn check_heap() -> Result<(), Corruption> {
    heap::check()
}

/// Takes up a change of the memory limit now.
pub fn read_limit() {
    heap::read_limit();
}
