//! Large blocks: a run each.

use super::doorbell::Reasons;
use super::page_heap::Grant;
use super::pool::{DENSE, Pool, SPARSE, Usage};
use super::region::{Region, Tag};
use super::units::{Address, CHUNK, MIB, Run, Slices};
use super::{background, density, os, purge};

/// The most that a large block holds. Beyond it, moving pages is cheaper than copying bytes.
pub const MAX_LARGE: usize = 32 * MIB;

/// What the caller means to do with a block that is not small.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Plain,
    /// It must be zero. Such blocks are often tables that stay mostly untouched.
    Zeroed,
    /// It replaces a block that was outgrown.
    Growing,
    /// All of it will be written soon.
    Filled,
}

/// A new block, and whether it is known to be zero.
#[derive(Clone, Copy)]
pub struct Fresh {
    pub start: Address,
    pub zero: bool,
}

pub fn fits(size: usize, align: usize) -> bool {
    size <= MAX_LARGE && align <= CHUNK
}

/// Whether a block that is growing to `size` should leave for a mapping. It is likely to grow on, and the
/// earlier it leaves the less is copied. But memory that is resident already is worth staying for.
pub fn is_outgrown_at(size: usize) -> bool {
    size > MAX_LARGE || size > MAX_LARGE / 8 && DENSE.spare_bytes() < size
}

pub fn allocate(size: usize, align: usize, purpose: Purpose) -> Option<Fresh> {
    let len = Slices::covering(size);
    let Grant { run, dirty, .. } = match purpose {
        Purpose::Filled => DENSE.allocate(len, align, Usage::Filled),
        Purpose::Growing => DENSE.allocate(len, align, Usage::Unknown),
        Purpose::Zeroed => SPARSE.allocate(len, align, Usage::Unknown),
        Purpose::Plain => DENSE.reuse(len, align).or_else(|| {
            if density::expects_filling(size) {
                DENSE.allocate(len, align, Usage::Unknown)
            } else {
                SPARSE
                    .allocate(len, align, Usage::Unknown)
                    .inspect(|grant| density::observe(grant.run.start, len.bytes()))
            }
        }),
    }?;
    // SAFETY: runs lie in regions.
    let region = unsafe { Region::containing(run.start) };
    region.span(run.start).set_large_len(len);
    region.set_tag(run.start, Tag::LARGE);
    Some(Fresh {
        start: run.start,
        zero: !dirty,
    })
}

/// Zeroes a block on small pages that was used before. Writing is quicker where most of its pages are
/// resident. Elsewhere the kernel takes the few that are, and the rest stay untouched.
///
/// # Safety
///
/// The block is the caller's.
pub unsafe fn clear(start: Address, size: usize) {
    let page = os::page_size();
    let (first, end) = (
        (start + (page - 1)).align_down(page),
        (start + size).align_down(page),
    );
    // SAFETY: every range lies in the block, and the one that is discarded is whole pages.
    unsafe {
        let sparse = first < end && !density::is_filled(first, end - first);
        if sparse && os::discard(first, end - first) {
            start.pointer::<u8>().write_bytes(0, first - start);
            end.pointer::<u8>().write_bytes(0, start + size - end);
        } else {
            start.pointer::<u8>().write_bytes(0, size);
        }
    }
}

/// A live large block.
#[derive(Clone, Copy)]
pub struct Large {
    region: &'static Region,
    run: Run,
}

impl Large {
    /// # Safety
    ///
    /// A large block starts there, and is the caller's.
    pub unsafe fn at(start: Address) -> Self {
        // SAFETY: large blocks lie in regions.
        let region = unsafe { Region::containing(start) };
        let len = region.span(start).large_len();
        Self {
            region,
            run: Run { start, len },
        }
    }

    pub fn size(self) -> usize {
        self.run.len.bytes()
    }

    pub fn is_sampled(self) -> bool {
        self.region.tag(self.run.start) == Tag::SAMPLED_LARGE
    }

    pub fn set_sampled(self, sampled: bool) {
        self.region.set_tag(
            self.run.start,
            if sampled {
                Tag::SAMPLED_LARGE
            } else {
                Tag::LARGE
            },
        );
    }

    pub fn free(self) {
        self.region.set_tag(self.run.start, Tag::NONE);
        Pool::of(self.region).with(|heap| heap.free(self.run));
        background::call(Reasons::CHORES);
    }

    /// Changes the block's length where it is. Returns false if what follows it is taken.
    pub fn resize(self, size: usize) -> bool {
        let (pool, len) = (Pool::of(self.region), Slices::covering(size));
        let (end, new_end) = (self.run.end(), self.run.start + len.bytes());
        if new_end > end && !pool.extend(Run::between(end, new_end)) {
            return false;
        }
        self.region.span(self.run.start).set_large_len(len);
        if new_end < end {
            purge::free_tail(pool, Run::between(new_end, end));
            background::call(Reasons::CHORES);
        }
        true
    }
}
