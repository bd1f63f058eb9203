//! The fast paths, and the choice between small blocks, large blocks and mappings.

use std::alloc::Layout;
use std::ptr;

use spanlock_profiler::heap as profile;

use super::class::{Class, MAX_SMALL};
use super::kind::Kind;
use super::large::{self, Fresh, Purpose};
use super::purge::Method;
use super::region::{Region, Tag};
use super::sampling::{allocate_sampled, count, is_sampled, record};
use super::thread::{self, local};
use super::units::{ADDRESS_SPACE, Address, CHUNK};
use super::{chores, mapping};

/// Keeps the call before it from becoming a jump, which would drop the caller from a sampled stack.
#[inline(always)]
pub fn keep_frame() {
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
pub fn pop(class: Class) -> *mut u8 {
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
pub fn allocate_slowly(size: usize, align: usize, purpose: Purpose) -> (*mut u8, bool) {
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
pub unsafe fn push(class: Class, block: Address) {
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
