//! Pools: a page heap behind a lock, and the system calls that fill and empty its chunks.
//!
//! Slices are marked as used while a system call works on them, so that no lock is held meanwhile.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::forks;
use super::page_heap::{Grant, PageHeap};
use crate::heap::layout::{
    CHUNK, Chunk, ChunkMaps, PoolId, Region, Run, SHARDS, SLICE, Shard, bits,
};
use crate::heap::os::locks::{self, InnerLock};
use crate::heap::os::{self, Address, Advice, Fork, MapError};
use crate::heap::policy;

/// What is known of how a run will be used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    /// All of it will be written soon, so pre-zeroing it pays.
    Filled,
    /// It may stay mostly untouched.
    Unknown,
    /// It is being pre-zeroed ahead of demand.
    Spare,
}

/// It starts as zeroes, so that one that is never used takes no memory.
#[repr(align(128))]
pub struct Pool {
    heap: InnerLock<PageHeap>,
    /// Copies of the heap's counts, for decisions that can bear to be a little late.
    held: AtomicUsize,
    spare: AtomicUsize,
    loose: AtomicUsize,
    /// The bytes of all the runs ever freed, which wraps. Written under the lock.
    freed: AtomicUsize,
}

/// The common pair, and then each shard's.
static POOLS: [[Pool; 2]; 1 + SHARDS] = [const { [const { Pool::new() }; _] }; _];

/// Spans of the smaller classes, and big blocks that are likely to be filled.
pub static DENSE: &Pool = &POOLS[0][0];
/// Caches, and big blocks that may stay mostly untouched.
pub static SPARSE: &Pool = &POOLS[0][1];

/// The dense and the sparse pool of a shard, or the common ones.
#[inline]
pub(super) fn pair(shard: Option<Shard>) -> &'static [Pool; 2] {
    (shard.and_then(|shard| POOLS.get(1 + usize::from(shard.0)))).unwrap_or(&POOLS[0])
}

impl Pool {
    const fn new() -> Self {
        Self {
            heap: InnerLock::new(PageHeap::EMPTY),
            held: AtomicUsize::new(0),
            spare: AtomicUsize::new(0),
            loose: AtomicUsize::new(0),
            freed: AtomicUsize::new(0),
        }
    }

    #[inline]
    pub fn of(run: Run) -> &'static Self {
        (POOLS.as_flattened().get(usize::from(run.region.pool.0))).unwrap_or(DENSE)
    }

    #[inline]
    pub(super) fn id(&self) -> PoolId {
        PoolId(((Address::of(self) - Address::of(&POOLS)) / size_of::<Self>()) as u16)
    }

    #[inline]
    pub(super) fn is_common(&self) -> bool {
        self.id().0 < 2
    }

    /// Runs `work` under the pool's lock.
    #[inline]
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut PageHeap) -> T) -> T {
        let mut heap = self.heap.lock(match self.is_common() {
            true => &locks::COMMON_POOL,
            false => &locks::SHARD_POOL,
        });
        let result = work(&mut heap);
        self.held.store(heap.held, Relaxed);
        self.spare.store(heap.spare, Relaxed);
        self.loose.store(heap.loose, Relaxed);
        result
    }

    pub(super) fn pass_lock(&self, fork: &Fork) {
        fork.pass(&self.heap);
    }

    /// The bytes in chunks that are in use or spare.
    pub fn held_bytes(&self) -> usize {
        self.held.load(Relaxed) * CHUNK
    }

    /// The bytes in chunks that are empty and resident.
    pub fn spare_bytes(&self) -> usize {
        self.spare.load(Relaxed) * CHUNK
    }

    /// The bytes in free resident slices of chunks that are in use.
    pub(super) fn loose_bytes(&self) -> usize {
        self.loose.load(Relaxed) * SLICE
    }

    pub(super) fn freed_bytes(&self) -> usize {
        self.freed.load(Relaxed)
    }

    /// Each region, with its maps as they were when it was reached.
    pub(super) fn regions(&self) -> impl Iterator<Item = (&'static Region, ChunkMaps)> {
        let after = |last| self.with(|heap| heap.after(last).map(|next| (next, heap[&next.maps])));
        std::iter::successors(after(None), move |&(region, _)| after(Some(region)))
    }

    /// Adds a region. Returns where it was placed, or `None` when memory has run out.
    ///
    /// A crowd that runs out together adds one each, which spares it the next few times. Only where
    /// address space is scarce is one given up because the pool `has_room` by now.
    pub(super) fn add_region(
        &self,
        has_room: impl FnOnce(&mut PageHeap) -> bool,
    ) -> Option<Address> {
        let region = Region::create(self.id())?;
        let (start, scarce) = (region.start(), os::address_space_is_limited());
        if self.with(|heap| {
            (!(scarce && has_room(heap)))
                .then(|| heap.add_region(region))
                .is_none()
        }) {
            // SAFETY: only this function has seen the region.
            unsafe { Region::destroy(start) };
        }
        Some(start)
    }

    /// # Safety
    ///
    /// The runs came from this pool, and the caller gives them up.
    pub unsafe fn free(&self, runs: impl IntoIterator<Item = Run>) {
        self.with(|heap| {
            for run in runs {
                heap.free(run);
                (self.freed).store(self.freed_bytes().wrapping_add(run.len.bytes()), Relaxed);
            }
        });
    }

    /// Maps those of a grant's fresh chunks that are not mapped, or cancels it.
    pub(super) fn map(&self, grant: Grant) -> Result<Grant, MapError> {
        let region = grant.run().region;
        let unmapped = grant.fresh() & !self.with(|heap| heap[&region.maps].mapped);
        for (start, len) in region.stretches(unmapped) {
            if let Err(error) = os::map_at(start, len) {
                self.with(|heap| {
                    heap.cancel(grant, unmapped & bits::range(0, start.chunk_in_region()));
                    if error == MapError::Occupied {
                        heap.retire_unmapped(region);
                    }
                });
                return Err(error);
            }
        }
        if let Some(last) = region.chunks(unmapped).last() {
            self.map_ahead(last);
        }
        Ok(grant)
    }

    /// Maps and advises some of the chunks after one that was just mapped. Either call keeps every other
    /// thread's `mmap` and many a page fault waiting, and mappings that were touched while apart never merge.
    fn map_ahead(&self, last: &'static Chunk) {
        let most = policy::chunks_ahead(self.held_bytes());
        // The advice changes nothing. It is refused where new mappings are locked, and so resident at once.
        if most == 0
            || os::address_space_is_limited()
            || !os::advise(last.start(), CHUNK, Advice::Cold)
        {
            return;
        }
        let (region, first) = (last.region(), last.start().chunk_in_region() + 1);
        let chunks = self.with(|heap| heap.begin_ahead(region, first, most));
        if let Some((start, len)) = region.stretches(chunks).next() {
            let huge = (os::map_at(start, len).ok())
                .map(|()| os::choose_pages(start, len, self.id().is_dense()));
            self.with(|heap| heap.finish_ahead(region, chunks, huge));
        }
    }

    /// Advises a grant's fresh chunks, which are mapped, and makes them resident if asked to.
    pub(super) fn finish(&self, grant: &mut Grant, wants_huge: bool, populate: bool) {
        let (region, wants_huge) = (grant.run().region, wants_huge && os::huge_pages_allowed());
        let advised = self.with(|heap| heap[&region.maps].advised[usize::from(wants_huge)]);
        let mut huge = wants_huge && grant.fresh() & advised != 0;
        for (start, len) in region.stretches(grant.fresh() & !advised) {
            huge |= os::advise(start, len, Advice::of_pages(wants_huge)) && wants_huge;
        }
        for (start, len) in region.stretches(grant.fresh()).filter(|_| populate) {
            // SAFETY: the grant holds the whole of each fresh chunk, and nothing is stored there.
            unsafe { os::populate(start, len) };
        }
        self.with(|heap| heap.finish(grant, huge, populate));
    }

    /// Releases a chunk if it is empty, mapped and `due`. Returns whether it was.
    pub(super) fn release_chunk(
        &self,
        chunk: &'static Chunk,
        unmap: bool,
        due: impl FnOnce(&PageHeap) -> bool,
    ) -> bool {
        let Some(was_huge) = self.with(|heap| {
            let maps = heap[&chunk.region().maps];
            let due = maps.empty & maps.mapped & chunk.bit() != 0 && due(heap);
            due.then(|| heap.begin_release(chunk, u64::MAX))
        }) else {
            return false;
        };
        // After a fork, a write on either side splits a huge page without our knowing.
        let maybe_split = !was_huge || forks::count() > 0;
        let renew = maybe_split && self.id().is_dense() && os::huge_pages_allowed();
        // SAFETY: the chunk is held and has no blocks, so neither it nor its descriptors are in use.
        let (discarded, unmapped) = unsafe {
            if let Some(page) = chunk.descriptor_page() {
                os::discard(page, os::MIN_PAGE);
            }
            if !unmap && os::discard(chunk.start(), CHUNK) {
                (true, renew && !os::drop_page_table(chunk.start(), was_huge))
            } else {
                // Locked memory cannot be discarded, but it can be unmapped.
                (false, os::unmap(chunk.start(), CHUNK))
            }
        };
        let zero = if discarded || unmapped { u64::MAX } else { 0 };
        self.with(|heap| heap.end_release(chunk, u64::MAX, zero, unmapped));
        true
    }

    /// Releases the free pages among the slices that `pick` gives. Returns their bytes, and whether that
    /// split a huge page.
    pub(super) fn release_slices(
        &self,
        chunk: &'static Chunk,
        pick: impl FnOnce(&mut PageHeap) -> u64,
    ) -> (usize, bool) {
        let per_page = os::page_size().div_ceil(SLICE);
        let Some((slices, huge)) = self.with(|heap| {
            let slices = bits::whole_groups(pick(heap) & !heap[chunk].used, per_page);
            (slices != 0).then(|| (slices, heap.begin_release(chunk, slices)))
        }) else {
            return (0, false);
        };
        if huge {
            // Or khugepaged would fill the holes again.
            os::advise(chunk.start(), CHUNK, Advice::SmallPages);
            // Or the kernel would keep the whole huge page, though it no longer counts as resident.
            let first = chunk.start() + slices.trailing_zeros() as usize * SLICE;
            os::advise(first, os::MIN_PAGE, Advice::Cold);
        }
        let mut zero = 0;
        for (first, count) in bits::runs(slices.into()) {
            // SAFETY: the slices are held, free, and whole pages.
            if unsafe { os::discard(chunk.start() + first * SLICE, count * SLICE) } {
                zero |= bits::range(first, count) as u64;
            }
        }
        self.with(|heap| heap.end_release(chunk, slices, zero, false));
        (slices.count_ones() as usize * SLICE, huge)
    }
}
