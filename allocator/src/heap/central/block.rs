//! Blocks that pass no magazine: making them, telling what a block is, and resizing and freeing it.

use super::{bin, density};
use crate::heap::layout::directory::{self, Mapping};
use crate::heap::layout::{CHUNK, Class, Region, Run, SLICE, Shard, Slices, Span, Tag};
use crate::heap::os::{self, Address};
use crate::heap::pages::{self, DENSE, DOORBELL, Pool, Reasons, Usage, mapping, room, shards};
use crate::heap::policy::{self, Group};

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

impl Purpose {
    /// What to ask of a span or a pool. A block that is filled from end to end needs no colour.
    #[inline]
    pub fn padded(self, size: usize, align: usize) -> usize {
        match self {
            Self::Filled => size,
            _ => policy::padded(size, align),
        }
    }
}

/// A new block, and whether it is known to be zero.
pub type NewBlock = (Address, bool);

/// Allocates a block that is not small.
pub fn allocate(shard: Shard, size: usize, align: usize, purpose: Purpose) -> Option<NewBlock> {
    let spare = || shards::pools_of(shard).dense.spare_bytes();
    let outgrown = purpose == Purpose::Growing && policy::outgrows_runs(size, spare());
    if policy::fits_a_run(size, align) && !outgrown {
        allocate_run(shard, size, purpose.padded(size, align), align, purpose)
    } else {
        allocate_mapping(mapping::length_for(size), align, purpose)
    }
}

/// Allocates a small block where its tag can show that it is sampled. It has room for its whole class.
pub fn allocate_sampled(shard: Shard, class: Class) -> Option<NewBlock> {
    if let Some(class) = policy::sampled_class(class) {
        return Some((bin::take_one(Shard::SAMPLED, class)?, false));
    }
    let (start, zero) = allocate_run(shard, class.size(), class.size(), SLICE, Purpose::Plain)?;
    // SAFETY: the run was allocated just now, and lies in a region.
    unsafe { Span::at(Region::containing(start), start).set_stand_in(Some(class)) };
    Some((start, zero))
}

fn allocate_run(
    shard: Shard,
    size: usize,
    padded: usize,
    align: usize,
    purpose: Purpose,
) -> Option<NewBlock> {
    let (len, group) = (
        Slices::covering(padded),
        Group::of(size, purpose == Purpose::Zeroed),
    );
    let is_guessed = matches!(purpose, Purpose::Plain | Purpose::Zeroed);
    let pools = shards::pools_of(shard);
    let pool = match purpose {
        Purpose::Filled => Some(DENSE),
        Purpose::Growing => Some(pools.dense),
        _ => density::pool_to_reuse(pools, group),
    };
    let reused = pool.and_then(|pool| {
        (pool.reuse(len, align)).or_else(|| bin::trim_emptied().then(|| pool.reuse(len, align))?)
    });
    let grant = match purpose {
        Purpose::Filled => reused.or_else(|| DENSE.allocate(len, align, Usage::Filled)),
        _ if reused.is_some() => reused.inspect(|grant| shards::note_reuse(shard, grant.run())),
        _ if !is_guessed || density::expects_filling(group, len.bytes()) => {
            pools.dense.allocate(len, align, Usage::Unknown)
        }
        _ => (pools.sparse.allocate(len, align, Usage::Unknown))
            .inspect(|probe| density::offer_probe(group, probe.run().start, size)),
    }?;
    let run = grant.run();
    // SAFETY: the pool gave us the run.
    unsafe { Span::at(run.region, run.start).set_slices(len) };
    run.tag_first(Tag::LARGE);
    Some((run.start, grant.zero))
}

fn allocate_mapping(len: usize, align: usize, purpose: Purpose) -> Option<NewBlock> {
    let reuse = |sparse| mapping::reuse(len, align, sparse, purpose == Purpose::Growing);
    let group = match purpose {
        Purpose::Zeroed => Group::of(len, true),
        _ => Group::MAPPINGS,
    };
    if let Some(start) = (purpose != Purpose::Zeroed).then(|| reuse(false)).flatten() {
        return Some((start, false));
    }
    let is_guessed = len >= CHUNK && matches!(purpose, Purpose::Plain | Purpose::Zeroed);
    let sparse = len < CHUNK || is_guessed && !density::expects_filling(group, len);
    let block = reuse(sparse).map(|start| (start, false)).or_else(|| {
        let start = mapping::map(len, align, || {
            pages::make_room(len);
            // Huge pages could take it past the limit even if it is barely touched.
            sparse || is_guessed && len > room::get().left
        });
        Some((start?, true))
    });
    match block {
        Some((start, _)) if is_guessed && sparse => density::offer_probe(group, start, len),
        None if purpose == Purpose::Plain && !sparse => density::credit().refund_mapping(),
        _ => {}
    }
    block
}

/// Zeroes a block that may have been used before. Writing is quicker on huge pages, and where most pages
/// were written. Elsewhere the kernel takes the few that were, and the rest stay untouched.
///
/// # Safety
///
/// The block is live and the caller's, and holds `size` bytes.
pub unsafe fn clear(start: Address, size: usize) {
    let page = os::page_size();
    let first = (start + (page - 1)).align_down(page);
    let end = (start + size).align_down(page);
    // SAFETY: what is not a mapping lies in a region. Every range lies in the block, and the one that is
    // discarded is whole pages.
    unsafe {
        let in_sparse_pool = || !Region::containing(start).pool.is_dense();
        let sparse = directory::mapping_at(start).map_or_else(in_sparse_pool, |it| it.sparse)
            && first < end
            && !looks_written(first, (end - first) / page, page);
        if sparse && os::discard(first, end - first) {
            start.pointer::<u8>().write_bytes(0, first - start);
            end.pointer::<u8>().write_bytes(0, start + size - end);
        } else {
            start.pointer::<u8>().write_bytes(0, size);
        }
    }
}

/// Whether most of a sample of pages hold something. That is quicker than asking the kernel, and reading
/// an untouched page takes no memory.
///
/// # Safety
///
/// The pages are the caller's.
unsafe fn looks_written(first: Address, pages: usize, page: usize) -> bool {
    policy::is_mostly_written(pages, |index| {
        let lines = (first + index * page).pointer::<[u64; 8]>();
        // An earlier block may have left padding here. For all that the compiler knows, this fills it.
        // SAFETY: it does nothing.
        unsafe { std::arch::asm!("/* {} */", in(reg) lines, options(nostack, preserves_flags)) };
        // SAFETY: the line is in the page, whose bytes all have values now.
        let line = |at| unsafe { lines.add(at).read() };
        (0..page / 64).any(|at| line(at).into_iter().fold(0, |any, word| any | word) != 0)
    })
}

/// What a live block is.
#[derive(Clone, Copy)]
pub enum Block {
    Small(Class),
    SampledSmall(Class),
    /// A run in the place of a sampled block of this class. It is resized as that would be, or being
    /// sampled once would change its chance of being sampled again.
    StandIn(Run, Class),
    Large(Run),
    Mapping(Mapping),
}

impl Block {
    /// # Safety
    ///
    /// The block is live and the caller's. The address is its start, with or without its colour.
    #[inline]
    pub unsafe fn at(start: Address) -> Self {
        let invalid = || os::fatal("double free or invalid pointer", start);
        if start.is_aligned(CHUNK) {
            match directory::mapping_at(start) {
                Some(mapping) => return Self::Mapping(mapping),
                None if !directory::is_in_region(start) => return invalid(),
                None => {}
            }
        }
        // SAFETY: whatever is not a mapping lies in a region.
        let region = unsafe { Region::containing(start) };
        let (span, page) = (Span::at(region, start), start.align_down(os::MIN_PAGE));
        let block = match region.tag(start) {
            Tag::LARGE | Tag::SAMPLED_LARGE if page.is_aligned(SLICE) => {
                let run = region.run(page, span.slices());
                Some((span.bin()).map_or(Self::Large(run), |bin| Self::StandIn(run, bin.class)))
            }
            // A sampled span is one slice, so this descriptor is the span's.
            Tag::SAMPLED_SPAN => span.bin().map(|bin| Self::SampledSmall(bin.class)),
            tag => tag.class().map(Self::Small),
        };
        block.unwrap_or_else(invalid)
    }

    #[inline]
    fn size(self) -> usize {
        match self {
            Self::Small(class) | Self::SampledSmall(class) | Self::StandIn(_, class) => {
                class.size()
            }
            Self::Large(run) => run.len.bytes(),
            Self::Mapping(mapping) => mapping.len,
        }
    }

    /// Whether it may be handed out with a colour. A mapping is known by starting on a chunk.
    #[inline]
    fn is_coloured(self) -> bool {
        match self {
            Self::Small(class) | Self::StandIn(_, class) => class.is_coloured(),
            Self::Large(_) => true,
            Self::SampledSmall(_) | Self::Mapping(_) => false,
        }
    }

    /// Where the program gets the `size` bytes of a block that begins at `start`.
    #[inline]
    pub fn with_colour(self, start: Address, size: usize, align: usize) -> Address {
        match self.is_coloured() {
            true => start + policy::colour(start, self.size() - size, align),
            false => start,
        }
    }

    /// Where it begins, from the address that the program has.
    #[inline]
    pub fn without_colour(self, address: Address) -> Address {
        match self.is_coloured() {
            true => address.align_down(os::MIN_PAGE),
            false => address,
        }
    }

    /// Its bytes from the address that the program has.
    #[inline]
    pub fn room(self, address: Address) -> usize {
        self.size() - (address - self.without_colour(address))
    }

    /// Whether a new block for `size`, padding included, would be of this one's size.
    pub fn is_right_for(self, size: usize, align: usize) -> bool {
        match self {
            Self::Small(class) | Self::StandIn(_, class) => Class::of(size, align) == Some(class),
            Self::SampledSmall(_) => false,
            Self::Large(run) => Slices::covering(size) == run.len,
            Self::Mapping(mapping) => {
                Class::of(size, align).is_none()
                    && size <= mapping.len
                    && mapping.len - size < CHUNK
            }
        }
    }

    pub fn is_sampled(self) -> bool {
        match self {
            Self::Small(_) => false,
            Self::SampledSmall(_) => true,
            Self::StandIn(run, _) | Self::Large(run) => {
                run.region.tag(run.start) == Tag::SAMPLED_LARGE
            }
            Self::Mapping(mapping) => mapping.sampled,
        }
    }

    /// For a small block its span decides.
    pub fn set_sampled(self, sampled: bool) {
        match self {
            Self::Small(_) | Self::SampledSmall(_) => {}
            Self::StandIn(run, _) | Self::Large(run) => run.tag_first(if sampled {
                Tag::SAMPLED_LARGE
            } else {
                Tag::LARGE
            }),
            Self::Mapping(mapping) => directory::insert(Mapping { sampled, ..mapping }),
        }
    }

    /// Frees the block, past any cache. Returns whether that gave the pages any memory.
    ///
    /// # Safety
    ///
    /// This is the live block at `start`, and the caller gives it up.
    #[inline]
    pub unsafe fn free(self, start: Address) -> bool {
        let mut to_pages = true;
        // SAFETY: the caller's promise is the one that each of these needs.
        unsafe {
            match self {
                Self::Small(class) | Self::SampledSmall(class) => {
                    to_pages = bin::give_back(class, &[start.0.into()]);
                }
                Self::StandIn(run, _) | Self::Large(run) => {
                    Span::at(run.region, run.start).set_stand_in(None);
                    run.tag_first(Tag::NONE);
                    Pool::of(run).free([run]);
                }
                Self::Mapping(mapping) => {
                    if !mapping.sparse {
                        density::credit().refund_mapping();
                    }
                    mapping::free(mapping);
                }
            }
        }
        DOORBELL.ring(Reasons::FREED);
        to_pages
    }
}

/// Changes a large block's length where it is. Returns false if it has to move, or had better.
///
/// # Safety
///
/// The run is a live large block and the caller's, who gives up whatever lies `size` past its `colour`.
pub unsafe fn resize_run(shard: Shard, run: Run, colour: usize, size: usize, align: usize) -> bool {
    let outgrown = |size| policy::outgrows_runs(size, shards::pools_of(shard).dense.spare_bytes());
    // The last slice may be there only for the padding.
    let before = run.len.bytes() - SLICE;
    // Copying it now is the cheapest that it will ever be.
    if !policy::fits_a_run(size, align) || outgrown(size) && !outgrown(before) {
        return false;
    }
    let (pool, len) = (Pool::of(run), Slices::covering(colour + size));
    let start = run.start + len.min(run.len).bytes();
    let difference = run.region.run(start, Slices(len.0.abs_diff(run.len.0)));
    if len > run.len && !pool.extend(difference) {
        return false;
    }
    // SAFETY: the block is the caller's, who gives up its tail.
    unsafe {
        Span::at(run.region, run.start).set_slices(len);
        if len < run.len {
            pool.free([difference]);
            // Shrinking says that the memory is not wanted.
            pool.release_around(difference);
            DOORBELL.ring(Reasons::FREED);
        }
    }
    true
}

/// Changes a mapping's length without copying. On failure it holds what it held, where it was.
///
/// # Safety
///
/// The mapping is live and the caller's, who gives up whatever lies past `size`.
pub unsafe fn resize_mapping(mapping: Mapping, size: usize, align: usize) -> Option<Address> {
    let len = mapping::length_for(size);
    // SAFETY: the caller's promise is the one that both need.
    unsafe {
        let mapping = mapping::resize(mapping, len);
        if mapping.len >= len {
            return Some(mapping.start);
        }
        mapping::remap(mapping, len, align).inspect(|_| pages::make_room(len - mapping.len))
    }
}
