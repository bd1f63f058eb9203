//! Which slices of a pool are free, and where a new run goes. This is bookkeeping under the pool's lock:
//! `pool` makes the system calls.

#![forbid(unsafe_code)]

use std::ops::Deref;

use super::{forks, store};
use crate::corruption::{Corruption, require};
use crate::heap::layout::{Among, CHUNK, Chunk, ChunkState, List, REGION, Region, Regions};
use crate::heap::layout::{Run, SLICE, SLICES_PER_CHUNK, Slices, Tag, bits};
use crate::heap::{os, policy};

/// A run that has been marked as used.
pub struct Grant {
    run: Run,
    fresh: u128,
    /// It counts among the unfinished.
    awaited: bool,
    /// All of it is known to be zero.
    pub zero: bool,
    /// It has begun on a chunk that was empty.
    pub opened_chunk: bool,
    /// The unfinished grants when it was made, itself included.
    pub crowd: usize,
    /// Its slices that were not resident, outside the fresh chunks.
    cold: u32,
}

impl Grant {
    pub fn run(&self) -> Run {
        self.run
    }

    /// The chunks of its region that have yet to be mapped and advised. Until then the whole of each is
    /// held, so that nobody else is given a part.
    pub fn fresh(&self) -> u128 {
        self.fresh
    }

    /// The bytes by which it makes the heap grow, if its fresh chunks become resident `whole` or in part.
    pub fn growth(&self, whole: bool) -> usize {
        let fresh = (self.run.chunks()).filter(|(chunk, _)| self.fresh & chunk.bit() != 0);
        let slices = fresh.map(|(_, mask)| if whole { u64::BITS } else { mask.count_ones() });
        (self.cold + slices.sum::<u32>()) as usize * SLICE
    }
}

/// [`check`](Self::check) states how the lists, the maps and the counts follow from the chunks.
pub struct PageHeap {
    regions: Regions,
    /// Partly used chunks, by their longest free run. Those with loose slices come first.
    partial: [List<Chunk>; SLICES_PER_CHUNK],
    /// The lists that are not empty.
    occupied: u64,
    /// Chunks that are in use or spare.
    pub held: usize,
    /// Chunks that are empty and resident.
    pub spare: usize,
    /// Slices that are free and resident, in chunks that are in use.
    pub loose: usize,
    /// Grants that still have fresh chunks, and that others may wait for.
    pub unfinished: usize,
}

/// Whoever has the heap may read its regions' state. Only the methods here change it.
impl Deref for PageHeap {
    type Target = Regions;

    fn deref(&self) -> &Regions {
        &self.regions
    }
}

fn is_fresh(chunk: &ChunkState) -> bool {
    chunk.used | chunk.resident == 0
}

fn list_for(chunk: &ChunkState) -> usize {
    bits::longest_run(!chunk.used) % SLICES_PER_CHUNK
}

fn loose_in(chunk: &ChunkState) -> u8 {
    (chunk.resident & !chunk.used).count_ones() as u8 * u8::from(chunk.used != 0)
}

/// The first fit among a region's empty chunks, or else the longest run there, however aligned. It begins
/// in the free end of the chunk before, or blocks of just over a chunk would take two each.
fn fit_in(
    regions: &Regions,
    region: &'static Region,
    len: Slices,
    align: usize,
    among: Among,
) -> Result<Run, Slices> {
    let mut longest = 0;
    for (first, count) in bits::runs(regions[&region.maps].among(among)) {
        let before = regions[region.chunk(first.wrapping_sub(1))].used;
        let free_end = before.leading_zeros() as usize % SLICES_PER_CHUNK * SLICE;
        let lead_in = free_end & !(align - 1);
        if lead_in + count * CHUNK >= len.bytes() {
            return Ok(region.run(region.start() + (first * CHUNK - lead_in), len));
        }
        longest = longest.max(free_end + count * CHUNK);
    }
    Err(Slices::covering(longest))
}

impl PageHeap {
    pub const EMPTY: Self = Self {
        regions: Regions::EMPTY,
        partial: [List::EMPTY; _],
        occupied: 0,
        held: 0,
        spare: 0,
        loose: 0,
        unfinished: 0,
    };

    pub fn add_region(&mut self, region: &'static Region) {
        self.regions.push(region);
    }

    /// Finds room in a partly used chunk, among the slices that `usable` gives.
    ///
    /// The chunk whose longest free run is the shortest that fits comes first. That fills up the fuller
    /// chunks, keeps long runs for long requests, and lets the emptier chunks drain.
    #[inline]
    fn find_partial(
        &self,
        len: Slices,
        align: usize,
        usable: impl Fn(&ChunkState) -> u64,
    ) -> Option<Run> {
        let step = align.div_ceil(SLICE);
        let sure_fit = self.occupied & u64::MAX.unbounded_shl((len.0 + step - 1) as u32);
        bits::positions(sure_fit.into()).find_map(|list| {
            let chunk = self.partial.get(list)?.first()?;
            let starts = bits::run_starts((!self[chunk].used & usable(&self[chunk])).into(), len.0);
            let slice = bits::lowest(starts & u128::from(bits::multiples(step)))?;
            Some(chunk.region().run(chunk.start() + slice * SLICE, len))
        })
    }

    /// Finds room in chunks that are held already, and for preference in what was freed and is still
    /// resident. In an empty chunk the run is aligned to `spare_align`.
    #[inline]
    pub fn find_held(&mut self, len: Slices, align: usize, spare_align: usize) -> Option<Run> {
        let loose = (self.loose >= len.0).then(|| self.find_partial(len, align, |it| it.resident));
        loose.flatten().or_else(|| {
            let spare = (self.spare > 0).then(|| self.find_among(len, spare_align, Among::Spare));
            let freed = spare.flatten().filter(|&run| self.is_dirty(run));
            (freed.or_else(|| self.find_partial(len, align, |_| u64::MAX))).or(spare.flatten())
        })
    }

    /// Finds the first fit among empty chunks, so that the later ones stay idle and get released.
    pub fn find_among(&mut self, len: Slices, align: usize, among: Among) -> Option<Run> {
        (self.regions).first_fit(among, len, |regions, region| {
            fit_in(regions, region, len, align, among)
        })
    }

    /// Lengthens a free run within its chunk to as many times its length as lie free there, up to `most`.
    pub fn repeat(&self, run: Run, most: Slices) -> Run {
        let used = self[run.region.chunk(run.start.chunk_in_region())].used;
        let free = (!used >> run.start.slice_in_chunk()).trailing_ones() as usize;
        let len = Slices((free.min(most.0) / run.len.0.max(1)).max(1) * run.len.0);
        Run { len, ..run }
    }

    /// Whether taking a free run would neither touch new memory nor begin on a pre-zeroed chunk.
    pub fn is_at_hand(&self, run: Run) -> bool {
        (run.chunks().map(|(chunk, mask)| (&self[chunk], mask)))
            .all(|(chunk, mask)| chunk.resident & mask == mask && chunk.used | chunk.dirty != 0)
    }

    /// Whether all of a free run has been used before.
    pub fn is_dirty(&self, run: Run) -> bool {
        (run.chunks()).all(|(chunk, mask)| self[chunk].dirty & mask == mask)
    }

    /// Whether a run that follows a block is all free, and in that block's region.
    pub fn can_extend_over(&self, run: Run) -> bool {
        run.end() - run.region.start() <= REGION
            && (run.chunks()).all(|(chunk, mask)| self[chunk].used & mask == 0)
    }

    /// Whether a free run should wait once more for the chunks of other grants.
    pub fn should_wait(&self, run: Run, waited: usize) -> bool {
        policy::waits_for_chunk(run.len, self.held * CHUNK, self.unfinished, waited)
            && run.chunks().any(|(chunk, _)| is_fresh(&self[chunk]))
    }

    /// Marks a free run as used. If the grant has fresh chunks, [`finish`](Self::finish) or
    /// [`cancel`](Self::cancel) must follow.
    #[inline]
    pub fn reserve(&mut self, run: Run) -> Grant {
        let (mut fresh, mut cold, mut zero, mut opened_chunk) = (0, 0, true, false);
        for (chunk, mask) in run.chunks() {
            let state = &mut self.regions[chunk];
            zero &= state.dirty & mask == 0;
            opened_chunk |= state.used == 0;
            if is_fresh(state) {
                fresh |= chunk.bit();
                self.hold(chunk, u64::MAX);
            } else {
                cold += (mask & !state.resident).count_ones();
                state.resident |= mask;
                self.hold(chunk, mask);
            }
        }
        self.unfinished += usize::from(fresh != 0);
        Grant {
            run,
            fresh,
            awaited: fresh != 0,
            zero,
            opened_chunk,
            crowd: self.unfinished,
            cold,
        }
    }

    /// From now on nobody waits for a grant's chunks.
    pub fn stop_awaiting(&mut self, grant: &mut Grant) {
        let awaited = std::mem::take(&mut grant.awaited);
        self.unfinished = self.unfinished.saturating_sub(awaited.into());
    }

    /// Records that a grant's fresh chunks are mapped and advised, and lets go of what it does not need.
    pub fn finish(&mut self, grant: &mut Grant, huge: bool, populated: bool) {
        let fresh = std::mem::take(&mut grant.fresh);
        let maps = &mut self.regions[&grant.run.region.maps];
        maps.mapped |= fresh;
        maps.forget_advice(fresh);
        self.stop_awaiting(grant);
        for (chunk, mask) in grant.run.chunks() {
            if fresh & chunk.bit() != 0 {
                let state = &mut self.regions[chunk];
                (state.huge, state.born) = (huge, forks::count());
                state.resident = if huge || populated { u64::MAX } else { mask };
                self.let_go(chunk, !mask);
            }
        }
    }

    /// Undoes a grant whose fresh chunks could not all be mapped, though those in `mapped` were.
    pub fn cancel(&mut self, mut grant: Grant, mapped: u128) {
        self.regions[&grant.run.region.maps].mapped |= mapped;
        self.stop_awaiting(&mut grant);
        for (chunk, mask) in grant.run.chunks() {
            let fresh = grant.fresh & chunk.bit() != 0;
            self.let_go(chunk, if fresh { u64::MAX } else { mask });
        }
    }

    /// Gives up on a region's unmapped chunks, because something else has been mapped among them.
    pub fn retire_unmapped(&mut self, region: &Region) {
        self.withdraw(region, u128::MAX);
    }

    /// Takes out of use the unmapped chunks from `first` on, as far as they are in a row and up to `most`.
    /// Returns them, for [`finish_ahead`](Self::finish_ahead).
    pub fn begin_ahead(&mut self, region: &Region, first: usize, most: usize) -> u128 {
        let maps = self[&region.maps];
        let in_a_row = (maps.empty & !maps.mapped)
            .unbounded_shr(first as u32)
            .trailing_ones();
        let count = most.min(in_a_row as usize);
        self.withdraw(
            region,
            !u128::MAX.unbounded_shl(count as u32) << first.min(127),
        )
    }

    /// Puts those chunks back. If they were mapped, `huge` is how they were advised.
    pub fn finish_ahead(&mut self, region: &Region, chunks: u128, huge: Option<bool>) {
        (region.chunks(chunks)).for_each(|chunk| self.regions[chunk].used = 0);
        self.regions.note_change(region);
        let maps = &mut self.regions[&region.maps];
        maps.empty |= chunks;
        if let Some(huge) = huge {
            maps.mapped |= chunks;
            maps.advised[usize::from(huge)] |= chunks;
        }
    }

    /// Makes the unmapped ones among some chunks look full, though they do not count as held. Returns them.
    fn withdraw(&mut self, region: &Region, chunks: u128) -> u128 {
        let maps = &mut self.regions[&region.maps];
        let unmapped = maps.empty & !maps.mapped & chunks;
        maps.empty &= !unmapped;
        (region.chunks(unmapped)).for_each(|chunk| self.regions[chunk].used = u64::MAX);
        unmapped
    }

    /// All of a region is about to be advised anew.
    pub fn forget_advice(&mut self, region: &Region) {
        self.regions[&region.maps].forget_advice(u128::MAX);
    }

    /// Takes back a run that was in use.
    #[inline]
    pub fn free(&mut self, run: Run) {
        for (chunk, mask) in run.chunks() {
            self.regions[chunk].dirty |= mask;
            self.let_go(chunk, mask);
        }
    }

    /// Counts a chunk's free slices as idle from now on.
    pub fn mark_idle(&mut self, chunk: &Chunk) {
        self.regions[chunk].idle = !self[chunk].used;
    }

    /// Records that a chunk in use is about to be collapsed.
    pub fn mark_huge(&mut self, chunk: &'static Chunk) {
        let state = &mut self.regions[chunk];
        (state.huge, state.resident) = (true, u64::MAX);
        self.file(chunk);
    }

    /// Records that a chunk has memory of its own again, whatever forks there were.
    pub fn mark_mended(&mut self, chunk: &Chunk) {
        self.regions[chunk].born = forks::count();
    }

    /// Holds free slices for a system call, and returns whether their chunk was a huge page. From now on
    /// they do not count as resident: the chunk must not look full enough to collapse, and a release that
    /// the kernel refuses must not be asked for again and again.
    pub fn begin_release(&mut self, chunk: &'static Chunk, slices: u64) -> bool {
        self.hold(chunk, slices);
        let state = &mut self.regions[chunk];
        state.resident &= !slices;
        std::mem::take(&mut state.huge)
    }

    /// Lets go of those slices, of which some are now zero.
    pub fn end_release(&mut self, chunk: &'static Chunk, slices: u64, zero: u64, unmapped: bool) {
        let maps = &mut self.regions[&chunk.region().maps];
        maps.mapped &= !(u128::from(unmapped) * chunk.bit());
        maps.forget_advice(chunk.bit());
        self.regions[chunk].dirty &= !zero;
        self.let_go(chunk, slices);
    }

    /// Marks free slices as used, and no more.
    fn hold(&mut self, chunk: &'static Chunk, mask: u64) {
        let state = &mut self.regions[chunk];
        os::debug_check(state.used & mask == 0, "a used slice taken", chunk.start());
        state.used |= mask;
        state.idle &= !mask;
        self.file(chunk);
    }

    /// Marks used slices as free, and no more.
    pub fn let_go(&mut self, chunk: &'static Chunk, mask: u64) {
        let state = &mut self.regions[chunk];
        os::debug_check(!state.used & mask == 0, "a free slice freed", chunk.start());
        state.used &= !mask;
        self.file(chunk);
    }

    /// Brings the lists, the region's maps and the counts up to date with a chunk.
    fn file(&mut self, chunk: &'static Chunk) {
        self.regions.note_change(chunk.region());
        let state = &mut self.regions[chunk];
        let (old, new) = (usize::from(state.list) % SLICES_PER_CHUNK, list_for(state));
        let (empty, spare) = (state.used == 0, state.used == 0 && state.resident != 0);
        let (was_loose, loose) = (state.loose, loose_in(state));
        let moves = old != new || (was_loose == 0) != (loose == 0);
        (state.list, state.loose) = (new as u8, loose);
        self.loose = self.loose + usize::from(loose) - usize::from(was_loose);
        if empty {
            state.emptied = store::now();
        }
        if moves && old != 0 {
            self.partial[old].remove(chunk);
            self.occupied &= !(u64::from(self.partial[old].first().is_none()) << old);
        }
        if moves && new != 0 {
            match loose {
                0 => self.partial[new].push_back(chunk),
                _ => self.partial[new].push_front(chunk),
            }
            self.occupied |= 1 << new;
        }
        if old == 0 || empty {
            let (maps, bit) = (&mut self.regions[&chunk.region().maps], chunk.bit());
            let (was_empty, was_spare) = (maps.empty & bit != 0, maps.spare & bit != 0);
            maps.empty ^= u128::from(empty != was_empty) * bit;
            maps.spare ^= u128::from(spare != was_spare) * bit;
            self.spare = self.spare + usize::from(spare) - usize::from(was_spare);
            self.held += usize::from(!empty || spare);
            self.held -= usize::from(!was_empty || was_spare);
        }
    }

    pub fn check(&self) -> Result<(), Corruption> {
        let (mut spare, mut loose, mut listed) = (0, 0, [0; SLICES_PER_CHUNK]);
        for region in self.iter() {
            let maps = self[&region.maps];
            spare += maps.spare.count_ones() as usize;
            for chunk in region.chunks(!1) {
                let (state, start) = (&self[chunk], chunk.start());
                let is = |map| map & chunk.bit() != 0;
                let filed = usize::from(state.list) == list_for(state)
                    && is(maps.empty) == (state.used == 0)
                    && is(maps.spare) == (state.used == 0 && state.resident != 0)
                    && (is(maps.mapped) || state.resident == 0);
                require(filed, "a chunk is misfiled", start.0)?;
                for free in bits::positions((!state.used).into()).map(|at| start + at * SLICE) {
                    require(
                        region.tag(free) == Tag::NONE,
                        "a free slice is in use",
                        free.0,
                    )?;
                }
                listed[list_for(state)] += 1;
                loose += usize::from(loose_in(state));
            }
        }
        let lists_agree = (1..SLICES_PER_CHUNK).all(|list| {
            self.partial[list].iter().count() == listed[list]
                && (self.occupied >> list & 1 != 0) == (listed[list] > 0)
        });
        let counted =
            lists_agree && (spare, loose) == (self.spare, self.loose) && spare <= self.held;
        require(
            counted,
            "a pool's counts are wrong",
            os::Address::of(self).0,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::heap::layout::PoolId;

    /// A heap whose chunks are never mapped: placement does not look at them.
    fn heap() -> Box<PageHeap> {
        let mut heap = Box::new(PageHeap::EMPTY);
        heap.add_region(Region::create(PoolId(0)).unwrap());
        heap
    }

    fn take(heap: &mut PageHeap, len: usize, align: usize) -> Run {
        let empty = heap.find_among(Slices(len), align, Among::All);
        let run = heap.find_held(Slices(len), align, align).or(empty).unwrap();
        let mut grant = heap.reserve(run);
        heap.finish(&mut grant, true, false);
        grant.run
    }

    #[test]
    fn short_runs_wait_for_a_chunk_that_is_being_made_ready() {
        let mut heap = heap();
        let next =
            |heap: &mut PageHeap, len| heap.find_among(Slices(len), CHUNK, Among::All).unwrap();
        let waits = |heap: &mut PageHeap, len| {
            let run = next(heap, len);
            heap.should_wait(run, 0)
        };
        assert!(!waits(&mut heap, 1));
        let first = next(&mut heap, 1);
        let mut grant = heap.reserve(first);
        assert!(waits(&mut heap, 1));
        assert!(!waits(&mut heap, 64));
        let second = next(&mut heap, 1);
        let mut impatient = heap.reserve(second);
        assert_eq!((grant.crowd, impatient.crowd), (1, 2));
        heap.finish(&mut impatient, false, false);
        heap.stop_awaiting(&mut grant);
        assert!(!waits(&mut heap, 1));
        heap.finish(&mut grant, true, true);
        assert!(!waits(&mut heap, 1));
    }

    #[test]
    fn chunks_that_are_being_mapped_ahead_are_passed_over_and_then_found_again() {
        let mut heap = heap();
        let region = take(&mut heap, 64, CHUNK).region;
        let ahead = heap.begin_ahead(region, 2, 3);
        assert_eq!((ahead, heap.held), (0b11100, 1));
        assert_eq!(take(&mut heap, 64, CHUNK).start.chunk_in_region(), 5);
        heap.finish_ahead(region, ahead, Some(true));
        assert_eq!(take(&mut heap, 64, CHUNK).start.chunk_in_region(), 2);
        assert_eq!((heap[&region.maps].advised, heap.held), ([0, 0b11000], 3));
        let rows = [5, 126, 128].map(|first| heap.begin_ahead(region, first, 8));
        assert_eq!(rows, [0, 0b11 << 126, 0]);
        heap.check().unwrap();
    }

    /// With as many regions, each filled with runs of `len` as far as they fit.
    fn filled_heap(regions: usize, len: usize) -> (Box<PageHeap>, Vec<Run>) {
        let mut heap = heap();
        (1..regions).for_each(|_| heap.add_region(Region::create(PoolId(0)).unwrap()));
        let count = regions * ((REGION - CHUNK) / SLICE / len);
        let runs = Vec::from_iter((0..count).map(|_| take(&mut heap, len, 1)));
        (heap, runs)
    }

    #[test]
    fn a_search_visits_only_the_regions_that_changed() {
        let (mut heap, runs) = filled_heap(150, 544);
        let visits = |heap: &mut PageHeap| {
            let (visits, len) = (std::cell::Cell::new(0), Slices(544));
            let found = heap.regions.first_fit(Among::All, len, |regions, region| {
                visits.update(|count| count + 1);
                fit_in(regions, region, len, 1, Among::All)
            });
            (visits.get(), found.map(|run| run.start))
        };
        assert_eq!(
            [visits(&mut heap), visits(&mut heap)],
            [(1, None), (0, None)]
        );
        heap.free(runs[2001]);
        assert_eq!(visits(&mut heap), (1, Some(runs[2001].start)));
    }

    #[test]
    fn a_search_finds_what_a_visit_to_every_region_would() {
        let ((mut heap, mut live), mut rng) = (filled_heap(70, 300), fastrand::Rng::with_seed(3));
        for _ in 0..5000 {
            let (len, align) = (Slices(rng.usize(1..700)), SLICE << rng.usize(..7));
            let among = [Among::All, Among::Spare, Among::Fresh][rng.usize(..3)];
            let first =
                (heap.iter()).find_map(|region| fit_in(&heap, region, len, align, among).ok());
            let found = heap.find_among(len, align, among);
            assert_eq!(found.map(|run| run.start), first.map(|run| run.start));
            if let Some(run) = found {
                let mut grant = heap.reserve(run);
                heap.finish(&mut grant, rng.bool(), false);
                live.push(run);
                continue;
            }
            let run = live.swap_remove(rng.usize(..live.len()));
            heap.free(run);
            for (chunk, _) in run.chunks() {
                if heap[chunk].used == 0 && rng.bool() {
                    heap.begin_release(chunk, u64::MAX);
                    heap.end_release(chunk, u64::MAX, u64::MAX, false);
                }
            }
        }
    }

    #[test]
    fn the_check_notices_a_block_in_free_slices_and_a_misfiled_chunk() {
        let mut heap = heap();
        let run = take(&mut heap, 3, 1);
        run.tag_first(Tag::LARGE);
        assert_eq!(heap.check(), Ok(()));
        heap.free(run);
        assert_eq!(heap.check().unwrap_err().what, "a free slice is in use");
        heap.regions[run.chunks().next().unwrap().0].used = 1;
        assert_eq!(heap.check().unwrap_err().what, "a chunk is misfiled");
    }

    #[test]
    fn long_runs_are_packed_across_chunks() {
        let mut heap = heap();
        let [first, second, third] = [65, 65, 63].map(|len| take(&mut heap, len, 1));
        assert_eq!((second.start, third.start), (first.end(), second.end()));
    }

    #[test]
    fn a_run_goes_to_the_tightest_chunk_that_fits() {
        let mut heap = heap();
        let [roomy, tight, too_tight] = [40, 58, 62].map(|len| take(&mut heap, len, CHUNK));
        assert_eq!(take(&mut heap, 4, 1).start, tight.end());
        assert_eq!(take(&mut heap, 4, 1).start, roomy.end());
        let after = too_tight.region.run(too_tight.end(), Slices(1));
        assert_eq!(heap.repeat(after, Slices(8)).len, Slices(2));
    }

    #[test]
    fn resident_slices_are_taken_before_a_tighter_fit_that_was_released() {
        let mut heap = heap();
        let [roomy, tight] = [40, 58].map(|len| take(&mut heap, len, CHUNK));
        let (chunk, used) = tight.chunks().next().unwrap();
        heap.begin_release(chunk, !used);
        heap.end_release(chunk, !used, !used, false);
        assert_eq!(take(&mut heap, 4, 1).start, roomy.end());
        take(&mut heap, 20, 1);
        let cold = heap.find_held(Slices(4), 1, 1).unwrap();
        assert!(cold.start == tight.end() && !heap.is_at_hand(cold));
        assert_eq!(heap.reserve(cold).growth(true), 4 * SLICE);
    }

    #[test]
    fn random_runs_never_overlap_and_every_chunk_empties_again() {
        let (mut heap, mut rng) = (heap(), fastrand::Rng::with_seed(2));
        let mut live: Vec<Run> = Vec::new();
        for _ in 0..20_000 {
            if live.len() > 60 || !live.is_empty() && rng.bool() {
                heap.free(live.swap_remove(rng.usize(..live.len())));
            } else {
                let (longest, align) = (1 << rng.usize(..8), SLICE << rng.usize(..7));
                let run = take(&mut heap, rng.usize(1..=longest), align);
                assert!(run.start.is_aligned(align));
                assert!(
                    live.iter()
                        .all(|other| other.end() <= run.start || run.end() <= other.start)
                );
                live.push(run);
            }
        }
        assert_eq!(heap.check(), Ok(()));
        live.into_iter().for_each(|run| heap.free(run));
        assert_eq!((heap.occupied, heap.spare), (0, heap.held));
        assert_eq!(heap[&heap.after(None).unwrap().maps].empty, !1);
    }
}
