//! Which slices of a pool are free, and where a new run goes. This is bookkeeping under the pool's lock:
//! `pool` and `purge` make the system calls.

use super::bits;
use super::list::List;
use super::region::{Chunk, Region};
use super::units::{Address, CHUNK, REGION, Run, SLICE, SLICES_PER_CHUNK, Slices, Ticks};

/// For each this many chunks held, one more may be made ready at the same time.
const HELD_PER_GROWER: usize = 32;

/// A run that has been marked as used.
#[derive(Clone, Copy)]
pub struct Grant {
    pub run: Run,
    /// Some of it may not be zero.
    pub dirty: bool,
    /// The chunks of its region that have to be mapped and advised before use. Until then the whole of
    /// each is held, so that nobody else is given a part.
    pub fresh: u128,
    /// It has begun on a chunk that was empty.
    pub opened_chunk: bool,
}

pub struct PageHeap {
    /// Partly used chunks, by their longest free run.
    partial: [List<Chunk>; SLICES_PER_CHUNK],
    /// The lists that are not empty.
    occupied: u64,
    /// Regions are only ever appended.
    first: Option<&'static Region>,
    /// Chunks that are in use or spare.
    pub held: usize,
    /// Chunks that are empty and resident.
    pub spare: usize,
    /// Grants whose fresh chunks are being made ready.
    pub unfinished: usize,
    pub now: Ticks,
}

fn region_of(run: Run) -> &'static Region {
    // SAFETY: runs lie in regions.
    unsafe { Region::containing(run.start) }
}

fn chunks_of(run: Run) -> impl Iterator<Item = (&'static Chunk, u64)> {
    run.pieces()
        .map(move |(chunk, mask)| (region_of(run).chunk(chunk.chunk_in_region()), mask))
}

impl PageHeap {
    pub const EMPTY: Self = Self {
        partial: [List::EMPTY; _],
        occupied: 0,
        first: None,
        held: 0,
        spare: 0,
        unfinished: 0,
        now: Ticks(0),
    };

    pub fn region_after(&self, region: Option<&Region>) -> Option<&'static Region> {
        region.map_or(self.first, |region| region.next.get())
    }

    fn regions(&self) -> impl Iterator<Item = &'static Region> {
        std::iter::successors(self.first, |region| region.next.get())
    }

    pub fn add_region(&mut self, region: &'static Region) {
        match self.regions().last() {
            Some(last) => last.next.set(Some(region)),
            None => self.first = Some(region),
        }
    }

    /// Finds room in a partly used chunk.
    ///
    /// The chunk whose longest free run is the shortest that fits comes first. That fills up the fuller
    /// chunks, keeps long runs for long requests, and lets the emptier chunks drain.
    pub fn find_partial(&self, len: Slices, align: usize) -> Option<Address> {
        let step = align.div_ceil(SLICE);
        let sure_fit = self.occupied & u64::MAX.unbounded_shl((len.0 + step - 1) as u32);
        let chunk = self
            .partial
            .get(sure_fit.trailing_zeros() as usize)?
            .first()?;
        let starts = bits::run_starts((!chunk.used.get()).into(), len.0);
        let slice = bits::lowest(starts & u128::from(bits::multiples(step)))?;
        Some(chunk.start() + slice * SLICE)
    }

    /// Finds room in chunks that are held already.
    pub fn find_held(&self, len: Slices, align: usize) -> Option<Address> {
        self.find_partial(len, align)
            .or_else(|| self.find_spare(len, align))
    }

    /// Finds room in empty chunks that are resident.
    pub fn find_spare(&self, len: Slices, align: usize) -> Option<Address> {
        (self.spare > 0).then(|| self.find_chunks(len, align, |region| region.spare.get()))?
    }

    /// Finds room in empty chunks, resident or not.
    pub fn find_empty(&self, len: Slices, align: usize) -> Option<Address> {
        self.find_chunks(len, align, |region| region.empty.get())
    }

    /// Finds a chunk that is neither in use nor resident.
    pub fn find_fresh(&self) -> Option<Address> {
        self.find_chunks(Slices(1), CHUNK, |region| {
            region.empty.get() & !region.spare.get()
        })
    }

    /// The first fit, so that the later chunks are the ones that stay idle and get released. It begins
    /// in the free end of the chunk before, or blocks of just over a chunk would take two each.
    fn find_chunks(
        &self,
        len: Slices,
        align: usize,
        candidates: impl Fn(&Region) -> u128,
    ) -> Option<Address> {
        self.regions().find_map(|region| {
            bits::runs(candidates(region)).find_map(|(first, count)| {
                let before = region.chunk(first.wrapping_sub(1)).used.get();
                let free_end = before.leading_zeros() as usize % SLICES_PER_CHUNK * SLICE;
                let lead_in = free_end & !(align - 1);
                (lead_in + count * CHUNK >= len.bytes())
                    .then(|| region.start() + (first * CHUNK - lead_in))
            })
        })
    }

    /// The free slices from `start` to the next used one or the end of the chunk.
    pub fn free_from(&self, start: Address) -> Slices {
        let run = Run {
            start,
            len: Slices(1),
        };
        let used = region_of(run).chunk(start.chunk_in_region()).used.get();
        Slices((!used >> start.slice_in_chunk()).trailing_ones() as usize)
    }

    /// Whether all of a free run has been used before.
    pub fn is_dirty(&self, run: Run) -> bool {
        chunks_of(run).all(|(chunk, mask)| chunk.dirty.get() & mask == mask)
    }

    /// Whether a run that follows a block is all free, and in that block's region.
    pub fn can_extend_over(&self, run: Run) -> bool {
        let offset = run.start.0 % REGION;
        offset != 0
            && offset + run.len.bytes() <= REGION
            && chunks_of(run).all(|(chunk, mask)| chunk.used.get() & mask == 0)
    }

    /// Marks a free run as used. If the grant has fresh chunks, [`finish`](Self::finish) or
    /// [`cancel`](Self::cancel) must follow.
    pub fn reserve(&mut self, run: Run) -> Grant {
        let mut grant = Grant {
            run,
            dirty: false,
            fresh: 0,
            opened_chunk: false,
        };
        for (chunk, mask) in chunks_of(run) {
            grant.dirty |= chunk.dirty.get() & mask != 0;
            grant.opened_chunk |= chunk.used.get() == 0;
            if chunk.is_fresh() {
                grant.fresh |= 1 << chunk.index();
                self.hold(chunk, u64::MAX);
            } else {
                chunk.resident.set(chunk.resident.get() | mask);
                self.hold(chunk, mask);
            }
        }
        self.unfinished += usize::from(grant.fresh != 0);
        grant
    }

    /// Whether a short run should wait for the chunks that are being made ready, and not begin on one
    /// more. Otherwise a crowd of threads that run out together takes a chunk each.
    pub fn should_wait(&self, run: Run) -> bool {
        self.unfinished > self.held / HELD_PER_GROWER
            && run.len.0 <= SLICES_PER_CHUNK / 2
            && chunks_of(run).any(|(chunk, _)| chunk.is_fresh())
    }

    /// Records that a grant's fresh chunks are mapped and advised, and lets go of what it does not need.
    pub fn finish(&mut self, grant: Grant, huge: bool, populated: bool) {
        let region = region_of(grant.run);
        region.mapped.set(region.mapped.get() | grant.fresh);
        self.unfinished = self.unfinished.saturating_sub(1);
        for (chunk, mask) in chunks_of(grant.run) {
            if grant.fresh >> chunk.index() & 1 != 0 {
                chunk.huge.set(huge);
                chunk
                    .resident
                    .set(if huge || populated { u64::MAX } else { mask });
                self.let_go(chunk, !mask);
            }
        }
    }

    /// Undoes a grant whose fresh chunks could not all be mapped, though those in `mapped` were.
    pub fn cancel(&mut self, grant: Grant, mapped: u128) {
        let region = region_of(grant.run);
        region.mapped.set(region.mapped.get() | mapped);
        self.unfinished = self.unfinished.saturating_sub(1);
        for (chunk, mask) in chunks_of(grant.run) {
            let fresh = grant.fresh >> chunk.index() & 1 != 0;
            self.let_go(chunk, if fresh { u64::MAX } else { mask });
        }
    }

    /// Gives up on a region's unmapped chunks, because something else has been mapped among them.
    pub fn retire_unmapped(&mut self, region: &'static Region) {
        let unmapped = region.empty.get() & !region.mapped.get();
        bits::positions(unmapped).for_each(|index| region.chunk(index).used.set(u64::MAX));
        region.empty.set(region.empty.get() & !unmapped);
    }

    /// Takes back a run that was in use.
    pub fn free(&mut self, run: Run) {
        for (chunk, mask) in chunks_of(run) {
            chunk.dirty.set(chunk.dirty.get() | mask);
            self.let_go(chunk, mask);
        }
    }

    /// Marks free slices as used, and no more.
    pub fn hold(&mut self, chunk: &'static Chunk, mask: u64) {
        chunk.used.set(chunk.used.get() | mask);
        chunk.idle.set(chunk.idle.get() & !mask);
        self.file(chunk);
    }

    /// Marks used slices as free, and no more.
    pub fn let_go(&mut self, chunk: &'static Chunk, mask: u64) {
        chunk.used.set(chunk.used.get() & !mask);
        self.file(chunk);
    }

    /// Brings the lists, the region's maps and the counts up to date with a chunk.
    fn file(&mut self, chunk: &'static Chunk) {
        let empty = chunk.used.get() == 0;
        let old = usize::from(chunk.list.get()) % SLICES_PER_CHUNK;
        let new = bits::longest_run(!chunk.used.get()) % SLICES_PER_CHUNK;
        if old != new {
            if old != 0 {
                self.partial[old].remove(chunk);
                self.occupied &= !(u64::from(self.partial[old].first().is_none()) << old);
            }
            if new != 0 {
                self.partial[new].push_front(chunk);
                self.occupied |= 1 << new;
            }
            chunk.list.set(new as u8);
        }
        if old != 0 && !empty {
            return;
        }
        let (region, bit) = (chunk.region(), 1 << chunk.index());
        let update = |map: &std::cell::Cell<u128>, set: bool| {
            map.replace(if set {
                map.get() | bit
            } else {
                map.get() & !bit
            }) & bit
                != 0
        };
        let spare = empty && chunk.resident.get() != 0;
        let (was_empty, was_spare) = (update(&region.empty, empty), update(&region.spare, spare));
        self.spare = self.spare + usize::from(spare) - usize::from(was_spare);
        self.held = self.held + usize::from(!empty || spare) - usize::from(!was_empty || was_spare);
        if empty {
            chunk.emptied.set(self.now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::pool::PoolId;
    use super::*;

    /// A heap whose chunks are never mapped: placement does not look at them.
    fn heap() -> PageHeap {
        let mut heap = PageHeap::EMPTY;
        heap.add_region(Region::create(PoolId::Dense).unwrap());
        heap
    }

    fn take(heap: &mut PageHeap, len: usize, align: usize) -> Run {
        let len = Slices(len);
        let start = heap
            .find_held(len, align)
            .or(heap.find_empty(len, align))
            .unwrap();
        let grant = heap.reserve(Run { start, len });
        heap.finish(grant, true, false);
        grant.run
    }

    #[test]
    fn short_runs_wait_for_a_chunk_that_is_being_made_ready() {
        let mut heap = heap();
        let next = |heap: &PageHeap, len| Run {
            start: heap.find_empty(len, CHUNK).unwrap(),
            len,
        };
        assert!(!heap.should_wait(next(&heap, Slices(1))));
        let grant = heap.reserve(next(&heap, Slices(1)));
        assert!(heap.should_wait(next(&heap, Slices(1))));
        assert!(!heap.should_wait(next(&heap, Slices(64))));
        heap.finish(grant, true, true);
        assert!(!heap.should_wait(next(&heap, Slices(1))));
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
        assert_eq!(heap.free_from(too_tight.end()), Slices(2));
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
        live.into_iter().for_each(|run| heap.free(run));
        assert_eq!((heap.occupied, heap.spare), (0, heap.held));
        assert_eq!(heap.first.unwrap().empty.get(), !1);
    }
}
