//! The list of a lock's holders: written on every acquisition, so it takes no lock.
//!
//! An exclusive holder needs only plain stores, and one that shares needs one compare-and-swap.
//! Each slot is a sequence lock: its holder is its only writer, and the live view discards what it
//! read if the slot's stamp changed meanwhile.

use std::iter;
use std::num::NonZeroU64;
use std::panic::Location;
use std::ptr;

use super::super::request::Mode;
use super::super::shim::MODEL;
use super::super::shim::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use super::super::shim::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, fence};
use super::lazy::Lazy;

/// The first table has 2^3 slots, and each further one twice as many as the one before.
const FIRST_ORDER: u32 = 3;
/// Bounds what guards given to `mem::forget` can cost, at 4 MiB. Further holders go unlisted.
const TABLES: usize = 14;
/// Occupied slots to meet in a row before counting whether a table is crowded.
const PROBES: usize = 12;
/// The slots under one mark.
const GROUP: u32 = if MODEL { 2 } else { 64 };
const MARK_WORDS: usize = if MODEL {
    1
} else {
    (1 << (FIRST_ORDER as usize + TABLES)) / GROUP as usize / 64
};

#[cfg(test)]
std::thread_local! {
    /// How many slots this thread has searched.
    pub static SEARCHED: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

/// Where a hold is listed. The table of length `n` has the numbers from `n` to `2n - 1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SlotId(u32);

impl SlotId {
    const FIRST: Self = Self(0);
    pub const UNLISTED: Self = Self(u32::MAX);
}

/// Who holds a lock, or waits for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller {
    pub mode: Mode,
    pub location: &'static Location<'static>,
    /// tokio's number for the task.
    pub task: Option<NonZeroU64>,
}

// A stamp's low bits are one of these phases. The rest count the holds that the slot has listed.
const VACANT: u64 = 0;
const FILLING: u64 = 1;
const HELD: u64 = 2;
const UNPOLLED: u64 = 3;
const PHASE: u64 = 3;

// Modes that are no number of permits. tokio allows an eighth of `usize`'s range.
const EXCLUSIVE: usize = usize::MAX;
const SHARED: usize = usize::MAX - 1;

#[derive(Default)]
struct Slot {
    stamp: AtomicU64,
    mode: AtomicUsize,
    location: AtomicPtr<Location<'static>>,
    task: AtomicU64,
}

impl Slot {
    #[inline]
    fn try_fill(&self, caller: Caller) -> bool {
        let stamp = self.stamp.load(Relaxed);
        // Acquire pairs with the Release in `vacate`: our stores come after the last holder's.
        // SeqCst: see `Overflow::mark`.
        let ours = stamp & PHASE == VACANT
            && self
                .stamp
                .compare_exchange(stamp, stamp | FILLING, SeqCst, Relaxed)
                .is_ok();
        if ours {
            self.fill(stamp, caller);
        }
        ours
    }

    /// The caller must be the only one who can be filling this vacant slot.
    #[inline]
    fn fill(&self, stamp: u64, caller: Caller) {
        // A reader that sees any store below also sees that the last holder's stamp is gone.
        fence(Release);
        self.set_mode(caller.mode);
        self.location
            .store(ptr::from_ref(caller.location).cast_mut(), Relaxed);
        self.task
            .store(caller.task.map_or(0, NonZeroU64::get), Relaxed);
        self.stamp.store(stamp | HELD, Release);
    }

    #[inline]
    fn set_mode(&self, mode: Mode) {
        let code = match mode {
            Mode::Exclusive => EXCLUSIVE,
            Mode::Shared => SHARED,
            Mode::Permits(permits) => permits.min(SHARED - 1),
        };
        self.mode.store(code, Relaxed);
    }

    #[inline]
    fn vacate(&self) {
        self.stamp
            .store((self.stamp.load(Relaxed) | PHASE) + 1, Release);
    }

    fn is_occupied(&self) -> bool {
        #[cfg(test)]
        SEARCHED.set(SEARCHED.get() + 1);
        self.stamp.load(Relaxed) & PHASE != VACANT
    }

    /// The holder, and whether it is a future that has not been polled since it got the lock.
    fn read(&self) -> Option<(Caller, bool)> {
        // Pairs with the Release stores in `fill` and `set_unpolled`.
        let stamp = self.stamp.load(Acquire);
        if stamp & PHASE < HELD {
            return None;
        }
        let mode = match self.mode.load(Relaxed) {
            EXCLUSIVE => Mode::Exclusive,
            SHARED => Mode::Shared,
            permits => Mode::Permits(permits),
        };
        let location = self.location.load(Relaxed);
        let task = NonZeroU64::new(self.task.load(Relaxed));
        // Pairs with the Release fence in a later holder's `fill`.
        fence(Acquire);
        if self.stamp.load(Relaxed) | PHASE != stamp | PHASE {
            return None;
        }
        // SAFETY: the pointer is null or came from a `&'static Location`.
        let location = unsafe { location.as_ref() }?;
        Some((
            Caller {
                mode,
                location,
                task,
            },
            stamp & PHASE == UNPOLLED,
        ))
    }
}

/// Slots for holders beyond the first. Tables are made in order and never move.
#[derive(Default)]
struct Overflow {
    /// The slot vacated last, which is most likely still vacant and in the cache.
    hint: AtomicU32,
    /// Seeds the choice of slot. Threads may overwrite each other's step, at the cost of a probe.
    cursor: AtomicU32,
    tables: [Lazy<Box<[Slot]>>; TABLES],
    /// A bit for each group of slots, which spares [`Holders::slots`] those that a burst has left behind.
    /// A holder sets it after filling its slot, and a search that finds the group vacant clears it.
    marks: [AtomicU64; MARK_WORDS],
}

impl Overflow {
    #[inline]
    fn slot(&self, SlotId(id): SlotId) -> Option<&Slot> {
        let order = id.checked_ilog2()?;
        let table = self.tables.get(order.wrapping_sub(FIRST_ORDER) as usize)?;
        table.get()?.get((id - (1 << order)) as usize)
    }

    #[inline]
    fn list(&self, caller: Caller) -> SlotId {
        let hint = SlotId(self.hint.load(Relaxed));
        let id = if self.slot(hint).is_some_and(|slot| slot.try_fill(caller)) {
            hint
        } else {
            self.search(caller)
        };
        self.mark(id.0 / GROUP);
        id
    }

    /// Either this sees that `occupied_in` has cleared the mark, or that sees the slot just taken: the
    /// exchange in `try_fill`, this load and the fence there are all SeqCst. loom knows only fences.
    #[inline]
    fn mark(&self, group: u32) {
        if MODEL {
            fence(SeqCst);
        }
        let bit = 1 << (group % 64);
        // `UNLISTED` wraps round, and costs at most a needless search.
        let word = &self.marks[group as usize / 64 % MARK_WORDS];
        if word.load(SeqCst) & bit == 0 {
            word.fetch_or(bit, Relaxed);
        }
    }

    fn marked_groups(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.marks).flat_map(|(index, word)| {
            let mut bits = word.load(Relaxed);
            iter::from_fn(move || {
                let lowest = NonZeroU64::new(bits)?.trailing_zeros();
                bits &= bits - 1;
                Some(index * 64 + lowest)
            })
        })
    }

    /// The occupied slots of a marked group. If there are none, it loses its mark.
    fn occupied_in(&self, group: u32) -> impl Iterator<Item = SlotId> {
        let ids = (group * GROUP..(group + 1) * GROUP).map(SlotId);
        let occupied = ids.filter(|&id| self.slot(id).is_some_and(Slot::is_occupied));
        let first = occupied.clone().next().or_else(|| {
            self.marks[group as usize / 64].fetch_and(!(1 << (group % 64)), Relaxed);
            fence(SeqCst);
            occupied.clone().next().inspect(|_| self.mark(group))
        });
        let rest = first.map(|first| occupied.filter(move |&id| id > first));
        first.into_iter().chain(rest.into_iter().flatten())
    }

    /// Tries slots of the newest table at random: a scan would crawl through every run of long holds.
    fn search(&self, caller: Caller) -> SlotId {
        let mut level = self.tables().count().saturating_sub(1);
        loop {
            let length = 1 << (FIRST_ORDER as usize + level);
            let table = self.tables[level]
                .get_or_init(|| iter::repeat_with(Slot::default).take(length).collect());
            for _ in 0..PROBES {
                // A linear congruential generator of full period. Its high bits are the good ones.
                let random = self
                    .cursor
                    .load(Relaxed)
                    .wrapping_mul(0x915f_77f5)
                    .wrapping_add(1);
                self.cursor.store(random, Relaxed);
                let index = (random >> (u32::BITS - length.ilog2())) as usize;
                if table[index].try_fill(caller) {
                    return SlotId((length + index) as u32);
                }
            }
            if level + 1 == TABLES {
                return SlotId::UNLISTED;
            }
            let occupied = table.iter().filter(|slot| slot.is_occupied()).count();
            level += usize::from(2 * occupied >= length);
        }
    }

    fn tables(&self) -> impl Iterator<Item = &[Slot]> {
        self.tables.iter().map_while(|table| Some(&**table.get()?))
    }
}

#[derive(Default)]
pub struct Holders {
    first: Slot,
    overflow: Lazy<Overflow>,
}

impl Holders {
    /// Lists a hold that has just begun.
    #[inline]
    pub fn list(&self, caller: Caller) -> SlotId {
        if caller.mode == Mode::Exclusive {
            // Every earlier holder vacated its slot before returning the permits that we now have.
            self.first.fill(self.first.stamp.load(Relaxed), caller);
            SlotId::FIRST
        } else if caller.mode == Mode::Permits(0) {
            SlotId::UNLISTED
        } else if self.first.try_fill(caller) {
            SlotId::FIRST
        } else {
            self.list_in_overflow(caller)
        }
    }

    fn list_in_overflow(&self, caller: Caller) -> SlotId {
        self.overflow.get_or_init(Overflow::default).list(caller)
    }

    pub fn relist(&self, id: SlotId, mode: Mode) {
        if let Some(slot) = self.slot(id) {
            slot.set_mode(mode);
        }
    }

    pub fn set_unpolled(&self, id: SlotId, unpolled: bool) {
        if let Some(slot) = self.slot(id) {
            let phase = if unpolled { UNPOLLED } else { HELD };
            slot.stamp
                .store(slot.stamp.load(Relaxed) & !PHASE | phase, Release);
        }
    }

    /// Must come before the hold's permits are returned.
    #[inline]
    pub fn unlist(&self, id: SlotId) {
        if id == SlotId::FIRST {
            self.first.vacate();
        } else {
            self.unlist_in_overflow(id);
        }
    }

    fn unlist_in_overflow(&self, id: SlotId) {
        if let Some(overflow) = self.overflow.get()
            && let Some(slot) = overflow.slot(id)
        {
            slot.vacate();
            overflow.hint.store(id.0, Relaxed);
        }
    }

    /// Each holder, and whether it is unpolled. One that comes or goes meanwhile may be left out.
    pub fn read(&self) -> impl Iterator<Item = (Caller, bool)> {
        let tables = self.overflow.get().into_iter().flat_map(Overflow::tables);
        iter::once(&self.first)
            .chain(tables.flatten())
            .filter_map(Slot::read)
    }

    fn slot(&self, id: SlotId) -> Option<&Slot> {
        if id == SlotId::FIRST {
            Some(&self.first)
        } else {
            self.overflow.get()?.slot(id)
        }
    }

    pub fn any(&self) -> bool {
        self.slots().next().is_some()
    }

    /// The slots that are occupied. For one thread at a time: whoever has the account.
    pub fn slots(&self) -> impl Iterator<Item = SlotId> {
        let first = self.first.is_occupied().then_some(SlotId::FIRST);
        let rest = self.overflow.get().into_iter().flat_map(|overflow| {
            (overflow.marked_groups()).flat_map(|group| overflow.occupied_in(group))
        });
        first.into_iter().chain(rest)
    }
}
