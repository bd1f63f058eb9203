//! Gets runs from a pool, and grows the pool for them. Call all of this with no lock held.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use spanlock_base::futex;

use super::budget::{self, ON_SMALL_PAGES};
use super::doorbell::Reasons;
use super::page_heap::{Grant, PageHeap};
use super::pool::{Pool, Usage};
use super::room;
use super::store::DOORBELL;
use crate::heap::layout::{Among, CHUNK, Run, SLICE, SLICES_PER_CHUNK, Slices};
use crate::heap::os::{self, Guess, MapError, Residency};
use crate::heap::policy;

fn is_real_time() -> bool {
    os::ThreadId::current().priority() == os::Priority::RealTime
}

impl Pool {
    /// Allocates a run from memory that was freed and not released.
    #[inline]
    pub fn reuse(&self, len: Slices, align: usize) -> Option<Grant> {
        self.with(|heap| {
            let run = heap.find_held(len, align, align)?;
            (heap.is_dirty(run) && heap.is_at_hand(run)).then(|| heap.reserve(run))
        })
    }

    /// Allocates a run, aligned to at most a chunk.
    pub fn allocate(&self, len: Slices, align: usize, usage: Usage) -> Option<Grant> {
        self.place(usage, |heap| {
            (heap.find_held(len, align, align)).or_else(|| heap.find_among(len, align, Among::All))
        })
    }

    /// As [`allocate_spans`](Self::allocate_spans), if the first span takes no new memory. Only spans that
    /// will be filled get the rest of a huge page.
    #[inline]
    pub fn reuse_spans(&self, len: Slices, most: Slices, usage: Usage) -> Option<Grant> {
        let grant = self.with(|heap| {
            let first = heap.find_held(len, SLICE, CHUNK)?;
            let is_free =
                heap.is_at_hand(first) && (usage == Usage::Filled || heap.is_dirty(first));
            is_free.then(|| heap.reserve(heap.repeat(first, most)))
        });
        self.back(grant?, usage).ok()
    }

    /// Allocates a run for one or more spans of `len`: as many as lie free in the best place for one,
    /// up to `most`.
    pub fn allocate_spans(&self, len: Slices, most: Slices, usage: Usage) -> Option<Grant> {
        self.place(usage, |heap| {
            let first = (heap.find_held(len, SLICE, CHUNK))
                .or_else(|| heap.find_among(len, CHUNK, Among::All))?;
            Some(heap.repeat(first, most))
        })
    }

    /// Allocates the run that follows a block, if it is free.
    pub fn extend(&self, run: Run) -> bool {
        let grant = self.with(|heap| heap.can_extend_over(run).then(|| heap.reserve(run)));
        grant.is_some_and(|grant| self.back(grant, Usage::Unknown).is_ok())
    }

    /// Makes one more chunk spare and zero, if the pool is short of them. Returns whether it did.
    pub fn prezero_chunk(&self) -> bool {
        let target = budget::prezeroed_target();
        let len = Slices(SLICES_PER_CHUNK);
        let find = |heap: &mut PageHeap| heap.find_among(len, CHUNK, Among::Fresh);
        let grant = (self.spare_bytes() < target).then(|| self.place(Usage::Spare, find));
        let Some((chunk, slices)) = grant.and_then(|grant| grant?.run().chunks().next()) else {
            return false;
        };
        if let Some(page) = chunk.descriptor_page() {
            os::advise(page, os::MIN_PAGE, os::Advice::Populate);
        }
        self.with(|heap| heap.let_go(chunk, slices));
        true
    }

    /// Other threads may use up any number of new regions first, and older ones may have been intruded
    /// on. Either is progress. Only regions that are useless from the start count towards giving up.
    fn place(&self, usage: Usage, find: impl Fn(&mut PageHeap) -> Option<Run>) -> Option<Grant> {
        let (mut newest, mut useless) = (None, 0);
        while useless < policy::USELESS_REGIONS {
            let Some(grant) = self.reserve(usage, &find) else {
                newest = Some(self.add_region(|heap| find(heap).is_some())?);
                continue;
            };
            let region = grant.run().region.start();
            match self.back(grant, usage) {
                Err(MapError::Occupied) => useless += usize::from(newest == Some(region)),
                result => return result.ok(),
            }
        }
        None
    }

    /// Nobody waits for the background thread, and a real-time thread waits for nobody.
    fn reserve(&self, usage: Usage, find: impl Fn(&mut PageHeap) -> Option<Run>) -> Option<Grant> {
        let mut waited = 0;
        loop {
            let grant = self.with(|heap| {
                let run = find(heap)?;
                let mut grant = (!heap.should_wait(run, waited)).then(|| heap.reserve(run));
                if let (Some(grant), Usage::Spare) = (&mut grant, usage) {
                    heap.stop_awaiting(grant);
                }
                Some(grant)
            })?;
            if grant.is_some() {
                return grant;
            } else if waited == 0 && is_real_time() {
                waited = usize::MAX;
            } else {
                futex::wait(&AtomicU32::new(0), 0, Some(policy::CHUNK_WAIT));
                waited += 1;
            }
        }
    }

    /// Puts memory behind a grant's fresh chunks, or cancels it.
    fn back(&self, mut grant: Grant, usage: Usage) -> Result<Grant, MapError> {
        if grant.fresh() != 0 {
            grant = self.map(grant)?;
            // The crowd is not counted now: that `mmap` has waited in the kernel for the others to finish.
            // Only a pool that is on huge pages has chunks made ready for it.
            let huge = usage == Usage::Spare
                || !policy::is_surplus(self.held_bytes(), grant.crowd)
                    && self.wants_huge_pages(grant.run().len.bytes());
            match usage {
                Usage::Spare => budget::make_room_unasked(grant.growth(huge)),
                _ => budget::make_room_in(self, grant.growth(huge)),
            }
            self.finish(&mut grant, huge, huge && usage != Usage::Unknown);
        } else if let growth @ 1.. = grant.growth(false) {
            budget::make_room_in(self, growth);
        }
        if grant.opened_chunk && usage != Usage::Spare {
            room::survey_if_due();
            DOORBELL.ring(match usage {
                // Nothing is pre-zeroed for a shard's pool.
                _ if !self.is_common() => Reasons::FREED,
                // Its next `mmap` would wait in the kernel for a thread that is pre-zeroing, and preempted.
                Usage::Filled if DOORBELL.has_listener() && is_real_time() => Reasons::FREED,
                Usage::Filled if policy::is_shortage(self.spare_bytes()) => Reasons::ALL,
                // Reuse is not growth. Pre-zeroing for it would be paid for with memory that is wanted next.
                Usage::Filled if grant.zero => Reasons::FREED.and(Reasons::GROWTH),
                _ => Reasons::FREED,
            });
        }
        Ok(grant)
    }

    /// Whether the pool is on huge pages once it has touched `more`.
    fn wants_huge_pages(&self, more: usize) -> bool {
        let mapped = || (self.regions()).flat_map(|(region, maps)| region.stretches(maps.mapped));
        self.wants_huge_pages_with(|| {
            let residency = Residency::open();
            mapped().fold(more, |sum, (at, len)| {
                sum + residency.bytes(at, len, Guess::Untouched)
            })
        })
    }

    pub(super) fn wants_huge_pages_with(&self, resident: impl FnOnce() -> usize) -> bool {
        self.id().is_dense()
            && policy::wants_huge_pages(self.held_bytes(), ON_SMALL_PAGES.load(Relaxed), resident)
    }
}
