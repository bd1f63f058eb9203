//! The heap on systems other than Linux: the system allocator.

use std::alloc::{GlobalAlloc, Layout, System};

use crate::corruption::Corruption;
use crate::stats::Stats;

pub(crate) const HEAP: System = System;

/// Returns a block, and that it is not known to be zero.
#[inline]
pub(crate) unsafe fn allocate_to_fill(layout: Layout) -> (*mut u8, bool) {
    // SAFETY: the caller keeps `GlobalAlloc`'s contract.
    (unsafe { System.alloc(layout) }, false)
}

pub(crate) fn release_all() {}

pub(crate) fn read_limit() {}

pub(crate) fn stats() -> Stats {
    Stats::default()
}

pub(crate) fn check() -> Result<(), Corruption> {
    Ok(())
}
