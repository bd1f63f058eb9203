//! Changes a block's size: where it is, by moving its pages, or by copying.

use std::alloc::Layout;
use std::ptr;

use spanlock_profiler::heap as profile;

use super::block::{allocate_any, allocate_slowly, free_any, keep_frame, pop, push};
use super::class::Class;
use super::directory::Mapping;
use super::kind::Kind;
use super::large::{self, Purpose};
use super::mapping;
use super::region::{Region, Tag};
use super::sampling::{count, is_sampled, record};
use super::units::{ADDRESS_SPACE, Address, CHUNK};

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
