//! A thread, as the live view knows it: who it is, and what it holds.

use super::identity;
use super::slot::{Key, Line, Slot};
use crate::shim::MODEL;
use crate::shim::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::shim::atomic::{AtomicU8, AtomicU32, AtomicU64};
use spanlock_base::{fork, thread};
use std::mem::transmute;
use std::thread::{Thread, ThreadId};

/// The holds of one thread that the view can name. Each further one costs a search of them all.
pub(crate) const SLOTS: usize = if MODEL { 2 } else { 32 };

const NAME_BYTES: usize = if MODEL { 0 } else { 128 };

/// Which thread has a holder: its id in the low half, then two flags, then its fork generation.
#[derive(Clone, Copy)]
pub(super) struct Owner(u64);

impl Owner {
    /// It has not given the holder back.
    const PRESENT: u64 = 1 << 32;
    /// std had no handle for it at its first lock, so that may have come too late for an exit hook.
    const UNSURE: u64 = 1 << 33;
    const GENERATION_SHIFT: u32 = 34;

    fn calling_thread(flags: u64) -> Owner {
        let id = u64::from(thread::id() as u32);
        Owner(id | Owner::PRESENT | flags | fork::generation() << Owner::GENERATION_SHIFT)
    }

    fn id(self) -> u32 {
        self.0 as u32
    }

    fn has(self, flag: u64) -> bool {
        self.0 & flag != 0
    }

    /// Whether it has exited, or been left behind by a fork, without giving the holder back.
    pub(super) fn has_vanished(self) -> bool {
        let generation = fork::generation() << Owner::GENERATION_SHIFT;
        self.has(Owner::PRESENT)
            && ((self.0 ^ generation) >> Owner::GENERATION_SHIFT != 0
                || self.has(Owner::UNSURE) && identity::has_exited(self.id()))
    }
}

/// All zeros is a valid one. Aligned so that no two threads write to one cache line.
#[repr(C, align(128))]
pub(crate) struct Holder {
    slots: [Slot; SLOTS],
    owner: AtomicU64,
    /// The bits of std's `ThreadId`, or zero.
    thread_id: AtomicU64,
    /// Ends at the first zero.
    name: [AtomicU8; NAME_BYTES],
    /// The pool's number for it.
    pub(super) number: AtomicU32,
    /// That of the next free holder, while this one is free.
    pub(super) next_free: AtomicU32,
}

impl Holder {
    pub(super) fn new() -> Holder {
        Holder {
            slots: std::array::from_fn(|_| Slot::default()),
            owner: 0.into(),
            thread_id: 0.into(),
            name: std::array::from_fn(|_| 0.into()),
            number: 0.into(),
            next_free: 0.into(),
        }
    }

    /// Makes it the calling thread's.
    pub(super) fn adopt(&self) {
        let handle = identity::handle();
        let owner = Owner::calling_thread(if handle.is_some() { 0 } else { Owner::UNSURE });
        identity::with_name(handle.as_ref(), owner.id(), |name| {
            let name = &name[..name.floor_char_boundary(NAME_BYTES)];
            for (place, byte) in self.name.iter().zip(name.bytes().chain([0])) {
                place.store(byte, Relaxed);
            }
        });
        self.set_thread_id(handle);
        self.owner.store(owner.0, Release);
    }

    /// For its own thread, which may have got a handle from std since its first lock.
    pub(super) fn learn_thread_id(&self) {
        if self.thread_id().is_none() {
            self.set_thread_id(identity::handle());
        }
    }

    fn set_thread_id(&self, handle: Option<Thread>) {
        // SAFETY: a `ThreadId` is a 64-bit number, so it has no padding.
        let bits = handle.map(|handle| unsafe { transmute::<ThreadId, u64>(handle.id()) });
        self.thread_id.store(bits.unwrap_or(0), Relaxed);
    }

    pub(crate) fn thread_id(&self) -> Option<ThreadId> {
        let bits = self.thread_id.load(Relaxed);
        // SAFETY: these are the bits of a `ThreadId`, which is `Copy`.
        (bits != 0).then(|| unsafe { transmute::<u64, ThreadId>(bits) })
    }

    /// For its own thread in the child of a fork, where that has a new id.
    pub(super) fn survive_fork(&self) {
        let owner = Owner::calling_thread(self.owner().0 & Owner::UNSURE);
        self.owner.store(owner.0, Release);
    }

    pub(super) fn owner(&self) -> Owner {
        // Acquire: pairs with the Release in `adopt` and `survive_fork`.
        Owner(self.owner.load(Acquire))
    }

    /// Takes it from `owner`. Of those who try, one succeeds.
    pub(super) fn disown(&self, owner: Owner) -> bool {
        let gone = owner.0 & !Owner::PRESENT;
        (self.owner.compare_exchange(owner.0, gone, Relaxed, Relaxed)).is_ok()
    }

    pub(crate) fn is_running(&self) -> bool {
        let owner = self.owner();
        owner.has(Owner::PRESENT) && !owner.has_vanished()
    }

    pub(crate) fn id(&self) -> u64 {
        self.owner().id().into()
    }

    pub(crate) fn name(&self) -> Option<String> {
        let bytes = self.name.iter().map(|byte| byte.load(Relaxed));
        let bytes: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
        (!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }

    #[inline(always)]
    pub(super) fn first_slot(&self) -> &Slot {
        &self.slots[0]
    }

    /// What the thread holds. Exact for as long as it neither locks nor unlocks.
    pub(crate) fn holds(&self) -> impl Iterator<Item = (Key, Line)> {
        self.slots.iter().filter_map(Slot::read)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.holds().next().is_none()
    }

    /// For its own thread. False if there is no room.
    #[inline]
    pub(super) fn list(&self, key: Key, mut line: Line) -> bool {
        for slot in &self.slots {
            if slot.is_free() {
                slot.fill(key, line);
                return true;
            }
            // A release clears the first slot that matches, and of two reads of one lock it is nearly
            // always the newer that ends first. So older lines move back.
            if slot.holds(key) {
                let older = slot.line();
                slot.set_line(line);
                line = older;
            }
        }
        false
    }

    /// For its own thread.
    #[inline]
    pub(super) fn unlist(&self, key: Key) -> Option<Line> {
        let slot = self.slots.iter().find(|slot| slot.holds(key))?;
        slot.clear();
        Some(slot.line())
    }

    /// As `unlist`, for any other thread.
    pub(super) fn steal(&self, key: Key) -> Option<Line> {
        self.slots.iter().find_map(|slot| slot.steal(key))
    }

    /// Empties the list of a thread that has gone.
    pub(super) fn drain(&self) -> impl Iterator<Item = Key> {
        self.slots.iter().filter_map(Slot::take)
    }
}
