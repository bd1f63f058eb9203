//! The waits that are going on, so that a profile can count them before they end.
//!
//! A wait's watermark is the moment up to which it has been counted. Whoever moves the watermark,
//! the waiter or a reader, counts the difference, so each nanosecond is counted once.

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

/// Free, being filled in, or closed.
const IDLE: u64 = 0;
const OPEN: u64 = 1;
/// Open, with a reader looking. If the wait ends now, it is the reader who frees the slot.
const PINNED: u64 = 2;

/// The right to close one wait.
#[derive(Debug)]
pub(crate) struct Handle(u32);

/// A watermark that nobody can move any further.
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
    /// A stack of free slots: one more than the top's index, under 32 bits that count the changes,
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

    /// Lists a wait. `None` if there is no room.
    #[inline]
    pub(crate) fn open(&self, description: Description, started: Nanos) -> Option<Handle> {
        let index = self.pop_free().or_else(|| self.take_fresh())?;
        let slot = self.slot(index)?;
        slot[WATERMARK].store(started.0, Relaxed);
        slot[STARTED].store(started.0, Relaxed);
        for (word, part) in slot[DESCRIPTION..].iter().zip(description) {
            word.store(part, Relaxed);
        }
        slot[STATE].store(OPEN, Release);
        Some(Handle(index))
    }

    /// Ends a wait, and returns the part of it that no reader has counted.
    #[inline]
    pub(crate) fn close(&self, Handle(index): Handle, now: Nanos) -> Nanos {
        let Some(slot) = self.slot(index) else {
            return Nanos(0);
        };
        // Acquire: pairs with the Release in `Pinned::advance`.
        let counted = Nanos(slot[WATERMARK].swap(CLOSED, Acquire));
        // Pairs with the unpinning in `for_each`, in both directions.
        if slot[STATE].swap(IDLE, AcqRel) == OPEN {
            self.push_free(index, slot);
        }
        now.since(counted)
    }

    /// Shows `visit` each wait, and keeps no waiter from leaving. A wait that another reader is looking
    /// at is passed over, so readers that want them all take turns.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(Pinned<'_>)) {
        for index in 0..self.used.load(Relaxed) as u32 {
            let Some(slot) = self.slot(index) else {
                continue;
            };
            // Pairs with the store in `open`.
            let pinned = slot[STATE].compare_exchange(OPEN, PINNED, Acquire, Relaxed);
            if pinned.is_err() {
                continue;
            }
            visit(Pinned {
                description: std::array::from_fn(|part| slot[DESCRIPTION + part].load(Relaxed)),
                started: Nanos(slot[STARTED].load(Relaxed)),
                watermark: &slot[WATERMARK],
            });
            // Pairs with the swap in `close`.
            let unpinned = slot[STATE].compare_exchange(PINNED, OPEN, Release, Acquire);
            if unpinned.is_err() {
                self.push_free(index, slot);
            }
        }
    }

    fn slot(&self, index: u32) -> Option<&[AtomicU64; SLOT_WORDS]> {
        let segment = self.segments.get(index as usize / SEGMENT_SLOTS)?;
        segment.as_chunks().0.get(index as usize % SEGMENT_SLOTS)
    }

    #[cold]
    fn take_fresh(&self) -> Option<u32> {
        let step = |used: u64| {
            self.segments.get_or_map(used as usize / SEGMENT_SLOTS)?;
            Some(used + 1)
        };
        Some(self.used.fetch_update(Relaxed, Relaxed, step).ok()? as u32)
    }

    fn pop_free(&self) -> Option<u32> {
        // Pairs with the update in `push_free`.
        let before = self.free.fetch_update(Acquire, Acquire, |top| {
            let slot = self.slot((top as u32).checked_sub(1)?)?;
            Some(changed(top, slot[NEXT_FREE].load(Relaxed) as u32))
        });
        before.ok().map(|top| top as u32 - 1)
    }

    fn push_free(&self, index: u32, slot: &[AtomicU64; SLOT_WORDS]) {
        let _ = self.free.fetch_update(Release, Relaxed, |top| {
            slot[NEXT_FREE].store(top, Relaxed);
            Some(changed(top, index + 1))
        });
    }
}

fn changed(old: u64, top: u32) -> u64 {
    ((old >> 32) + 1) << 32 | u64::from(top)
}
