//! Magazines: stacks of free blocks that their owner uses without a lock or a fence, and that another
//! thread can still empty when the owner has gone idle.
//!
//! The owner pops by lowering `top` and *then* reading `floor`. The other thread raises `floor`, makes
//! every thread pass a barrier, and *then* reads `top`. So either the pop sees the floor and fails, or
//! the other thread sees the pop. What lies at or below the `top` that it read is its to take.
//!
//! Everything but `pop` and `push` is private to the magazine's cache, which calls it under its lock.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

spanlock_base::shim!();
use shim::atomic::{AtomicPtr, AtomicUsize as Slot};

#[derive(Debug, PartialEq, Eq)]
pub enum Refused {
    /// The magazine is full or closed.
    NoRoom,
    /// The block is on top already: it was freed twice in a row.
    Repeated,
}

/// A floor that stops every pop.
const SHUT: *mut Slot = ptr::without_provenance_mut(usize::MAX);

/// The blocks are in `slots[1]` up to `top`. The first slot holds no block, and is called the base.
#[repr(C)]
pub struct Magazine {
    /// Only the owner writes it.
    top: AtomicPtr<Slot>,
    /// The base while the magazine is open, otherwise `SHUT`.
    floor: AtomicPtr<Slot>,
    /// The last slot that a push may fill while the magazine is open, otherwise null.
    ceiling: AtomicPtr<Slot>,
    slots: &'static [Slot],
}

impl Magazine {
    spanlock_base::const_fn! {
        /// Makes an empty, closed magazine. The first slot, if there is one, should be zero.
        pub fn new(slots: &'static [Slot]) -> Self {
            Self {
                top: AtomicPtr::new(slots.as_ptr().cast_mut()),
                floor: AtomicPtr::new(SHUT),
                ceiling: AtomicPtr::new(ptr::null_mut()),
                slots,
            }
        }
    }

    /// # Safety
    ///
    /// The caller is the owner, or the magazine is never opened.
    #[inline(always)]
    pub unsafe fn pop(&self) -> Option<usize> {
        let top = self.top.load(Relaxed);
        self.top.store(top.wrapping_sub(1), Release);
        shim::light_fence();
        if top <= self.floor.load(Relaxed) {
            std::hint::cold_path();
            self.top.store(top, Release);
            return None;
        }
        // SAFETY: the slot is above the floor, so it is one of ours.
        Some(unsafe { &*top }.load(Relaxed))
    }

    /// # Safety
    ///
    /// As for [`pop`](Self::pop).
    #[inline(always)]
    pub unsafe fn push(&self, block: usize) -> Result<(), Refused> {
        let top = self.top.load(Relaxed);
        if top >= self.ceiling.load(Relaxed) {
            std::hint::cold_path();
            return Err(Refused::NoRoom);
        }
        // SAFETY: `top` is below the ceiling, so it and the next are slots of ours.
        let (below, slot) = unsafe { (&*top, top.add(1)) };
        if below.load(Relaxed) == block {
            std::hint::cold_path();
            return Err(Refused::Repeated);
        }
        // SAFETY: as above.
        unsafe { &*slot }.store(block, Relaxed);
        // Pairs with the Acquire in `len`: whoever takes the block sees the slot, and the block's last use.
        self.top.store(slot, Release);
        Ok(())
    }

    /// Makes pops and pushes fail. After a barrier on every thread, [`blocks`](Self::blocks) can be taken.
    pub(super) fn close(&self) {
        self.floor.store(SHUT, Relaxed);
        self.ceiling.store(ptr::null_mut(), Relaxed);
    }

    /// Lets the owner pop, and push until the magazine holds `limit` blocks or is out of slots.
    pub(super) fn open(&self, limit: usize) {
        self.floor.store(self.slot(0), Relaxed);
        self.ceiling.store(self.slot(limit), Relaxed);
    }

    pub fn len(&self) -> usize {
        // Pairs with the Release stores in `pop` and `push`. A pop that is about to fail is below the base.
        let top = self.top.load(Acquire);
        top.addr().saturating_sub(self.slot(0).addr()) / size_of::<Slot>()
    }

    /// The blocks, oldest first.
    pub(super) fn blocks(&self) -> &[Slot] {
        self.slots.get(1..1 + self.len()).unwrap_or_default()
    }

    /// Has `fill` put blocks at the start of `count` slots, and say how many. For the owner alone.
    pub(super) fn refill(&self, count: usize, fill: impl FnOnce(&[Slot]) -> usize) {
        let len = fill(self.slots.get(1..1 + count).unwrap_or_default());
        self.top.store(self.slot(len), Relaxed);
    }

    /// Drops the oldest blocks, which have been given away. For the owner alone.
    pub(super) fn forget_oldest(&self, count: usize) {
        let blocks = self.blocks();
        let kept = blocks.get(count..).unwrap_or_default();
        for (to, from) in blocks.iter().zip(kept) {
            to.store(from.load(Relaxed), Relaxed);
        }
        self.top.store(self.slot(kept.len()), Relaxed);
    }

    /// The slot with this index, or the last. Every bound and every new `top` comes from here.
    fn slot(&self, index: usize) -> *mut Slot {
        let index = index.min(self.slots.len().saturating_sub(1));
        self.slots.as_ptr().cast_mut().wrapping_add(index)
    }
}

#[cfg(all(test, not(spanlock_loom)))]
mod tests {
    use super::*;

    #[test]
    fn no_limit_opens_more_slots_than_there_are() {
        static SLOTS: [Slot; 4] = [const { Slot::new(0) }; _];
        for (slots, room) in [(&SLOTS[..0], 0), (&SLOTS[..3], 2)] {
            let magazine = Magazine::new(slots);
            magazine.open(usize::MAX);
            // SAFETY: no other thread knows of the magazine.
            let pushed = (1..9).filter(|&block| unsafe { magazine.push(block) }.is_ok());
            assert_eq!((pushed.count(), SLOTS[3].load(Relaxed)), (room, 0));
        }
    }
}
