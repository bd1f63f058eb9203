//! A pool's part of a store: giving its free memory to the kernel, collapsing huge pages, and counting.

#![forbid(unsafe_code)]

use super::page_heap::PageHeap;
use super::pool::Pool;
use super::store::{self, Totals};
use super::{forks, room};
use crate::corruption::Corruption;
use crate::heap::layout::{CHUNK, Chunk, ChunkState, Region, Run, SLICE, Tag};
use crate::heap::os::{self, Advice, Fork, ForkStage, Guess, Residency};
use crate::heap::policy::{self, Outcome, Plan, Sweep};
use crate::stats::Stats;

impl Pool {
    pub(super) fn count(
        &self,
        Totals {
            residency, stats, ..
        }: &mut Totals,
    ) {
        for (region, maps) in self.regions() {
            stats.metadata +=
                residency.bytes(region.start(), Region::header_len(), Guess::Resident);
            (region.chunks(maps.mapped))
                .for_each(|chunk| self.count_chunk(chunk, residency, stats));
        }
    }

    pub(super) fn collapse_if_due(&self, outcome: &mut Outcome) {
        // The kernel is not asked what a small pool has touched. That takes a descriptor, which a program
        // that knows of no second thread may close, or count on being free.
        if self.wants_huge_pages_with(|| 0)
            && !policy::is_near(room::get())
            && os::huge_pages_allowed()
        {
            outcome.slices_left |= self.collapse();
        }
    }

    pub(super) fn fork(&self, fork: &Fork) {
        self.pass_lock(fork);
        if fork.is(ForkStage::InChild) {
            // Nobody will finish what other threads had begun.
            self.with(|heap| heap.unfinished = 0);
        }
    }

    pub(super) fn check(&self) -> Result<(), Corruption> {
        self.with(|heap| heap.check())
    }

    /// Releases at once the chunks that freeing a run has left empty.
    pub fn release_around(&self, run: Run) {
        (run.chunks()).for_each(|(chunk, _)| _ = self.release_chunk(chunk, false, |_| true));
    }

    pub(super) fn release_empty_chunks(&self, plan: &Plan, outcome: &mut Outcome) {
        if outcome.bytes >= plan.bytes {
            return;
        }
        let unmap = plan.unmap || self.spare_bytes() > 0 && os::address_space_is_limited();
        for (region, maps) in self.regions() {
            for chunk in region.chunks(maps.mapped & if unmap { maps.empty } else { maps.spare }) {
                let due = |heap: &PageHeap| store::now().since(heap[chunk].emptied) >= plan.age;
                if outcome.bytes < plan.bytes && self.release_chunk(chunk, unmap, due) {
                    outcome.bytes += CHUNK;
                }
            }
        }
    }

    pub(super) fn chunks_in_use(&self) -> impl Iterator<Item = ChunkState> {
        let in_use = (self.regions()).flat_map(|(at, maps)| at.chunks(maps.mapped & !maps.empty));
        in_use.map(|chunk| self.with(|heap| heap[chunk]))
    }

    /// Releases free slices from the chunks that are partly in use.
    pub(super) fn sweep(&self, sweep: Sweep, outcome: &mut Outcome) {
        self.change_pages(|chunk| {
            let (bytes, split) = self.release_slices(chunk, |heap| {
                let (due, more) = sweep.pick(&heap[chunk]);
                heap.mark_idle(chunk);
                outcome.slices_left |= more;
                due
            });
            outcome.bytes += bytes;
            split
        });
    }

    /// Releases about `bytes` from the chunks that are partly in use, and returns how much it was. It splits
    /// no huge page for fewer than `least` slices.
    pub(super) fn release_loose(&self, bytes: usize, least: u32) -> usize {
        let mut released = 0;
        if bytes > 0 {
            self.change_pages(|chunk| {
                released < bytes && {
                    let pick = |heap: &mut PageHeap| policy::slices_for_growth(&heap[chunk], least);
                    let (more, split) = self.release_slices(chunk, pick);
                    released += more;
                    split
                }
            });
        }
        released
    }

    /// Turns nearly full chunks on small pages into huge pages. Returns whether some may be left.
    fn collapse(&self) -> bool {
        let mut left = policy::COLLAPSES_PER_SWEEP;
        self.change_pages(|chunk| {
            let mark = |heap: &mut PageHeap| {
                let due = left > 0 && policy::is_worth_collapsing(&heap[chunk]);
                due.then(|| heap.mark_huge(chunk))
                    .map(|()| heap[chunk].born)
            };
            let Some(born) = self.with(mark) else {
                return false;
            };
            left -= 1;
            // What may be shared is left to khugepaged, which can tell.
            if os::choose_pages(chunk.start(), CHUNK, true) && forks::is_private(born) {
                os::advise(chunk.start(), CHUNK, Advice::Collapse);
            }
            true
        });
        left == 0
    }

    /// Calls `change` for each chunk in use, and it says whether it changed the chunk's page size. A region
    /// in which the sizes then alternate too often gets one advice throughout. Its huge pages stay.
    fn change_pages(&self, mut change: impl FnMut(&'static Chunk) -> bool) {
        for (region, maps) in self.regions() {
            let in_use = region.chunks(maps.mapped & !maps.empty);
            if in_use.filter(|chunk| change(chunk)).count() == 0 {
                continue;
            }
            let (mapped, huge) = self.with(|heap| {
                let mapped = heap[&region.maps].mapped;
                let huge = region.chunks(mapped).filter(|&chunk| heap[chunk].huge);
                (mapped, huge.map(Chunk::bit).sum())
            });
            if policy::alternates_too_often(huge) {
                self.with(|heap| heap.forget_advice(region));
                for (start, len) in region.stretches(mapped) {
                    os::advise(start, len, Advice::SmallPages);
                }
            }
        }
    }

    /// The kernel says which pages are resident, and the heap says what they hold.
    fn count_chunk(&self, chunk: &Chunk, residency: &Residency, stats: &mut Stats) {
        let state = self.with(|heap| heap[chunk]);
        if state.used | state.dirty | state.resident == 0 {
            return;
        }
        let guess = |page: os::Address| state.resident >> page.slice_in_chunk() & 1 != 0;
        residency.for_pages(chunk.start(), CHUNK, guess, |page, len| {
            for part in (0..len).step_by(SLICE).map(|offset| page + offset) {
                let bit = 1 << part.slice_in_chunk();
                let account = match chunk.region().tag(part) {
                    _ if !state.used & state.dirty & bit != 0 => &mut stats.awaiting_release,
                    // A chunk that is being made ready is all used, and not yet known to be resident.
                    _ if state.used & state.resident & bit == 0 => &mut stats.prezeroed,
                    Tag::CACHE => &mut stats.metadata,
                    Tag::NONE | Tag::LARGE | Tag::SAMPLED_LARGE => &mut stats.live,
                    _ => &mut stats.free_in_spans,
                };
                *account += len.min(SLICE);
            }
        });
    }
}
