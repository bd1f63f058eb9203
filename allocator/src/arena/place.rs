//! Where an object goes, and what happens to its bytes when it is resized or given back.

use std::alloc::Layout;
use std::ptr::NonNull;

use super::chain::{Block, Usage};
use super::{AllocErr, Arena, sizes};

/// How many of the newest solos can be resized or freed early. The search reads a footer in each, so
/// without a bound dropping many big collections would take quadratic time.
const SOLOS_SEARCHED: usize = 32;

impl Arena {
    #[inline(always)]
    pub(super) fn place(&self, layout: Layout, usage: Usage) -> Result<NonNull<u8>, AllocErr> {
        match self.take(layout, usage) {
            Some(object) => Ok(object),
            None => self.place_elsewhere(layout, usage),
        }
    }

    #[inline(always)]
    fn take(&self, layout: Layout, usage: Usage) -> Option<NonNull<u8>> {
        match usage {
            Usage::Zeroed => self.room.take_zeroed(layout),
            Usage::Filled | Usage::Unknown => self.room.take(layout),
        }
    }

    #[cold]
    #[inline(never)]
    fn place_elsewhere(&self, layout: Layout, usage: Usage) -> Result<NonNull<u8>, AllocErr> {
        let (size, align) = (layout.size(), layout.align());
        if size == 0 {
            return Ok(layout.dangling_ptr());
        }
        let headroom = self.account().headroom();
        if size > headroom {
            return Err(AllocErr::LIMIT);
        }
        if sizes::is_solo(layout) {
            let (block, _) = Block::new(size, align, usage)?;
            return Ok(self.keep_solo(block));
        }
        let capacity = sizes::next_capacity(self.segments.newest_capacity(), size).min(headroom);
        self.open_segment(capacity, align)
            .or_else(|_| self.open_segment(size, align))?;
        let object = self.take(layout, usage);
        Ok(object.expect("a new segment fits the object that it was made for"))
    }

    #[inline]
    pub(super) fn open_segment(&self, capacity: usize, align: usize) -> Result<(), AllocErr> {
        let (block, zero) = Block::new(capacity, align.max(sizes::SEGMENT_ALIGN), Usage::Filled)?;
        // SAFETY: the block is new, and the chain keeps it until the room is restarted or dropped.
        unsafe { self.room.enter(block.start(), capacity, zero) };
        self.account().add(&block);
        self.segments.push(block);
        Ok(())
    }

    fn keep_solo(&self, block: Block) -> NonNull<u8> {
        let object = block.start();
        self.account().add(&block);
        self.solos.push(block);
        object
    }

    /// # Safety
    ///
    /// The object is live, came from this arena and has this layout. Dropping the result frees it.
    #[inline(never)]
    unsafe fn remove_solo(&self, object: NonNull<u8>) -> Option<Block> {
        let block = self.solos.remove(object, SOLOS_SEARCHED)?;
        self.account().remove(&block);
        Some(block)
    }

    /// Frees an object if it is the last in the room or a solo. Any other waits for the rest.
    ///
    /// # Safety
    ///
    /// The object is live, came from this arena and has this layout, and the caller gives it up.
    #[inline]
    pub(super) unsafe fn give_back(&self, object: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller's promise is the one that these need.
        unsafe {
            if self.room.resize_last(object, layout.size(), 0).is_none() && sizes::is_solo(layout) {
                drop(self.remove_solo(object));
            }
        }
    }
}

#[cfg(feature = "allocator-api2")]
impl Arena {
    /// Gives an object a new layout, and keeps as many of its bytes as fit.
    ///
    /// # Safety
    ///
    /// The object is live, came from this arena and has the layout `old`. Unless this fails, the
    /// caller gives it up for the result.
    #[inline]
    pub(super) unsafe fn resize(
        &self,
        object: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<u8>, AllocErr> {
        // SAFETY: the caller's promise is the one that each call needs. An object that was placed
        // while the old one is live does not overlap it.
        unsafe {
            if object.addr().get() & (new.align() - 1) == 0 {
                if let Some(object) = self.room.resize_last(object, old.size(), new.size()) {
                    return Ok(object);
                }
                if sizes::is_solo(old)
                    && let Some(result) = self.resize_solo(object, new)
                {
                    return result;
                }
                if new.size() <= old.size() {
                    return Ok(object);
                }
            }
            let moved = self.place(new, Usage::Unknown)?;
            moved.copy_from_nonoverlapping(object, old.size().min(new.size()));
            self.give_back(object, old);
            Ok(moved)
        }
    }

    /// Has the heap resize a solo, which it can often do without a copy. Returns `None` if it cannot try.
    ///
    /// # Safety
    ///
    /// As for [`Arena::resize`].
    #[cold]
    unsafe fn resize_solo(
        &self,
        object: NonNull<u8>,
        new: Layout,
    ) -> Option<Result<NonNull<u8>, AllocErr>> {
        // SAFETY: the object is live, and its block goes back on the chain below.
        let mut block = unsafe { self.remove_solo(object) }?;
        let result = if new.align() > block.align() {
            None
        } else if new.size() <= block.capacity() {
            // A block that cannot shrink still holds the object.
            _ = block.resize(new.size());
            Some(Ok(()))
        } else if new.size() > self.account().headroom() {
            Some(Err(AllocErr::LIMIT))
        } else {
            Some(block.resize(new.size()))
        };
        let object = self.keep_solo(block);
        Some(result?.map(|()| object))
    }
}
