//! Pools: runs for the asking, with the mapping, advice and pre-zeroing that stand behind them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::doorbell::Reasons;
use super::locks::{self, ForkLock, InnerLock};
use super::os::{self, MapError};
use super::page_heap::{Grant, PageHeap};
use super::region::Region;
use super::units::{Address, CHUNK, MIB, REGION, Run, SLICE, SLICES_PER_CHUNK, Slices};
use super::{background, bits, purge};

/// The dense pool stays on small pages until this much of it is resident, so that a small program stays
/// small and never waits for the kernel to find a huge page.
static SMALL_HEAP: AtomicUsize = AtomicUsize::new(2 * CHUNK - CHUNK / 8);
/// A pool that holds this much more is not small, however little of it has been touched.
const UNTOUCHED_MARGIN: usize = 13 * MIB;
/// Below this, what the classes keep for later is a large part of the heap.
const TIDY_BELOW: usize = 8 * MIB;

fn small_heap() -> usize {
    SMALL_HEAP.load(Relaxed)
}

pub fn set_small_heap(bytes: usize) {
    SMALL_HEAP.store(bytes.min(REGION / 2), Relaxed);
}
/// About the time that a huge page takes to clear. After that many naps a thread stops waiting for
/// another's chunk.
const NAP: Duration = Duration::from_micros(50);
const MAX_NAPS: usize = 2000;
/// New regions to try before concluding that the address space has no room for one.
const REGION_ATTEMPTS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum PoolId {
    Dense = 0,
    Sparse,
}

/// What is known of how a run will be used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    /// All of it will be written soon, so pre-zeroing it pays.
    Filled,
    /// It may stay mostly untouched.
    Unknown,
}

pub struct Pool {
    id: PoolId,
    heap: InnerLock<PageHeap>,
    /// Copies of the heap's counts, for decisions that can bear to be a little late.
    held: AtomicUsize,
    spare: AtomicUsize,
}

/// Spans, and large blocks that are likely to be filled.
pub static DENSE: Pool = Pool::new(PoolId::Dense);
/// Caches, and large blocks that may stay mostly untouched.
pub static SPARSE: Pool = Pool::new(PoolId::Sparse);
/// In the order in which they give up spare chunks: the dense pool's may have just been pre-zeroed.
pub static POOLS: [&Pool; 2] = [&SPARSE, &DENSE];

impl Pool {
    const fn new(id: PoolId) -> Self {
        Self {
            id,
            heap: InnerLock::new(PageHeap::EMPTY),
            held: AtomicUsize::new(0),
            spare: AtomicUsize::new(0),
        }
    }

    pub fn of(region: &Region) -> &'static Self {
        match region.pool.get() {
            PoolId::Dense => &DENSE,
            PoolId::Sparse => &SPARSE,
        }
    }

    /// Runs `work` under the pool's lock.
    #[inline]
    pub fn with<T>(&self, work: impl FnOnce(&mut PageHeap) -> T) -> T {
        let mut heap = self.heap.lock(&locks::PAGE_HEAP);
        let result = work(&mut heap);
        self.held.store(heap.held, Relaxed);
        self.spare.store(heap.spare, Relaxed);
        result
    }

    pub fn fork_lock(&self) -> &dyn ForkLock {
        &self.heap
    }

    /// The bytes in chunks that are in use or spare.
    pub fn held_bytes(&self) -> usize {
        self.held.load(Relaxed) * CHUNK
    }

    /// Whether the pool is surely too small for huge pages.
    pub fn is_small(&self) -> bool {
        self.held_bytes() <= small_heap() + MIB
    }

    /// The bytes in chunks that are empty and resident.
    pub fn spare_bytes(&self) -> usize {
        self.spare.load(Relaxed) * CHUNK
    }

    pub fn regions(&self) -> impl Iterator<Item = &'static Region> {
        let after = |region| self.with(|heap| heap.region_after(region));
        std::iter::successors(after(None), move |&region| after(Some(region)))
    }

    /// Whether the pool is small, and a new span would go where no block has been before.
    pub fn is_small_and_would_grow(&self, len: Slices) -> bool {
        self.held_bytes() < TIDY_BELOW
            && self.with(|heap| {
                heap.find_held(len, SLICE)
                    .is_none_or(|start| !heap.is_dirty(Run { start, len }))
            })
    }

    /// Allocates a run from chunks that the pool holds already.
    pub fn reuse(&self, len: Slices, align: usize) -> Option<Grant> {
        self.with(|heap| {
            heap.find_held(len, align)
                .map(|start| heap.reserve(Run { start, len }))
        })
    }

    /// Allocates a run, aligned to at most a chunk. Call with no lock held.
    pub fn allocate(&self, len: Slices, align: usize, usage: Usage) -> Option<Grant> {
        let find = |heap: &PageHeap| {
            let start = heap
                .find_held(len, align)
                .or_else(|| heap.find_empty(len, align))?;
            Some(Run { start, len })
        };
        self.place(find, usage)
            .inspect(|&grant| self.note_growth(grant, usage))
    }

    /// Allocates a run for one or more spans of `len`: as many as lie free in the best place for one,
    /// up to `most`. Call with no lock held.
    pub fn allocate_spans(&self, len: Slices, most: Slices) -> Option<Run> {
        let find = |heap: &PageHeap| {
            let start = heap
                .find_partial(len, SLICE)
                .or_else(|| heap.find_spare(len, CHUNK))
                .or_else(|| heap.find_empty(len, CHUNK))?;
            let room = heap.free_from(start).min(most);
            let len = Slices(room.0 - room.0.checked_rem(len.0)?);
            Some(Run { start, len })
        };
        let grant = self.place(find, Usage::Filled)?;
        self.note_growth(grant, Usage::Filled);
        Some(grant.run)
    }

    /// Allocates the run that follows a block, if it is free. Call with no lock held.
    pub fn extend(&self, run: Run) -> bool {
        let grant = self.with(|heap| heap.can_extend_over(run).then(|| heap.reserve(run)));
        let extended = grant.filter(|&grant| self.back(grant, Usage::Unknown).is_ok());
        extended
            .inspect(|&grant| self.note_growth(grant, Usage::Unknown))
            .is_some()
    }

    /// Makes one more chunk spare and zero. Returns false if memory has run out.
    pub fn prezero_chunk(&self) -> bool {
        let len = Slices(SLICES_PER_CHUNK);
        let find = |heap: &PageHeap| heap.find_fresh().map(|start| Run { start, len });
        let Some(Grant { run, .. }) = self.place(find, Usage::Filled) else {
            return false;
        };
        // SAFETY: runs lie in regions.
        let chunk = unsafe { Region::containing(run.start) }.chunk(run.start.chunk_in_region());
        if let Some((start, len)) = chunk.descriptor_page() {
            os::advise(start, len, os::Advice::Populate);
        }
        self.with(|heap| heap.let_go(chunk, u64::MAX));
        true
    }

    fn place(&self, find: impl Fn(&PageHeap) -> Option<Run>, usage: Usage) -> Option<Grant> {
        for _ in 0..2 * REGION_ATTEMPTS {
            let Some(grant) = self.reserve(&find) else {
                let region = Region::create(self.id)?;
                self.with(|heap| heap.add_region(region));
                continue;
            };
            match self.back(grant, usage) {
                Ok(()) => return Some(grant),
                Err(MapError::Occupied) => {}
                Err(MapError::NoMemory) => break,
            }
        }
        None
    }

    fn reserve(&self, find: impl Fn(&PageHeap) -> Option<Run>) -> Option<Grant> {
        let mut naps = 0;
        loop {
            let grant = self.with(|heap| {
                let run = find(heap)?;
                Some((naps == MAX_NAPS || !heap.should_wait(run)).then(|| heap.reserve(run)))
            })?;
            if grant.is_some() {
                return grant;
            }
            os::nap(NAP);
            naps += 1;
        }
    }

    /// In the child of a fork, where nobody will finish what other threads had begun.
    pub fn forget_unfinished(&self) {
        self.with(|heap| heap.unfinished = 0);
    }

    /// Puts memory behind a grant's fresh chunks, or cancels it.
    fn back(&self, grant: Grant, usage: Usage) -> Result<(), MapError> {
        if grant.fresh == 0 {
            return Ok(());
        }
        purge::make_room(grant.fresh.count_ones() as usize * CHUNK);
        // SAFETY: runs lie in regions.
        let region = unsafe { Region::containing(grant.run.start) };
        let extent = |(first, count): (usize, usize)| -> (Address, usize) {
            (region.start() + first * CHUNK, count * CHUNK)
        };
        let unmapped = grant.fresh & !self.with(|_| region.mapped.get());
        for (first, count) in bits::runs(unmapped) {
            let (start, len) = extent((first, count));
            if let Err(error) = os::map_at(start, len) {
                self.with(|heap| {
                    heap.cancel(grant, unmapped & bits::range(0, first));
                    if error == MapError::Occupied {
                        heap.retire_unmapped(region);
                    }
                });
                return Err(error);
            }
        }
        let past_small = self.id == PoolId::Dense && self.outgrows_small_pages(grant.run);
        let populate = past_small && usage == Usage::Filled;
        let mut huge = false;
        for (start, len) in bits::runs(grant.fresh).map(extent) {
            huge |= os::choose_pages(start, len, past_small);
            if populate {
                // SAFETY: the grant holds the whole of each fresh chunk, and nothing is stored there.
                unsafe { os::populate(start, len) };
            }
        }
        self.with(|heap| heap.finish(grant, huge, populate));
        Ok(())
    }

    fn outgrows_small_pages(&self, new: Run) -> bool {
        let resident_in = |region: &'static Region| {
            let mapped = bits::runs(self.with(|_| region.mapped.get()));
            mapped.map(|(first, count)| {
                os::resident_bytes(region.start() + first * CHUNK, count * CHUNK)
            })
        };
        self.held_bytes() > small_heap() + UNTOUCHED_MARGIN
            || !self.is_small()
                && self.regions().take(1).flat_map(resident_in).sum::<usize>() + new.len.bytes()
                    > small_heap()
    }

    fn note_growth(&self, grant: Grant, usage: Usage) {
        if grant.opened_chunk {
            background::call(match usage {
                Usage::Filled if self.spare_bytes() <= CHUNK => Reasons::ALL,
                Usage::Filled => Reasons::CHORES.and(Reasons::GROWTH),
                Usage::Unknown => Reasons::CHORES,
            });
        }
    }
}
