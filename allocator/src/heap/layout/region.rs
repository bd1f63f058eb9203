//! Regions, and the header that masking any address in one finds.

use std::cell::UnsafeCell;
use std::ops::{Index, IndexMut};
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use super::class::{CLASSES, Class};
use super::list::{Linked, Links, List};
use super::roster::{Among, REGIONS_PER_ROSTER, Roster};
use super::units::{CHUNK, CHUNKS_PER_REGION, REGION, SLICE, SLICES_PER_CHUNK, Slices, Ticks};
use super::{bits, directory};
use crate::heap::os::{self, Address, Advice, MapError};

/// What a slice holds. Every slice of a span or a cache has a tag, and the first of a large block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(u8);

impl Tag {
    pub const NONE: Self = Self(0);
    /// A span of blocks that the heap profile knows, so that their frees miss the fast path.
    pub const SAMPLED_SPAN: Self = Self(CLASSES as u8 + 1);
    pub const LARGE: Self = Self(CLASSES as u8 + 2);
    pub const SAMPLED_LARGE: Self = Self(CLASSES as u8 + 3);
    pub const CACHE: Self = Self(CLASSES as u8 + 4);

    #[inline(always)]
    pub fn span(class: Class) -> Self {
        Self(class.index() as u8 + 1)
    }

    /// The class of an ordinary span.
    #[inline(always)]
    pub fn class(self) -> Option<Class> {
        Class::from_index(usize::from(self.0).wrapping_sub(1))
    }
}

/// Each map has a bit for each slice.
#[derive(Clone, Copy, Default)]
pub struct ChunkState {
    pub used: u64,
    /// Free slices that may not be zero.
    pub dirty: u64,
    /// Slices that may take up memory.
    pub resident: u64,
    /// Slices that have been free since the last sweep.
    pub idle: u64,
    /// When the chunk last became empty.
    pub emptied: Ticks,
    /// How many forks its pool had been through when the chunk got its memory.
    pub born: u32,
    /// How many of its slices are counted among its pool's loose ones.
    pub loose: u8,
    /// The list of partly used chunks that it is in, by longest free run; 0 for none.
    pub list: u8,
    /// It was advised to be a huge page, and has not been split since.
    pub huge: bool,
}

/// A region's maps, each with a bit for each chunk.
#[derive(Clone, Copy)]
pub struct ChunkMaps {
    /// Chunks with no slice in use.
    pub empty: u128,
    /// Empty chunks with resident slices.
    pub spare: u128,
    pub mapped: u128,
    /// Chunks that were mapped ahead of need and not used since: those advised small pages, and huge ones.
    pub advised: [u128; 2],
}

impl ChunkMaps {
    pub fn forget_advice(&mut self, chunks: u128) {
        self.advised = self.advised.map(|map| map & !chunks);
    }

    pub fn among(&self, among: Among) -> u128 {
        match among {
            Among::All => self.empty,
            Among::Spare => self.spare,
            Among::Fresh => self.empty & !self.spare,
        }
    }
}

type GuardedRoster = Guarded<Roster<&'static Region>>;

/// Where a region is listed.
#[derive(Clone, Copy)]
struct Entry {
    roster: Option<&'static GuardedRoster>,
    place: usize,
}

/// State in a region's header that its pool's lock guards. The way to it is to index [`Regions`].
#[repr(align(64))]
pub struct Guarded<T: 'static> {
    links: Links<Self>,
    state: UnsafeCell<T>,
}

// SAFETY: only the one `Regions` that owns the header reaches the state, and only a list the links.
unsafe impl<T: Send + Sync> Sync for Guarded<T> {}

impl<T> Linked for Guarded<T> {
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

impl<T> Guarded<T> {
    pub fn region(&self) -> &'static Region {
        // SAFETY: these exist only in region headers.
        unsafe { Region::containing(Address::of(self)) }
    }
}

pub type Chunk = Guarded<ChunkState>;

impl Chunk {
    pub fn start(&self) -> Address {
        let index = (Address::of(self) - Address::of(&self.region().chunks)) / size_of::<Self>();
        self.region().start() + index * CHUNK
    }

    /// Its bit in the region's maps.
    pub fn bit(&self) -> u128 {
        1 << self.start().chunk_in_region()
    }

    /// The page of the header that describes this chunk's spans, if it can be paged by itself.
    pub fn descriptor_page(&self) -> Option<Address> {
        (os::page_size() == os::MIN_PAGE).then(|| self.region().descriptor(self.start()))
    }
}

/// The regions of one pool, and the key to their guarded state. It must stay where it is once it has any.
pub struct Regions {
    all: List<Guarded<ChunkMaps>>,
    rosters: List<GuardedRoster>,
    /// That of the newest region.
    last: Entry,
}

impl Regions {
    pub const EMPTY: Self = Self {
        all: List::EMPTY,
        rosters: List::EMPTY,
        last: Entry {
            roster: None,
            place: 0,
        },
    };

    /// Takes on a new region, for good.
    pub fn push(&mut self, region: &'static Region) {
        _ = (region.owner).compare_exchange(0, Address::of(self).0, Relaxed, Relaxed);
        // The header has the first chunk's place.
        self[&region.maps].empty = !1;
        self.all.push_back(&region.maps);
        let (roster, place) = match self.last.roster {
            Some(roster) if self.last.place + 1 < REGIONS_PER_ROSTER => {
                (roster, self.last.place + 1)
            }
            _ => {
                self.rosters.push_back(&region.roster);
                (&region.roster, 0)
            }
        };
        self[roster].enter(place, region);
        self.last = Entry {
            roster: Some(roster),
            place,
        };
        self[&region.entry] = self.last;
    }

    /// Call whenever the state of one of its chunks changes.
    #[inline]
    pub fn note_change(&mut self, region: &Region) {
        if let Entry {
            roster: Some(roster),
            place,
        } = self[&region.entry]
        {
            self[roster].note_change(place);
        }
    }

    /// The first run that `look` finds. Where it finds none it gives the longest that there is, and is not
    /// asked again for a longer one until the region has changed.
    pub fn first_fit(
        &mut self,
        among: Among,
        len: Slices,
        look: impl Fn(&Self, &'static Region) -> Result<Run, Slices>,
    ) -> Option<Run> {
        let mut next = self.rosters.first();
        while let Some(roster) = next {
            let mut from = 0;
            while let Some((place, region)) = self[roster].candidate(from, among, len) {
                match look(self, region) {
                    Ok(run) => return Some(run),
                    Err(longest) => self[roster].note_longest(place, among, longest),
                }
                from = place + 1;
            }
            next = self.rosters.after(roster);
        }
        None
    }

    /// The region that follows another, or the first.
    pub fn after(&self, region: Option<&Region>) -> Option<&'static Region> {
        let next = region.map_or(self.all.first(), |region| self.all.after(&region.maps));
        next.map(Guarded::region)
    }

    pub fn iter(&self) -> impl Iterator<Item = &'static Region> {
        self.all.iter().map(Guarded::region)
    }

    #[inline]
    fn state<T>(&self, guarded: &Guarded<T>) -> *mut T {
        if guarded.region().owner.load(Relaxed) != Address::of(self).0 {
            os::fatal("heap corruption in the region", guarded.region().start());
        }
        guarded.state.get()
    }
}

impl<T> Index<&Guarded<T>> for Regions {
    type Output = T;

    fn index(&self, guarded: &Guarded<T>) -> &T {
        // SAFETY: the header is ours, so every reference to its state borrows from `self`.
        unsafe { &*self.state(guarded) }
    }
}

impl<T> IndexMut<&Guarded<T>> for Regions {
    fn index_mut(&mut self, guarded: &Guarded<T>) -> &mut T {
        // SAFETY: as above.
        unsafe { &mut *self.state(guarded) }
    }
}

/// Pools come in pairs, of which the first is dense and the second sparse.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PoolId(pub u16);

impl PoolId {
    pub fn is_dense(self) -> bool {
        self.0.is_multiple_of(2)
    }
}

/// The bytes of the header that describe one slice.
pub const DESCRIPTOR: usize = os::MIN_PAGE / SLICES_PER_CHUNK;

#[repr(align(4096))]
struct Descriptors([AtomicU8; REGION / SLICE * DESCRIPTOR]);

/// The header of a region. Once in a pool it is never unmapped. Zeroes are a valid state of every field.
#[repr(C)]
pub struct Region {
    /// A tag changes only while its slice has one owner, so the order of a block's hand-overs orders it.
    tags: [AtomicU8; REGION / SLICE],
    pub pool: PoolId,
    /// The address of its [`Regions`].
    owner: AtomicUsize,
    pub maps: Guarded<ChunkMaps>,
    entry: Guarded<Entry>,
    /// It is in use only in the first region that it lists.
    roster: GuardedRoster,
    chunks: [Chunk; CHUNKS_PER_REGION],
    descriptors: Descriptors,
}

impl Region {
    /// Maps the header of a new region. Its chunks are mapped one by one, as they are needed.
    pub fn create(pool: PoolId) -> Option<&'static Self> {
        let len = Self::header_len();
        let start = place_header(len)?;
        if !directory::add_region(start) {
            // SAFETY: nothing knows of the header yet.
            unsafe { os::unmap(start, len) };
            return None;
        }
        os::advise(start, len, Advice::SmallPages);
        // SAFETY: the header was mapped just now, and nothing else refers to it.
        let region = unsafe { &mut *start.pointer::<Self>() };
        region.pool = pool;
        // Under the pool's lock, a page fault would make all threads wait for any call to `mmap` or the like.
        (region.chunks.iter_mut()).for_each(|chunk| *chunk.state.get_mut() = ChunkState::default());
        Some(region)
    }

    /// Undoes [`create`](Self::create).
    ///
    /// # Safety
    ///
    /// A region starts there. No pool has taken it on, and no reference to it is used again.
    pub unsafe fn destroy(start: Address) {
        directory::remove_region(start);
        // SAFETY: the caller gives the header up, and no chunk was mapped.
        unsafe { os::unmap(start, Self::header_len()) };
    }

    pub fn header_len() -> usize {
        size_of::<Self>().next_multiple_of(os::page_size())
    }

    /// # Safety
    ///
    /// The address lies in a region.
    #[inline(always)]
    pub unsafe fn containing(address: Address) -> &'static Self {
        // SAFETY: a region starts with its header, which stays mapped.
        unsafe { &*address.align_down(REGION).pointer() }
    }

    pub fn start(&self) -> Address {
        Address::of(self)
    }

    #[inline(always)]
    pub fn tag(&self, address: Address) -> Tag {
        Tag(self.tags[address.slice_in_region()].load(Relaxed))
    }

    /// Where the slice at an address is described.
    #[inline(always)]
    pub fn descriptor(&self, address: Address) -> Address {
        Address::of(&self.descriptors.0) + address.slice_in_region() * DESCRIPTOR
    }

    /// The slice that a descriptor stands for.
    #[inline(always)]
    pub fn slice_of(&self, descriptor: Address) -> Address {
        self.start() + (descriptor - Address::of(&self.descriptors)) * (SLICE / DESCRIPTOR)
    }

    pub fn chunk(&self, index: usize) -> &Chunk {
        &self.chunks[index % CHUNKS_PER_REGION]
    }

    /// The chunks whose bits are set.
    pub fn chunks(&self, map: u128) -> impl Iterator<Item = &Chunk> {
        bits::positions(map).map(|index| self.chunk(index))
    }

    /// The start and length of each stretch of chunks whose bits are set.
    pub fn stretches(&self, map: u128) -> impl Iterator<Item = (Address, usize)> {
        bits::runs(map).map(|(first, count)| (self.start() + first * CHUNK, count * CHUNK))
    }

    pub fn run(&'static self, start: Address, len: Slices) -> Run {
        let region = self;
        Run { region, start, len }
    }
}

/// Consecutive slices of one region.
#[derive(Clone, Copy)]
pub struct Run {
    pub region: &'static Region,
    pub start: Address,
    pub len: Slices,
}

impl Run {
    pub fn end(self) -> Address {
        self.start + self.len.bytes()
    }

    /// The start of each slice.
    pub fn slices(self) -> impl Iterator<Item = Address> {
        (0..self.len.0).map(move |slice| self.start + slice * SLICE)
    }

    /// Each chunk that the run touches, with the run's slices in it.
    pub fn chunks(self) -> impl Iterator<Item = (&'static Chunk, u64)> {
        let mut next = self.start;
        std::iter::from_fn(move || {
            let start = next;
            next = self.end().min(start.align_down(CHUNK) + CHUNK);
            let mask = bits::range(start.slice_in_chunk(), (next - start) / SLICE) as u64;
            (mask != 0).then(|| (self.region.chunk(start.chunk_in_region()), mask))
        })
    }

    pub fn tag_first(self, tag: Tag) {
        self.region.tags[self.start.slice_in_region()].store(tag.0, Relaxed);
    }

    pub fn tag_all(self, tag: Tag) {
        (self.slices()).for_each(|start| Self { start, ..self }.tag_first(tag));
    }
}

/// Maps a header where the rest of its region is likely to stay free: well below the kernel's own
/// choices, whose randomness the place inherits. Reserving the whole region would count against
/// `ulimit -v` and `mlockall`.
fn place_header(len: usize) -> Option<Address> {
    /// Leaves room below, where mappings are handed out from the bottom as under valgrind.
    const LOWEST_FIRST: usize = 128 * REGION;
    /// The last place tried. Each thread claims its own, so one that is occupied is not a lost race.
    static LAST: AtomicUsize = AtomicUsize::new(0);
    if LAST.load(Relaxed) == 0 {
        let probe = os::map(len)?;
        // SAFETY: nothing knows of the probe.
        unsafe { os::unmap(probe, len) };
        let first = Address(probe.0 - probe.0 / 256).align_down(REGION);
        _ = LAST.compare_exchange(0, first.0.max(LOWEST_FIRST), Relaxed, Relaxed);
    }
    let mut stride = REGION;
    let below = |last: usize, stride| (last > stride).then(|| last - stride);
    while let Ok(last) = LAST.try_update(Relaxed, Relaxed, |last| below(last, stride)) {
        let start = Address(last - stride);
        match os::map_at(start, len) {
            Ok(()) => return Some(start),
            Err(MapError::Occupied) => stride *= 2,
            Err(MapError::NoMemory) => {
                // Or a program that keeps asking would use up the places.
                _ = LAST.compare_exchange(start.0, last, Relaxed, Relaxed);
                break;
            }
        }
    }
    // Only the kernel knows where there is room now.
    let start = os::map_aligned(REGION, REGION)?;
    // SAFETY: nothing knows of the mapping.
    unsafe { os::unmap(start + len, REGION - len) };
    Some(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_cut_at_chunk_boundaries() {
        let region = Region::create(PoolId(0)).unwrap();
        let run = region.run(region.start() + (CHUNK - SLICE), Slices(67));
        let pieces = run.chunks().map(|(chunk, mask)| (chunk.bit(), mask));
        assert!(pieces.eq([(1, 1 << 63), (2, u64::MAX), (4, 0b11)]));
        assert_eq!(region.run(run.start, Slices(0)).chunks().count(), 0);
    }
}
