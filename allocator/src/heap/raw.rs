//! The heap for callers that do not pass a size when they free, as C's do not.
//!
//! Failure is null, and `errno` is left alone. Every alignment is a power of two.

use super::class::Class;
use super::units::Address;
use super::{block, resize};

/// Allocates a block. A size of zero gives a block of its own too.
#[inline(always)]
#[must_use]
pub fn allocate(size: usize, align: usize) -> *mut u8 {
    block::allocate_any(size, align)
}

/// Allocates a block whose first `size` bytes are zero.
#[inline]
#[must_use]
pub fn allocate_zeroed(size: usize, align: usize) -> *mut u8 {
    block::allocate_any_zeroed(size, align)
}

/// Frees a block.
///
/// # Safety
///
/// The block came from this heap, is live, and is not used again.
#[inline(always)]
pub unsafe fn free(block: *mut u8) {
    // SAFETY: the caller's promise is the one that this needs.
    unsafe { block::free_any(Address::of(block)) }
}

/// The bytes that a block has room for.
///
/// # Safety
///
/// The block came from this heap, and is live.
#[inline]
#[must_use]
pub unsafe fn usable_size(block: *mut u8) -> usize {
    // SAFETY: the caller's promise is the one that this needs.
    unsafe { block::usable_size(Address::of(block)) }
}

/// Changes a block's size and keeps what fits of its contents. On failure the block stays as it was.
///
/// # Safety
///
/// The block came from this heap with at least this alignment, and is live. After success it is used
/// only through the pointer returned.
#[inline]
#[must_use]
pub unsafe fn reallocate(block: *mut u8, new_size: usize, align: usize) -> *mut u8 {
    // SAFETY: the block is live and holds its usable size. `resize` also needs that size to fill its class.
    unsafe {
        let (size, block, new_size) = (usable_size(block), Address::of(block), new_size.max(1));
        if Class::of(size, align).is_none_or(|class| class.size() == size) {
            resize::resize(block, size, align, new_size)
        } else {
            resize::change_class(block, size, align, new_size)
        }
    }
}

/// Returns free memory to the system, and says whether there was any.
pub fn release() -> bool {
    super::chores::release()
}

/// Keeps the heap on small pages, with nothing pre-zeroed, until about this much of it is resident.
pub fn set_small_heap(bytes: usize) {
    super::pool::set_small_heap(bytes);
}
