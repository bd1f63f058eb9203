//! The entry points, for callers that may bring thread-local storage of their own, and that need not pass
//! a size when they free. Failure is null, and `errno` is left alone. Every alignment is a power of two.

use std::alloc::{GlobalAlloc, Layout};

pub use super::paths::{Miss, allocate, allocate_after, allocate_at_once, allocate_zeroed, free};
pub use super::thread::{Local, NO_MAGAZINES, StdTls, Tls};
use super::{paths, resize};
use crate::heap::central::block::Block;
use crate::heap::layout::{CHUNK, Class, Region, Tag};
use crate::heap::os::Address;
pub use crate::heap::pages::set_small_heap;
pub use crate::heap::upkeep::{release_all, stop_background_thread};

/// The process's one heap as a Rust allocator, with each thread's state in `T`.
pub struct Heap<T>(pub T);

// SAFETY: the heap hands out each block once, with at least the size and alignment asked for, reports
// failure with null, and aborts where another function would unwind.
unsafe impl<T: Tls> GlobalAlloc for Heap<T> {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        allocate::<T>(layout.size(), layout.align())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        allocate_zeroed::<T>(layout.size(), layout.align())
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let start = Address::of(block);
        // SAFETY: the caller gives up a live block. One with a small layout lies in a region, and its tag
        // vouches for the class.
        unsafe {
            match Class::tabled(layout.size(), layout.align()) {
                Some(class) if Region::containing(start).tag(start) == Tag::span(class) => {
                    paths::push::<T>(class, start)
                }
                _ => free_other::<T>(block),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let (block, size, align) = (Address::of(block), layout.size(), layout.align());
        // SAFETY: the caller promises a live block of ours with this layout, and a valid new size.
        paths::keep_frame(unsafe { resize::resize::<T>(block, size, align, new_size) })
    }
}

#[inline(never)]
unsafe extern "C" fn free_other<T: Tls>(block: *mut u8) {
    // SAFETY: the caller gives up a live block.
    unsafe { free::<T>(block) }
}

/// The bytes that a block has room for.
///
/// # Safety
///
/// The block came from this heap, and is live.
#[inline]
pub unsafe fn usable_size(block: *mut u8) -> usize {
    let address = Address::of(block);
    // SAFETY: the caller's promise is the one that this needs.
    unsafe { Block::at(address) }.room(address)
}

/// Changes a block's size and keeps what fits of its contents. On failure the block stays as it was.
///
/// # Safety
///
/// The block came from this heap with at least this alignment, and is live. After success it is used
/// only through the pointer returned.
#[inline(always)]
pub unsafe fn reallocate<T: Tls>(block: *mut u8, new_size: usize, align: usize) -> *mut u8 {
    let start = Address::of(block);
    // SAFETY: the block is live, and is moved as a small one only if it fills its class.
    unsafe {
        if !start.is_aligned(CHUNK)
            && let Some(class) = paths::filled_class(start)
            && let Some(new_class) = Class::tabled(new_size, align)
        {
            if class == new_class {
                return block;
            } else if T::local().count(new_size) {
                return resize::move_small::<T>(
                    start,
                    class,
                    new_class,
                    class.size().min(new_size),
                );
            }
        }
        paths::keep_frame(reallocate_other::<T>(block, new_size, align))
    }
}

/// # Safety
///
/// As for [`reallocate`].
#[inline(never)]
unsafe extern "C" fn reallocate_other<T: Tls>(
    block: *mut u8,
    new_size: usize,
    align: usize,
) -> *mut u8 {
    // SAFETY: the block is live and holds its usable size. `resize` also needs that size to fill its class.
    unsafe {
        let (size, block, new_size) = (usable_size(block), Address::of(block), new_size.max(1));
        if Class::of(size, align).is_none_or(|class| class.size() == size) {
            resize::resize::<T>(block, size, align, new_size)
        } else {
            resize::change_class::<T>(block, size, align, new_size)
        }
    }
}
