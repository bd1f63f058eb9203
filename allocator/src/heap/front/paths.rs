//! The fast paths of allocating and freeing, and the slow paths that they fall into.
//!
//! The slow ones are `extern "C"` so that callers know that they do not unwind.

use std::alloc::Layout;
use std::ptr::null_mut;

use super::thread::{Local, StdTls, Tls};
use crate::heap::central::block::{self, Block, Purpose};
use crate::heap::layout::{ADDRESS_SPACE, CHUNK, Class, MAX_SMALL, MAX_UNCOLOURED, Region};
use crate::heap::os::Address;
use crate::heap::pages;
use crate::heap::policy::{self, LEAST_GUESSED, Plan};
use crate::heap::upkeep::{self, Occasion};

/// Keeps the call before it from becoming a jump, which would drop the caller from a sampled stack.
#[inline(always)]
pub fn keep_frame<T>(result: T) -> T {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("", options(nomem, nostack, preserves_flags)) };
    result
}

/// Allocates for a power-of-two alignment and any size. A size of zero gives a block of its own too.
#[inline(always)]
pub fn allocate<T: Tls>(size: usize, align: usize) -> *mut u8 {
    match Class::tabled(size, align) {
        Some(class) if T::local().count(size) => pop::<T>(class),
        _ => keep_frame(allocate_other::<T>(size, align)),
    }
}

/// Where [`allocate_at_once`] gave up.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Miss {
    /// Before it counted the request towards the next sample.
    Uncounted,
    /// At an empty magazine.
    Counted,
}

/// The part of [`allocate`] that makes no call. A caller with more to do after a failure can put that with
/// the rest, which is [`allocate_after`], and needs no frame of its own.
#[inline(always)]
pub fn allocate_at_once<T: Tls>(size: usize, align: usize) -> Result<*mut u8, Miss> {
    let class = Class::tabled(size, align).filter(|_| T::local().count(size));
    // SAFETY: the magazine is this thread's.
    let block = unsafe { T::local().magazine(class.ok_or(Miss::Uncounted)?).pop() };
    Ok(Address(block.ok_or(Miss::Counted)?).pointer())
}

/// Serves the request that [`allocate_at_once`] did not.
#[inline(always)]
pub fn allocate_after<T: Tls>(miss: Miss, size: usize, align: usize) -> *mut u8 {
    match (miss, Class::tabled(size, align)) {
        (Miss::Counted, Some(class)) => refill::<T>(class),
        _ => allocate_any::<T>(size, align),
    }
}

#[inline(never)]
extern "C" fn allocate_other<T: Tls>(size: usize, align: usize) -> *mut u8 {
    allocate_any::<T>(size, align)
}

#[inline(always)]
fn allocate_any<T: Tls>(size: usize, align: usize) -> *mut u8 {
    match Class::of(policy::padded(size, align), align) {
        Some(class) if T::local().count(size) => match class.is_coloured() {
            true => pop_coloured::<T>(class, size, align),
            false => pop::<T>(class),
        },
        _ => allocate_slowly(T::local(), size, align, Purpose::Plain).0,
    }
}

#[inline(never)]
extern "C" fn pop_coloured<T: Tls>(padded: Class, size: usize, align: usize) -> *mut u8 {
    let class = T::local().class_for(padded, size, align);
    match pop::<T>(class) {
        block if block.is_null() => block,
        block => (Block::Small(class).with_colour(Address::of(block), size, align)).pointer(),
    }
}

#[inline(always)]
pub fn pop<T: Tls>(class: Class) -> *mut u8 {
    // SAFETY: the magazine is this thread's. It holds addresses of blocks, and none is null.
    unsafe {
        let Some(block) = T::local().magazine(class).pop() else {
            return refill::<T>(class);
        };
        std::hint::assert_unchecked(block != 0);
        Address(block).pointer()
    }
}

#[cold]
#[inline(never)]
extern "C" fn refill<T: Tls>(class: Class) -> *mut u8 {
    with_retry(class.size(), || T::local().refill(class)).map_or(null_mut(), Address::pointer)
}

/// Tries again with everything free unmapped, which is what an address-space limit needs, unless that
/// cannot make room for `size`.
#[inline(always)]
fn with_retry<T>(size: usize, attempt: impl Fn() -> Option<T>) -> Option<T> {
    attempt().or_else(|| {
        if pages::is_hopeless(size) {
            return None;
        }
        upkeep::release(&Plan::OUT_OF_MEMORY);
        attempt()
    })
}

/// Allocates a block whose first `size` bytes are zero.
#[inline]
pub fn allocate_zeroed<T: Tls>(size: usize, align: usize) -> *mut u8 {
    let (block, zero) = match size {
        ..=MAX_SMALL => (allocate::<T>(size, align), false),
        _ => allocate_slowly(T::local(), size, align, Purpose::Zeroed),
    };
    // SAFETY: the block is ours until we return it.
    unsafe {
        match size {
            _ if block.is_null() || zero => {}
            ..LEAST_GUESSED => block.write_bytes(0, size),
            _ => block::clear(Address::of(block), size),
        }
    }
    block
}

/// Allocates a block that will be written from end to end, so that it comes from pre-zeroed chunks.
/// Returns it, and whether it is known to be zero.
#[inline]
pub fn allocate_to_fill(layout: Layout) -> (*mut u8, bool) {
    let (size, align) = (layout.size(), layout.align());
    if size <= MAX_UNCOLOURED {
        return (allocate::<StdTls>(size, align), false);
    }
    keep_frame(allocate_slowly(
        StdTls::local(),
        size,
        align,
        Purpose::Filled,
    ))
}

/// Allocates and counts a block of any kind. Returns it, and whether it is known to be zero.
#[cold]
#[inline(never)]
pub fn allocate_slowly(
    local: &Local,
    size: usize,
    align: usize,
    purpose: Purpose,
) -> (*mut u8, bool) {
    if size.max(align) >= ADDRESS_SPACE / 2 {
        return (null_mut(), false);
    }
    let size = size.max(1);
    let sampled = local.is_sampled(size);
    let class = Class::of(purpose.padded(size, align), align);
    let class = class.map(|padded| local.class_for(padded, size, align));
    let Some((start, zero)) = with_retry(size, || match class {
        None => block::allocate(local.shard_for(size), size, align, purpose),
        Some(class) if sampled => block::allocate_sampled(local.shard(), class),
        Some(class) => {
            // SAFETY: the magazine is this thread's.
            let cached = unsafe { local.magazine(class).pop() }.map(Address);
            Some((cached.or_else(|| local.refill(class))?, false))
        }
    }) else {
        return (null_mut(), false);
    };
    // SAFETY: the block was allocated just now, and if sampled then not in an ordinary span.
    let block = unsafe {
        finish(start, size, sampled);
        Block::at(start)
    };
    (block.with_colour(start, size, align).pointer(), zero)
}

/// Enters a block in the heap profile if it was picked, and sees to the work that making it left.
///
/// # Safety
///
/// The block is live and the caller's. If it was picked, it is not in an ordinary span.
pub unsafe fn finish(block: Address, size: usize, sampled: bool) {
    if sampled && spanlock_profiler::heap::allocated(block.0, size) {
        // SAFETY: the block is live and the caller's.
        unsafe { Block::at(block) }.set_sampled(true);
    }
    upkeep::answer_doorbell(Occasion::Other);
}

/// The class of a block in an ordinary span that has no colour, and so fills it.
///
/// # Safety
///
/// The block is live and does not start on a chunk, as all outside the regions do.
#[inline(always)]
pub unsafe fn filled_class(block: Address) -> Option<Class> {
    // SAFETY: the caller's promise puts it in a region.
    let tag = unsafe { Region::containing(block) }.tag(block);
    tag.class().filter(|class| !class.is_coloured())
}

/// Frees a block. Null costs the others nothing, since it too starts on a chunk.
///
/// # Safety
///
/// The block is null, or came from this heap, is live, and is not used again.
#[inline(always)]
pub unsafe fn free<T: Tls>(block: *mut u8) {
    let block = Address::of(block);
    // SAFETY: the caller gives up a live block, and each branch has tested what else it needs.
    unsafe {
        if block.is_aligned(CHUNK) {
            std::hint::cold_path();
            if block.0 != 0 {
                free_slowly::<T>(block);
            }
        } else if let Some(class) = filled_class(block) {
            push::<T>(class, block);
        } else {
            free_slowly::<T>(block);
        }
    }
}

#[cold]
#[inline(never)]
unsafe extern "C" fn free_slowly<T: Tls>(address: Address) {
    // SAFETY: the caller gives up a live block.
    unsafe {
        let block = Block::at(address);
        let start = block.without_colour(address);
        match block {
            Block::Small(class) => push::<T>(class, start),
            _ => T::local().free_uncached(block, start),
        }
    }
}

/// # Safety
///
/// The block is live in an ordinary span of this class, has no colour, and the caller gives it up.
#[inline(always)]
pub unsafe fn push<T: Tls>(class: Class, block: Address) {
    // SAFETY: the magazine is this thread's, and the caller's promise is the rest.
    unsafe {
        if T::local().magazine(class).push(block.0).is_err() {
            overflow::<T>(block, class);
        }
    }
}

#[cold]
#[inline(never)]
unsafe extern "C" fn overflow<T: Tls>(block: Address, class: Class) {
    // SAFETY: the caller gives up a live block of this class.
    unsafe { T::local().overflow(class, block) }
}
