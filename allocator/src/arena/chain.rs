//! The blocks that an arena holds, linked through their footers.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use super::AllocErr;
use crate::heap::{self, HEAP};

/// The bytes at the end of each block that are not capacity.
pub const FOOTER: usize = size_of::<Footer>();

/// What is known of how an object will be used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    /// All of it is about to be written.
    Filled,
    /// It may stay mostly untouched.
    Unknown,
    /// It must be zero, and may stay mostly untouched.
    Zeroed,
}

/// A block of the heap with space for a footer. Dropping it frees it.
pub struct Block {
    start: NonNull<u8>,
    layout: Layout,
}

impl Block {
    /// Returns a new block, and whether it is known to be zero.
    #[inline]
    pub fn new(capacity: usize, align: usize, usage: Usage) -> Result<(Self, bool), AllocErr> {
        let layout = with_footer(capacity, align)?;
        // SAFETY: the footer keeps the size above zero.
        let (start, zero) = unsafe {
            match usage {
                Usage::Filled => heap::allocate_to_fill(layout),
                Usage::Unknown => (HEAP.alloc(layout), false),
                Usage::Zeroed => (HEAP.alloc_zeroed(layout), true),
            }
        };
        let start = NonNull::new(start).ok_or(AllocErr::OUT_OF_MEMORY)?;
        Ok((Self { start, layout }, zero))
    }

    pub fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub fn capacity(&self) -> usize {
        self.layout.size() - FOOTER
    }

    #[cfg(feature = "allocator-api2")]
    pub fn align(&self) -> usize {
        self.layout.align()
    }

    /// Changes the capacity and keeps the contents. The block may move, unless this fails.
    #[cfg(feature = "allocator-api2")]
    pub fn resize(&mut self, capacity: usize) -> Result<(), AllocErr> {
        let layout = with_footer(capacity, self.align())?;
        // SAFETY: the block is live and ours, and the new layout is valid and not empty.
        let start = unsafe { HEAP.realloc(self.start.as_ptr(), self.layout, layout.size()) };
        self.start = NonNull::new(start).ok_or(AllocErr::OUT_OF_MEMORY)?;
        self.layout = layout;
        Ok(())
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the block is live, ours, and has this layout.
        unsafe { HEAP.dealloc(self.start.as_ptr(), self.layout) }
    }
}

fn with_footer(capacity: usize, align: usize) -> Result<Layout, AllocErr> {
    Layout::from_size_align(capacity.saturating_add(FOOTER), align).map_err(AllocErr::overflow)
}

type Link = Option<NonNull<Footer>>;

/// At the end, it costs no padding however the block is aligned. Packed, it allows any capacity, so
/// that a limit can be used to the byte. It also keeps the end of one block's capacity from being the
/// start of another's, which `Room` relies on.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Footer {
    start: NonNull<u8>,
    layout: Layout,
    older: Link,
}

/// A list that owns blocks, newest first. Every link points at the footer of a live block.
pub struct Chain {
    newest: Cell<Link>,
}

impl Chain {
    pub const fn new() -> Self {
        Self {
            newest: Cell::new(None),
        }
    }

    #[inline]
    pub fn push(&self, block: Block) {
        let block = ManuallyDrop::new(block);
        // SAFETY: the footer's bytes follow the capacity within the block, and need no alignment.
        unsafe {
            let footer = block.start.add(block.capacity()).cast();
            footer.write(Footer {
                start: block.start,
                layout: block.layout,
                older: self.newest.replace(Some(footer)),
            });
        }
    }

    #[inline]
    pub fn pop(&self) -> Option<Block> {
        // SAFETY: a link points at a footer.
        let Footer {
            start,
            layout,
            older,
        } = unsafe { self.newest.get()?.read() };
        self.newest.set(older);
        Some(Block { start, layout })
    }

    #[inline]
    pub fn drain(&self) -> impl Iterator<Item = Block> {
        std::iter::from_fn(|| self.pop())
    }

    pub fn newest_capacity(&self) -> Option<usize> {
        // SAFETY: a link points at a footer.
        let Footer { layout, .. } = unsafe { self.newest.get()?.read() };
        Some(layout.size() - FOOTER)
    }

    /// Takes out the block that begins at `wanted`, if it is among the newest `depth`.
    pub fn remove(&self, wanted: NonNull<u8>, depth: usize) -> Option<Block> {
        let mut link = self.newest.as_ptr();
        for _ in 0..depth {
            // SAFETY: `link` is the head or a field of a footer, and nothing holds a reference to either.
            unsafe {
                let footer = link.read_unaligned()?;
                let Footer {
                    start,
                    layout,
                    older,
                } = footer.read();
                if start == wanted {
                    link.write_unaligned(older);
                    return Some(Block { start, layout });
                }
                link = &raw mut (*footer.as_ptr()).older;
            }
        }
        None
    }
}

impl Drop for Chain {
    #[inline]
    fn drop(&mut self) {
        self.drain().for_each(drop);
    }
}
