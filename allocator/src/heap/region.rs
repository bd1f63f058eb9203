//! Regions, and the header that masking any address in one finds.

use std::cell::Cell;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use super::class::{CLASSES, Class};
use super::list::{Linked, Links};
use super::os::{self, Advice, MapError};
use super::span::Span;
use super::units::{
    Address, CHUNK, CHUNKS_PER_REGION, REGION, Run, SLICE, SLICES_PER_CHUNK, Ticks,
};
use super::{directory, pool::PoolId};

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

/// The state of a chunk, guarded by its pool's lock. Each map has a bit for each slice.
#[repr(align(64))]
pub struct Chunk {
    links: Links<Chunk>,
    pub used: Cell<u64>,
    /// Free slices that may not be zero.
    pub dirty: Cell<u64>,
    /// Slices that may take up memory.
    pub resident: Cell<u64>,
    /// Slices that have been free since the last sweep.
    pub idle: Cell<u64>,
    /// When the chunk last became empty.
    pub emptied: Cell<Ticks>,
    /// The list of partly used chunks that it is in, by longest free run; 0 for none.
    pub list: Cell<u8>,
    /// It was advised to be a huge page, and has not been split since.
    pub huge: Cell<bool>,
}

impl Linked for Chunk {
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

impl Chunk {
    pub fn region(&self) -> &'static Region {
        // SAFETY: chunks exist only in region headers.
        unsafe { Region::containing(Address::of(self)) }
    }

    /// Whether it is neither in use nor resident.
    pub fn is_fresh(&self) -> bool {
        self.used.get() | self.resident.get() == 0
    }

    pub fn index(&self) -> usize {
        (Address::of(self) - Address::of(&self.region().chunks)) / size_of::<Self>()
    }

    pub fn start(&self) -> Address {
        self.region().start() + self.index() * CHUNK
    }

    /// The range of the header that describes this chunk's spans, if it can be paged by itself.
    pub fn descriptor_page(&self) -> Option<(Address, usize)> {
        let first = Address::of(self.region().span(self.start()));
        (os::page_size() == os::MIN_PAGE).then_some((first, os::MIN_PAGE))
    }
}

#[repr(align(4096))]
struct Descriptors([Span; REGION / SLICE]);

const _: () = assert!(size_of::<Span>() * SLICES_PER_CHUNK == os::MIN_PAGE);

/// The header of a region. It is never unmapped, and zeroes are a valid state of every field.
///
/// The cells are guarded by the pool's lock. Each map has a bit for each chunk.
#[repr(C)]
pub struct Region {
    /// A tag changes only while its slice has one owner, so the order of a block's hand-overs orders it.
    tags: [AtomicU8; REGION / SLICE],
    /// Written before the region is published.
    pub pool: Cell<PoolId>,
    pub next: Cell<Option<&'static Region>>,
    /// Chunks with no slice in use.
    pub empty: Cell<u128>,
    /// Empty chunks with resident slices.
    pub spare: Cell<u128>,
    pub mapped: Cell<u128>,
    chunks: [Chunk; CHUNKS_PER_REGION],
    spans: Descriptors,
}

// SAFETY: every cell in a header is guarded by a lock, which its field or its type names.
unsafe impl Sync for Region {}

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
        // SAFETY: the header was mapped just now.
        let region = unsafe { Self::containing(start) };
        region.pool.set(pool);
        region.empty.set(!1);
        Some(region)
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

    pub fn set_tag(&self, address: Address, tag: Tag) {
        self.tags[address.slice_in_region()].store(tag.0, Relaxed);
    }

    pub fn set_tags(&self, run: Run, tag: Tag) {
        (0..run.len.0).for_each(|slice| self.set_tag(run.start + slice * SLICE, tag));
    }

    /// The descriptor of the slice at an address.
    #[inline(always)]
    pub fn span(&self, address: Address) -> &Span {
        &self.spans.0[address.slice_in_region()]
    }

    /// The slice that a descriptor stands for.
    #[inline(always)]
    pub fn slice_of(&self, span: &Span) -> Address {
        self.start() + (Address::of(span) - Address::of(&self.spans)) * (SLICE / size_of::<Span>())
    }

    pub fn chunk(&self, index: usize) -> &Chunk {
        &self.chunks[index % CHUNKS_PER_REGION]
    }
}

/// Maps a header where the rest of its region is likely to stay free: well below the kernel's own
/// choices, whose randomness the place inherits. Reserving the whole region would count against
/// `ulimit -v` and `mlockall`.
fn place_header(len: usize) -> Option<Address> {
    /// The last place that worked. Only a hint: threads that race for the next one find it occupied.
    static LAST: AtomicUsize = AtomicUsize::new(0);
    let mut last = LAST.load(Relaxed);
    if last == 0 {
        let probe = os::map(len)?;
        // SAFETY: nothing knows of the probe.
        unsafe { os::unmap(probe, len) };
        last = Address(probe.0 - probe.0 / 256).align_down(REGION).0;
    }
    let strides = (0..20).map(|doublings| REGION << doublings);
    let below = strides
        .clone()
        .filter_map(|stride| last.checked_sub(stride));
    for start in below
        .chain(strides.map(|stride| last + stride))
        .filter(|&start| start != 0)
    {
        match os::map_at(Address(start), len) {
            Ok(()) => {
                LAST.store(start, Relaxed);
                return Some(Address(start));
            }
            Err(MapError::Occupied) => {}
            Err(MapError::NoMemory) => break,
        }
    }
    None
}
