//! The waits that are going on, so that a profile can count them before they end.
//!
//! A wait's watermark is the moment up to which it has been counted. Whoever moves the watermark,
//! the waiter or a reader, counts the difference, so each nanosecond is counted once.
//!
//! A thread that waits again and again reuses its last slot, which stays on the list of free ones meanwhile.
//! So such waits share nothing, and nothing has to be given back when the thread ends.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use spanlock_base::clock::Nanos;

use super::segments::Segments;
use super::shim::{MODEL, atomic::AtomicU64};

/// A slot is a cache line: these four words, and the waiter's description in its second half.
const STATE: usize = 0;
const NEXT_FREE: usize = 1;
const WATERMARK: usize = 2;
const STARTED: usize = 3;
const DESCRIPTION: usize = 4;
const SLOT_WORDS: usize = 8;
pub(crate) type Description = [u64; SLOT_WORDS - DESCRIPTION];

/// 32 KiB at a time, for up to 262,144 waits at once.
const SEGMENT_SLOTS: usize = if MODEL { 2 } else { 512 };
const SEGMENTS: usize = if MODEL { 1 } else { 512 };

/// The flags of `STATE`, below the slot's index. A waiter has the slot.
const TAKEN: u64 = 1;
/// A reader is looking, so no other waiter may take it yet.
const PINNED: u64 = 2;
/// It is on the list, which has every free slot and may have others.
const LISTED: u64 = 4;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot<'a>(&'a [AtomicU64; SLOT_WORDS]);

/// The right to close one wait.
#[derive(Debug)]
pub(crate) struct Handle<'a>(Slot<'a>);

/// The watermark of a slot with no wait in it. Nobody can move it any further.
const CLOSED: u64 = u64::MAX;

/// A wait as a reader found it. It may end at any time, but its slot is not used again meanwhile.
pub(crate) struct Pinned<'a> {
    pub(crate) description: Description,
    pub(crate) started: Nanos,
    watermark: &'a AtomicU64,
}

impl Pinned<'_> {
    /// Moves the watermark up to `now`, and returns where it was: the caller counts the difference.
    /// `None` if the wait has ended. Otherwise it lasted through all that the caller has read so far.
    pub(crate) fn advance(&self, now: Nanos) -> Option<Nanos> {
        // Release: pairs with the swap in `close`.
        let before = self.watermark.fetch_max(now.0, Release);
        (before != CLOSED).then_some(Nanos(before))
    }
}

pub(crate) struct OpenWaits {
    /// The list, as a stack: one more than the top's index, under 32 bits that count the changes,
    /// so that a slot that left and came back does not pass for one that never left.
    free: AtomicU64,
    /// How many slots have ever been used.
    used: AtomicU64,
    segments: Segments<SEGMENTS, { SEGMENT_SLOTS * SLOT_WORDS }, 0>,
}

impl OpenWaits {
    spanlock_base::const_fn! {
        pub(crate) fn new() -> Self {
            Self {
                free: AtomicU64::new(0),
                used: AtomicU64::new(0),
                segments: Segments::new(),
            }
        }
    }

    /// Begins a wait, in the slot `last` if that is free. Otherwise it calls `moved` with the new one.
    /// `None` if there is no room.
    #[inline(always)]
    pub(crate) fn reopen<'a>(
        &'a self,
        (last, moved): (Option<Slot<'a>>, impl FnOnce(Slot<'a>)),
        description: Description,
        started: Nanos,
    ) -> Option<Handle<'a>> {
        let slot = last.filter(|slot| slot.take());
        let slot = slot.or_else(|| self.take_any().inspect(|&slot| moved(slot)))?;
        Some(slot.fill(description, started))
    }

    /// Ends a wait, and returns the moment up to which readers have counted it, or else its start.
    #[inline(always)]
    pub(crate) fn close(&self, Handle(slot): Handle) -> Nanos {
        // Acquire: pairs with the Release in `Pinned::advance`.
        let counted = Nanos(slot.0[WATERMARK].swap(CLOSED, Acquire));
        self.let_go(slot, TAKEN);
        counted
    }

    /// Shows `visit` each wait, and keeps no waiter from leaving. A wait that another reader is looking
    /// at is passed over, so readers that want them all take turns.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(Pinned<'_>)) {
        for slot in (0..self.used.load(Relaxed) as u32).filter_map(|index| self.slot(index)) {
            let pin = |state| (state & (TAKEN | PINNED) == TAKEN).then_some(state | PINNED);
            // Acquire: pairs with the Releases in `let_go` and `take_fresh`, so no older watermark is read.
            if slot.0[STATE].fetch_update(Acquire, Relaxed, pin).is_err() {
                continue;
            }
            let watermark = &slot.0[WATERMARK];
            // Acquire: pairs with the Release in `fill`.
            if watermark.load(Acquire) != CLOSED {
                visit(Pinned {
                    description: slot.description(),
                    started: Nanos(slot.0[STARTED].load(Relaxed)),
                    watermark,
                });
            }
            self.let_go(slot, PINNED);
        }
    }

    fn slot(&self, index: u32) -> Option<Slot<'_>> {
        let segment = self.segments.get(index as usize / SEGMENT_SLOTS)?;
        (segment.as_chunks().0.get(index as usize % SEGMENT_SLOTS)).map(Slot)
    }

    #[inline(never)]
    fn take_any(&self) -> Option<Slot<'_>> {
        // Each slot that is passed over was pushed once, and is now off the list.
        while let Some(slot) = self.pop() {
            let unlist = |state| Some((state - LISTED) | if is_free(state) { TAKEN } else { 0 });
            // Acquire: pairs with the Release in `let_go`. Release: see `push`.
            if (slot.0[STATE].fetch_update(AcqRel, Relaxed, unlist)).is_ok_and(is_free) {
                return Some(slot);
            }
        }
        self.take_fresh()
    }

    #[cold]
    fn take_fresh(&self) -> Option<Slot<'_>> {
        let step = |used: u64| {
            self.segments.get_or_map(used as usize / SEGMENT_SLOTS)?;
            Some(used + 1)
        };
        let index = self.used.fetch_update(Relaxed, Relaxed, step).ok()?;
        let slot = self.slot(index as u32)?;
        slot.0[WATERMARK].store(CLOSED, Relaxed);
        // Release: pairs with the pinning in `for_each`.
        slot.0[STATE].store(index << 32 | TAKEN, Release);
        Some(slot)
    }

    /// Clears `flag`, which is the caller's.
    #[inline(always)]
    fn let_go(&self, slot: Slot, flag: u64) {
        // Release: pairs with each Acquire that sets a flag.
        if slot.0[STATE].fetch_sub(flag, Release) & (TAKEN | PINNED | LISTED) == flag {
            self.push(slot);
        }
    }

    fn pop(&self) -> Option<Slot<'_>> {
        // Acquire: pairs with the Release in `push`.
        let before = self.free.fetch_update(Acquire, Acquire, |top| {
            let slot = self.slot((top as u32).checked_sub(1)?)?;
            Some(changed(top, slot.0[NEXT_FREE].load(Relaxed) as u32))
        });
        self.slot(before.ok()? as u32 - 1)
    }

    #[inline(never)]
    fn push(&self, slot: Slot) {
        // Acquire: pairs with the Release in `take_any`, so that the last link is overwritten.
        let state = slot.0[STATE].fetch_or(LISTED, Acquire);
        if state & LISTED == 0 {
            let _ = self.free.fetch_update(Release, Relaxed, |top| {
                slot.0[NEXT_FREE].store(top, Relaxed);
                Some(changed(top, (state >> 32) as u32 + 1))
            });
        }
    }
}

impl<'a> Handle<'a> {
    pub(crate) fn slot(&self) -> Slot<'a> {
        self.0
    }

    #[cfg(native)]
    pub(crate) fn description(&self) -> Description {
        self.0.description()
    }
}

impl<'a> Slot<'a> {
    fn description(self) -> Description {
        std::array::from_fn(|at| self.0[DESCRIPTION + at].load(Relaxed))
    }

    #[inline(always)]
    fn take(self) -> bool {
        let state = self.0[STATE].load(Relaxed);
        // Acquire: pairs with the Release in `let_go`.
        is_free(state)
            && (self.0[STATE].compare_exchange(state, state | TAKEN, Acquire, Relaxed)).is_ok()
    }

    #[inline(always)]
    fn fill(self, description: Description, started: Nanos) -> Handle<'a> {
        self.0[STARTED].store(started.0, Relaxed);
        for (word, part) in self.0[DESCRIPTION..].iter().zip(description) {
            word.store(part, Relaxed);
        }
        // Release: pairs with the load in `for_each`.
        self.0[WATERMARK].store(started.0, Release);
        Handle(self)
    }
}

#[inline(always)]
fn is_free(state: u64) -> bool {
    state & (TAKEN | PINNED) == 0
}

fn changed(old: u64, top: u32) -> u64 {
    ((old >> 32) + 1) << 32 | u64::from(top)
}
