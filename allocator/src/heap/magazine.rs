//! Magazines: stacks of free blocks that their owner uses without a lock or a fence, and that another
//! thread can still empty when the owner has gone idle.
//!
//! The owner pops by lowering `top` and *then* reading `floor`. The other thread raises `floor`, makes
//! every thread pass a barrier, and *then* reads `top`. So either the pop sees the floor and fails, or
//! the other thread sees the pop. What lies at or below the `top` that it read is its to take.
//!
//! Everything but `pop` and `push` needs the lock of the magazine's cache.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::shim::{AtomicPtr, AtomicUsize, light_fence};

/// A place for the address of a free block.
#[derive(Default)]
#[repr(transparent)]
pub struct Slot(AtomicUsize);

impl Slot {
    #[inline(always)]
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    #[inline(always)]
    pub fn set(&self, block: usize) {
        self.0.store(block, Relaxed);
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Refused {
    /// The magazine is full or closed.
    NoRoom,
    /// The block is on top already: it was freed twice in a row.
    Repeated,
}

/// A floor that stops every pop.
pub const SHUT: *mut Slot = ptr::without_provenance_mut(usize::MAX);

/// The blocks are in `base + 1 ..= top`. The slot at `base` stays zero.
#[repr(C)]
pub struct Magazine {
    /// Only the owner writes it.
    pub(super) top: AtomicPtr<Slot>,
    /// `base` while the magazine is open, otherwise [`SHUT`].
    pub(super) floor: AtomicPtr<Slot>,
    /// The last slot that a push may fill while the magazine is open, otherwise null.
    pub(super) ceiling: AtomicPtr<Slot>,
    pub(super) base: AtomicPtr<Slot>,
}

impl Magazine {
    /// Makes an empty, closed magazine.
    ///
    /// # Safety
    ///
    /// `base` is a zeroed slot, followed by as many as any limit given to [`open`](Self::open). They
    /// serve this magazine alone and outlive it.
    pub unsafe fn new(base: *mut Slot) -> Self {
        Self {
            top: AtomicPtr::new(base),
            floor: AtomicPtr::new(SHUT),
            ceiling: AtomicPtr::new(ptr::null_mut()),
            base: AtomicPtr::new(base),
        }
    }

    /// For the owner alone.
    #[inline(always)]
    pub fn pop(&self) -> Option<usize> {
        let top = self.top.load(Relaxed);
        self.top.store(top.wrapping_sub(1), Release);
        light_fence();
        if top <= self.floor.load(Relaxed) {
            std::hint::cold_path();
            self.top.store(top, Release);
            return None;
        }
        // SAFETY: the slot is above the floor, so it is one of ours.
        Some(unsafe { &*top }.get())
    }

    /// For the owner alone.
    #[inline(always)]
    pub fn push(&self, block: usize) -> Result<(), Refused> {
        let top = self.top.load(Relaxed);
        if top >= self.ceiling.load(Relaxed) {
            std::hint::cold_path();
            return Err(Refused::NoRoom);
        }
        // SAFETY: `top` is below the ceiling, so it and the next are slots of ours.
        let (below, slot) = unsafe { (&*top, top.add(1)) };
        if below.get() == block {
            std::hint::cold_path();
            return Err(Refused::Repeated);
        }
        // SAFETY: as above.
        unsafe { &*slot }.set(block);
        // Pairs with the Acquire in `len`: whoever takes the block sees the slot, and the block's last use.
        self.top.store(slot, Release);
        Ok(())
    }

    /// Makes pops and pushes fail. After a barrier on every thread, [`blocks`](Self::blocks) can be taken.
    pub fn close(&self) {
        self.floor.store(SHUT, Relaxed);
        self.ceiling.store(ptr::null_mut(), Relaxed);
    }

    /// Lets the owner pop, and push until the magazine holds `limit` blocks.
    pub fn open(&self, limit: usize) {
        let base = self.base.load(Relaxed);
        self.floor.store(base, Relaxed);
        self.ceiling.store(base.wrapping_add(limit), Relaxed);
    }

    pub fn len(&self) -> usize {
        // Pairs with the Release stores in `pop` and `push`. A pop that is about to fail is below `base`.
        let top = self.top.load(Acquire);
        top.addr().saturating_sub(self.base.load(Relaxed).addr()) / size_of::<Slot>()
    }

    /// The blocks, oldest first.
    pub fn blocks(&self) -> &[Slot] {
        // SAFETY: no magazine holds more blocks than it has slots.
        unsafe { self.slots(self.len()) }
    }

    /// # Safety
    ///
    /// The magazine has that many slots.
    pub unsafe fn slots(&self, count: usize) -> &[Slot] {
        // SAFETY: the caller vouches for the count, and the caller of `new` for the memory.
        unsafe { std::slice::from_raw_parts(self.base.load(Relaxed).add(1), count) }
    }

    /// For the owner alone.
    ///
    /// # Safety
    ///
    /// The first `len` slots hold free blocks that are the caller's to give.
    pub unsafe fn set_len(&self, len: usize) {
        self.top
            .store(self.base.load(Relaxed).wrapping_add(len), Relaxed);
    }

    /// Drops the oldest blocks, which have been given away. For the owner alone.
    pub fn forget_oldest(&self, count: usize) {
        let blocks = self.blocks();
        let kept = blocks.get(count..).unwrap_or_default();
        for (to, from) in blocks.iter().zip(kept) {
            to.set(from.get());
        }
        // SAFETY: the blocks that stay were moved to the front.
        unsafe { self.set_len(kept.len()) };
    }
}
