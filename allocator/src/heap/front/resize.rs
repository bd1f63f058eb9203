//! Changes a block's size: where it is, by moving its pages, or by copying.

use std::ptr;

use super::paths::{allocate, allocate_slowly, finish, free, pop, push};
use super::thread::{Local, Tls};
use crate::heap::central::block::{self, Block, Purpose};
use crate::heap::layout::{ADDRESS_SPACE, CHUNK, Class, Region, Tag};
use crate::heap::os::Address;
use crate::heap::{pages, policy};

/// Changes a block's size, and keeps its first `size` bytes or as many as fit.
///
/// # Safety
///
/// The block is live and the caller's, holds `size` bytes, and was allocated with this alignment.
#[inline(always)]
pub unsafe fn resize<T: Tls>(
    block: Address,
    size: usize,
    align: usize,
    new_size: usize,
) -> *mut u8 {
    // SAFETY: a block with a small layout lies in a region. Its tag vouches for its class, and no tabled
    // class is coloured.
    unsafe {
        if let (Some(class), Some(new_class)) =
            (Class::tabled(size, align), Class::tabled(new_size, align))
        {
            if class == new_class {
                return block.pointer();
            }
            if Region::containing(block).tag(block) == Tag::span(class)
                && T::local().count(new_size)
            {
                return move_small::<T>(block, class, new_class, size.min(new_size));
            }
        }
        resize_other::<T>(block, size, align, new_size)
    }
}

/// Moves the first `len` bytes of a block to one of another class, which has been counted.
///
/// # Safety
///
/// The block is live and the caller's, in an ordinary span of `class`. Neither class is coloured, and both
/// hold `len`, which is not zero.
#[inline(always)]
pub unsafe fn move_small<T: Tls>(
    block: Address,
    class: Class,
    new_class: Class,
    len: usize,
) -> *mut u8 {
    let moved = pop::<T>(new_class);
    if !moved.is_null() {
        // SAFETY: both blocks are live, apart and whole words long. Then the caller gives up the old one.
        unsafe {
            copy_small(block.pointer(), moved, len);
            push::<T>(class, block);
        }
    }
    moved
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
unsafe extern "C" fn resize_other<T: Tls>(
    block: Address,
    size: usize,
    align: usize,
    new_size: usize,
) -> *mut u8 {
    // Whatever block served a layout that gets no colour has room for that layout's whole class.
    if let Some(class) = Class::of(new_size, align)
        && !class.is_coloured()
        && Class::of(size, align) == Some(class)
    {
        return block.pointer();
    }
    // SAFETY: the caller's promise covers this.
    unsafe { change_class::<T>(block, size, align, new_size) }
}

/// As [`resize`], for a block that cannot be assumed to have room for the new size.
///
/// # Safety
///
/// The block is live and the caller's, holds `size` bytes, and has this alignment.
#[inline]
pub unsafe fn change_class<T: Tls>(
    block: Address,
    size: usize,
    align: usize,
    new_size: usize,
) -> *mut u8 {
    let padded = policy::padded(new_size, align);
    let moved = match Class::of(padded, align) {
        // SAFETY: the block is live and the caller's.
        Some(class) if class.is_coloured() && unsafe { fits(block, new_size, padded, align) } => {
            return block.pointer();
        }
        Some(_) => allocate::<T>(new_size, align),
        // An attempt would take the block out of the heap profile, and give it the freed mapping after it.
        None if policy::is_leap(size, new_size)
            && (new_size >= ADDRESS_SPACE / 2 || pages::is_hopeless(new_size - size)) =>
        {
            return ptr::null_mut();
        }
        // SAFETY: the block is live and the caller's.
        None => match unsafe { resize_without_copy(T::local(), block, align, new_size) } {
            Some(block) => return block.pointer(),
            None if policy::is_growing(size, new_size) => {
                allocate_slowly(T::local(), new_size, align, Purpose::Growing).0
            }
            None => allocate_slowly(T::local(), new_size, align, Purpose::Plain).0,
        },
    };
    if !moved.is_null() {
        // SAFETY: both blocks are live, apart, and long enough. Then the caller gives up the old one.
        unsafe {
            moved.copy_from_nonoverlapping(block.pointer(), size.min(new_size));
            free::<T>(block.pointer());
        }
    }
    moved
}

/// Whether a block has room for `size`, and is no bigger than a new one would be.
///
/// # Safety
///
/// The block is live and the caller's.
unsafe fn fits(address: Address, size: usize, padded: usize, align: usize) -> bool {
    // SAFETY: the caller's promise is the one that this needs.
    let block = unsafe { Block::at(address) };
    (block.is_right_for(padded, align) || block.is_right_for(size, align))
        && size <= block.room(address)
}

/// # Safety
///
/// The block is live and the caller's, and the new size is not small once padded.
#[inline(never)]
unsafe fn resize_without_copy(
    local: &Local,
    address: Address,
    align: usize,
    size: usize,
) -> Option<Address> {
    // SAFETY: the block is live and the caller's, who gives up what lies past the new size.
    unsafe {
        let block = Block::at(address);
        let start = block.without_colour(address);
        let colour = address - start;
        // For the profile this frees one block and allocates another. The old address must be forgotten
        // before a move gives it up.
        let forget = || {
            if block.is_sampled() {
                spanlock_profiler::heap::freed(start.0);
                block.set_sampled(false);
            }
            start
        };
        let resized = match block {
            _ if block.is_right_for(colour + size, align) => return Some(address),
            Block::Large(run) if block::resize_run(local.shard(), run, colour, size, align) => {
                forget()
            }
            Block::Mapping(mut mapping) if size >= CHUNK || !policy::fits_a_run(size, align) => {
                forget();
                mapping.sampled = false;
                block::resize_mapping(mapping, size, align)?
            }
            _ => return None,
        };
        finish(resized, size, local.is_sampled(size));
        Some(resized + colour)
    }
}
