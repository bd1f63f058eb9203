//! The fast paths, and the choice between small blocks, large blocks and mappings.

use std::alloc::Layout;
use std::ptr;

use spanlock_profiler::heap as profile;

use super::bin::{BinId, Shard};
use super::class::{Class, MAX_SMALL};
use super::directory::{self, Mapping};
use super::large::{self, Fresh, Large, Purpose};
use super::purge::Method;
use super::region::{Region, Tag};
use super::thread::{self, local};
use super::units::{ADDRESS_SPACE, Address, CHUNK, SLICE};
use super::{background, chores, mapping, os};

/// Counts an allocation towards the next heap sample. Returns false, and counts nothing, if it may be it.
#[inline(always)]
fn count(size: usize) -> bool {
    if cfg!(feature = "profile") {
        let countdown = &local().countdown;
        let Some(left) = countdown.get().checked_sub(size) else {
            std::hint::cold_path();
            return false;
        };
        countdown.set(left);
    }
    true
}

/// Keeps the call before it from becoming a jump, which would drop the caller from a sampled stack.
#[inline(always)]
fn keep_frame() {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("", options(nomem, nostack, preserves_flags)) };
}

/// # Safety
///
/// The size is above zero.
#[inline(always)]
pub unsafe fn allocate(layout: Layout) -> *mut u8 {
    allocate_any(layout.size(), layout.align())
}

/// Allocates for a power-of-two alignment and any size. Zero counts as one.
#[inline(always)]
pub fn allocate_any(size: usize, align: usize) -> *mut u8 {
    if let Some(class) = Class::tabled(size, align)
        && count(size)
    {
        return pop(class);
    }
    let block = allocate_other(size, align);
    keep_frame();
    block
}

#[inline(always)]
fn pop(class: Class) -> *mut u8 {
    match local().magazine(class).pop() {
        Some(block) => {
            // SAFETY: a magazine holds addresses of blocks, and none is null.
            unsafe { std::hint::assert_unchecked(block != 0) };
            Address(block).pointer()
        }
        None => refill(class),
    }
}

#[cold]
#[inline(never)]
extern "C" fn refill(class: Class) -> *mut u8 {
    persist(|| local().refill(class)).map_or(ptr::null_mut(), Address::pointer)
}

/// Tries again with everything free unmapped, which is what an address-space limit needs.
#[inline(always)]
fn persist<T>(attempt: impl Fn() -> Option<T>) -> Option<T> {
    attempt().or_else(|| {
        chores::release_chunks(Method::Unmap);
        attempt()
    })
}

// The slow paths are `extern "C"` so that callers know that they do not unwind.
#[inline(never)]
extern "C" fn allocate_other(size: usize, align: usize) -> *mut u8 {
    match Class::of(size, align) {
        Some(class) if count(size) => pop(class),
        _ => allocate_slowly(size, align, Purpose::Plain).0,
    }
}

/// # Safety
///
/// The size is above zero.
#[inline]
pub unsafe fn allocate_zeroed(layout: Layout) -> *mut u8 {
    allocate_any_zeroed(layout.size(), layout.align())
}

#[inline]
pub fn allocate_any_zeroed(size: usize, align: usize) -> *mut u8 {
    if size > MAX_SMALL {
        let (block, zero) = allocate_slowly(size, align, Purpose::Zeroed);
        if !block.is_null() && !zero {
            // SAFETY: the block is ours until we return it.
            unsafe { large::clear(Address::of(block), size) };
        }
        return block;
    }
    let block = allocate_any(size, align);
    if !block.is_null() {
        // SAFETY: the block is ours until we return it.
        unsafe { block.write_bytes(0, size) };
    }
    block
}

/// Allocates a block that will be written from end to end, so that it comes from pre-zeroed chunks.
/// Returns it, and whether it is known to be zero.
///
/// # Safety
///
/// The size is above zero.
#[inline]
pub unsafe fn allocate_to_fill(layout: Layout) -> (*mut u8, bool) {
    if layout.size() <= MAX_SMALL {
        return (allocate_any(layout.size(), layout.align()), false);
    }
    let block = allocate_slowly(layout.size(), layout.align(), Purpose::Filled);
    keep_frame();
    block
}

/// Allocates and counts a block of any kind. Returns it, and whether it is known to be zero.
#[cold]
#[inline(never)]
fn allocate_slowly(size: usize, align: usize, purpose: Purpose) -> (*mut u8, bool) {
    let size = size.max(1);
    if size >= ADDRESS_SPACE / 2 || align >= ADDRESS_SPACE / 2 {
        return (ptr::null_mut(), false);
    }
    let sampled = is_sampled(size);
    let class = Class::of(size, align);
    if let Some(class) = class
        && !sampled
    {
        return (pop(class), false);
    }
    let Some(Fresh { start, zero }) = persist(|| match class {
        Some(class) => allocate_sampled(class),
        None if purpose == Purpose::Growing && large::is_outgrown_at(size) => {
            mapping::allocate(size, align, purpose)
        }
        None if large::fits(size, align) => large::allocate(size, align, purpose),
        None => mapping::allocate(size, align, purpose),
    }) else {
        return (ptr::null_mut(), false);
    };
    if sampled {
        // SAFETY: the block was allocated just now.
        unsafe { record(start, size) };
    }
    (start.pointer(), zero)
}

/// Counts an allocation, and says whether the heap profile wants it.
fn is_sampled(size: usize) -> bool {
    if count(size) {
        return false;
    }
    let local = local();
    let first = !local.counting.replace(true);
    if first {
        thread::start_up();
        profile::note_allocator_in_use();
    } else {
        // A program that lives on its magazines comes by nowhere else.
        background::stand_in_if_absent();
    }
    local.countdown.set(profile::next_interval());
    if first {
        is_sampled(size)
    } else {
        profile::wants_sample()
    }
}

/// Allocates a small block where its tag shows that it is sampled. It has room for its whole class.
fn allocate_sampled(class: Class) -> Option<Fresh> {
    // Powers of two keep the number of nearly empty spans down.
    match Class::of(class.size().next_power_of_two(), 1) {
        Some(class) if class.size() < SLICE => {
            let start = BinId::new(Shard::SAMPLED, class).take_one()?;
            Some(Fresh { start, zero: false })
        }
        _ => large::allocate(class.size(), SLICE, Purpose::Filled),
    }
}

/// Enters a block in the heap profile.
///
/// # Safety
///
/// The block is live, the caller's, and not in an ordinary span.
unsafe fn record(block: Address, size: usize) {
    if profile::allocated(block.0, size) {
        // SAFETY: the block is live and the caller's.
        unsafe { Kind::of(block) }.set_sampled(true);
    }
}

/// What a live block is.
#[derive(Clone, Copy)]
enum Kind {
    Small(Class),
    SampledSmall(Class),
    Large(Large),
    Mapping(Mapping),
}

impl Kind {
    /// # Safety
    ///
    /// The block is live and the caller's.
    #[inline]
    unsafe fn of(block: Address) -> Self {
        if block.is_aligned(CHUNK) {
            if let Some(mapping) = directory::mapping_at(block) {
                return Self::Mapping(mapping);
            } else if !directory::is_in_region(block) {
                os::fatal("double free or invalid pointer", block);
            }
        }
        // SAFETY: whatever is not a mapping lies in a region.
        let region = unsafe { Region::containing(block) };
        let kind = match region.tag(block) {
            Tag::LARGE | Tag::SAMPLED_LARGE if block.is_aligned(SLICE) => {
                // SAFETY: the tag says that a large block starts here.
                Some(Self::Large(unsafe { Large::at(block) }))
            }
            // A sampled span is one slice, so this descriptor is the span's.
            Tag::SAMPLED_SPAN => region
                .span(block)
                .bin()
                .map(|bin| Self::SampledSmall(bin.class())),
            tag => tag.class().map(Self::Small),
        };
        kind.unwrap_or_else(|| os::fatal("double free or invalid pointer", block))
    }

    fn size(self) -> usize {
        match self {
            Self::Small(class) | Self::SampledSmall(class) => class.size(),
            Self::Large(large) => large.size(),
            Self::Mapping(mapping) => mapping.len,
        }
    }

    /// The step in which blocks of this kind change size in place.
    fn granule(self) -> usize {
        match self {
            Self::Small(_) | Self::SampledSmall(_) => 0,
            Self::Large(_) => SLICE,
            Self::Mapping(_) => CHUNK,
        }
    }

    fn is_sampled(self) -> bool {
        match self {
            Self::Small(_) => false,
            Self::SampledSmall(_) => true,
            Self::Large(large) => large.is_sampled(),
            Self::Mapping(mapping) => mapping.sampled,
        }
    }

    /// For a small block its span decides.
    fn set_sampled(self, sampled: bool) {
        match self {
            Self::Small(_) | Self::SampledSmall(_) => {}
            Self::Large(large) => large.set_sampled(sampled),
            Self::Mapping(mapping) => directory::insert(Mapping { sampled, ..mapping }),
        }
    }
}

/// # Safety
///
/// The block is live, has this layout, and the caller gives it up.
#[inline(always)]
pub unsafe fn free(block: *mut u8, layout: Layout) {
    let block = Address::of(block);
    // SAFETY: a block with a small layout lies in a region, and its tag vouches for the class.
    unsafe {
        match Class::tabled(layout.size(), layout.align()) {
            Some(class) if Region::containing(block).tag(block) == Tag::span(class) => {
                push(class, block)
            }
            _ => free_other(block),
        }
    }
}

/// # Safety
///
/// The block is live, and the caller gives it up.
#[inline(always)]
pub unsafe fn free_any(block: Address) {
    // SAFETY: only a block that starts on a chunk can lie outside the regions.
    unsafe {
        if !block.is_aligned(CHUNK)
            && let Some(class) = Region::containing(block).tag(block).class()
        {
            push(class, block);
        } else {
            free_slowly(block);
        }
    }
}

#[inline(never)]
unsafe extern "C" fn free_other(block: Address) {
    // SAFETY: the caller gives up a live block.
    unsafe { free_any(block) }
}

/// # Safety
///
/// The block is live in an ordinary span of this class, and the caller gives it up.
#[inline(always)]
unsafe fn push(class: Class, block: Address) {
    if local().magazine(class).push(block.0).is_err() {
        // SAFETY: the caller's promise is the one that this needs.
        unsafe { overflow(block, class) }
    }
}

#[cold]
#[inline(never)]
unsafe extern "C" fn overflow(block: Address, class: Class) {
    // SAFETY: the caller gives up a live block of this class.
    unsafe { local().overflow(class, block) }
}

#[cold]
#[inline(never)]
unsafe extern "C" fn free_slowly(block: Address) {
    // SAFETY: the caller gives up a live block, and each arm gets the kind that it is for.
    unsafe {
        let kind = Kind::of(block);
        if kind.is_sampled() {
            profile::freed(block.0);
        }
        match kind {
            Kind::Small(class) => push(class, block),
            Kind::SampledSmall(class) => thread::free_uncached(class, block),
            Kind::Large(large) => large.free(),
            Kind::Mapping(mapping) => mapping::free(mapping),
        }
    }
}

/// # Safety
///
/// The block is live and the caller's.
pub unsafe fn usable_size(block: Address) -> usize {
    // SAFETY: the caller's promise is the one that this needs.
    unsafe { Kind::of(block) }.size()
}

/// # Safety
///
/// The block is live, has this layout, and is the caller's. The new size is above zero.
#[inline]
pub unsafe fn reallocate(block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
    // SAFETY: the caller's promise is the one that this needs.
    let block = unsafe { resize(Address::of(block), layout.size(), layout.align(), new_size) };
    keep_frame();
    block
}

/// Changes a block's size, and keeps its first `size` bytes or as many as fit.
///
/// # Safety
///
/// The block is live and the caller's, holds `size` bytes, and was allocated with this alignment.
#[inline(always)]
pub unsafe fn resize(block: Address, size: usize, align: usize, new_size: usize) -> *mut u8 {
    // SAFETY: a block with a small layout lies in a region. Both blocks are live, apart and long enough,
    // and then the caller gives up the old one, whose tag vouches for its class.
    unsafe {
        if let (Some(class), Some(new_class)) =
            (Class::tabled(size, align), Class::tabled(new_size, align))
        {
            if class == new_class {
                return block.pointer();
            }
            if Region::containing(block).tag(block) == Tag::span(class) && count(new_size) {
                let moved = pop(new_class);
                if !moved.is_null() {
                    copy_small(block.pointer(), moved, size.min(new_size));
                    push(class, block);
                }
                return moved;
            }
        }
        resize_other(block, size, align, new_size)
    }
}

/// Most blocks that are resized are too short to be worth a call to `memcpy`.
///
/// # Safety
///
/// The blocks are apart, and both have room for `len` bytes rounded up to a word.
#[inline(always)]
unsafe fn copy_small(from: *const u8, to: *mut u8, len: usize) {
    let last = (len - 1) & !7;
    // SAFETY: no range ends after the last word.
    unsafe {
        let copy = |offset, len| {
            to.add(offset)
                .copy_from_nonoverlapping(from.add(offset), len)
        };
        if len <= 16 {
            copy(0, 8);
            copy(last, 8);
        } else if len <= 32 {
            copy(0, 16);
            copy(last - 8, 16);
        } else {
            copy(0, len);
        }
    }
}

/// # Safety
///
/// As for [`resize`].
#[inline(never)]
unsafe extern "C" fn resize_other(
    block: Address,
    size: usize,
    align: usize,
    new_size: usize,
) -> *mut u8 {
    // Whatever block served a small layout has room for that layout's whole class.
    if Class::of(new_size, align).is_some_and(|class| Class::of(size, align) == Some(class)) {
        return block.pointer();
    }
    // SAFETY: the caller's promise covers this.
    unsafe { change_class(block, size, align, new_size) }
}

/// As [`resize`], for a block that cannot be assumed to have room for the new size.
///
/// # Safety
///
/// The block is live and the caller's, holds `size` bytes, and is aligned if the new size is not small.
#[inline]
pub unsafe fn change_class(block: Address, size: usize, align: usize, new_size: usize) -> *mut u8 {
    let moved = match Class::of(new_size, align) {
        Some(_) => allocate_any(new_size, align),
        None if new_size >= ADDRESS_SPACE / 2 => return ptr::null_mut(),
        // SAFETY: the block is live and the caller's.
        None => match unsafe { resize_without_copy(block, align, new_size) } {
            Some(block) => return block.pointer(),
            None => {
                let purpose = if (new_size / 4..new_size).contains(&size) {
                    Purpose::Growing
                } else {
                    Purpose::Plain
                };
                allocate_slowly(new_size, align, purpose).0
            }
        },
    };
    if !moved.is_null() {
        // SAFETY: both blocks are live, apart, and long enough. Then the caller gives up the old one.
        unsafe {
            moved.copy_from_nonoverlapping(block.pointer(), size.min(new_size));
            free_any(block);
        }
    }
    moved
}

/// # Safety
///
/// The block is live and the caller's, and the new size is not small.
#[inline(never)]
unsafe fn resize_without_copy(block: Address, align: usize, new_size: usize) -> Option<Address> {
    // SAFETY: the block is live and the caller's.
    let kind = unsafe { Kind::of(block) };
    if new_size <= kind.size() && kind.size() - new_size < kind.granule() {
        return Some(block);
    }
    // For the profile this frees one block and allocates another. The old address must be forgotten
    // before a move gives it up.
    let forget = || {
        if kind.is_sampled() {
            profile::freed(block.0);
            kind.set_sampled(false);
        }
    };
    let resized = match kind {
        // Copying it now is the cheapest that it will ever be.
        Kind::Large(large)
            if !large::is_outgrown_at(large.size()) && large::is_outgrown_at(new_size) =>
        {
            return None;
        }
        Kind::Large(large) if large::fits(new_size, align) && large.resize(new_size) => {
            forget();
            block
        }
        Kind::Mapping(mapping) if new_size >= CHUNK || !large::fits(new_size, align) => {
            forget();
            let mapping = Mapping {
                sampled: false,
                ..mapping
            };
            // SAFETY: the mapping is the caller's, who gives up what lies past the new size.
            unsafe { mapping::resize(mapping, new_size, align) }?
        }
        _ => return None,
    };
    if is_sampled(new_size) {
        // SAFETY: the block is live, the caller's, and not small.
        unsafe { record(resized, new_size) };
    }
    Some(resized)
}
