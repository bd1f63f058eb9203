//! The heap on systems other than Linux: the system allocator.

use std::alloc::{GlobalAlloc, Layout, System};

use crate::Stats;

pub(crate) mod exports {}

#[inline]
pub(crate) unsafe fn allocate(layout: Layout) -> *mut u8 {
    // SAFETY: the caller keeps `GlobalAlloc`'s contract.
    unsafe { System.alloc(layout) }
}

#[inline]
pub(crate) unsafe fn allocate_zeroed(layout: Layout) -> *mut u8 {
    // SAFETY: the caller keeps `GlobalAlloc`'s contract.
    unsafe { System.alloc_zeroed(layout) }
}

/// Returns a block, and that it is not known to be zero.
#[inline]
pub(crate) unsafe fn allocate_to_fill(layout: Layout) -> (*mut u8, bool) {
    // SAFETY: the caller keeps `GlobalAlloc`'s contract.
    (unsafe { System.alloc(layout) }, false)
}

#[inline]
pub(crate) unsafe fn free(block: *mut u8, layout: Layout) {
    // SAFETY: the caller keeps `GlobalAlloc`'s contract.
    unsafe { System.dealloc(block, layout) }
}

#[inline]
pub(crate) unsafe fn reallocate(block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
    // SAFETY: the caller keeps `GlobalAlloc`'s contract.
    unsafe { System.realloc(block, layout, new_size) }
}

pub(crate) fn release() -> bool {
    false
}

pub(crate) fn census() -> Stats {
    Stats::default()
}

pub(crate) fn check() -> Result<(), crate::corruption::Corruption> {
    Ok(())
}
