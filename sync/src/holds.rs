//! Each thread's list of the locks that it holds, for the live view to read from outside.
//!
//! A list is a few slots, which only their thread fills. Lists are never freed: a thread that
//! exits leaves its own for the next. Nothing here affects who gets a lock, so a race can at worst
//! make the view name a wrong reader or none.

use crate::PROFILED;
use crate::shim::MODEL;
use crate::shim::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::shim::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize};
use crate::state::Mode;
use spanlock_base::thread::{self, ExitHook};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::c_void;
use std::panic::Location;
use std::ptr::{self, NonNull};

/// The holds of one thread that the view can name. Each further one costs a search of them all.
pub(crate) const SLOTS: usize = if MODEL { 2 } else { 32 };

const NAME_BYTES: usize = if MODEL { 0 } else { 128 };

/// How many threads that exited with a lock held are remembered.
const MAX_ABANDONED: usize = 64;

pub(crate) type Line = Option<&'static Location<'static>>;

/// A lock's address, with the mode of the hold in the two bits that alignment leaves free.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key(usize);

impl Key {
    #[inline]
    pub(crate) fn new(address: usize, mode: Mode) -> Key {
        Key(address
            + match mode {
                Mode::Exclusive | Mode::Drain => 0,
                Mode::Shared | Mode::Recursive => 1,
                Mode::Upgradable => 2,
            })
    }

    pub(crate) fn address(self) -> usize {
        self.0 & !3
    }

    pub(crate) fn mode(self) -> Mode {
        [Mode::Exclusive, Mode::Shared, Mode::Upgradable][self.0 & 3]
    }
}

struct Slot {
    /// Zero if the slot is free.
    key: AtomicUsize,
    line: AtomicPtr<Location<'static>>,
}

impl Slot {
    #[inline]
    fn holds(&self, key: Key) -> bool {
        self.key.load(Relaxed) == key.0
    }

    #[inline]
    fn is_free(&self) -> bool {
        self.holds(Key(0))
    }

    #[inline]
    fn set_line(&self, line: Line) {
        self.line
            .store(line.map_or(ptr::null(), ptr::from_ref).cast_mut(), Relaxed);
    }

    #[inline]
    fn fill(&self, key: Key, line: Line) {
        self.set_line(line);
        self.key.store(key.0, Release);
    }

    #[inline]
    fn clear(&self) {
        self.key.store(0, Relaxed);
    }

    fn line(&self) -> Line {
        // SAFETY: `set_line` stores only null and static references.
        unsafe { self.line.load(Relaxed).as_ref() }
    }
}

/// A thread, as the live view knows it. Aligned so that no two threads write to one cache line.
#[repr(C, align(128))]
pub(crate) struct Holder {
    slots: [Slot; SLOTS],
    running: AtomicBool,
    id: AtomicU64,
    /// Ends at the first zero.
    name: [AtomicU8; NAME_BYTES],
    next: Option<&'static Holder>,
}

global! {
    static HOLDERS: AtomicPtr<Holder> = AtomicPtr::new(ptr::null_mut());
}

struct Local {
    holder: Cell<Option<&'static Holder>>,
    /// Whether it has ever tried to get a holder.
    registered: Cell<bool>,
    /// Its holds that are in no slot.
    unlisted: Cell<usize>,
}

local! {
    static LOCAL: Local =
        Local { holder: Cell::new(None), registered: Cell::new(false), unlisted: Cell::new(0) };
}

static AT_EXIT: ExitHook = ExitHook::new(retire);

at_load!(Parts, { _ = PROFILED.then(|| AT_EXIT.prepare()) });

/// Leaves the holder of a thread that is exiting for the next.
///
/// # Safety
/// `holder` is the calling thread's.
pub(crate) unsafe extern "system" fn retire(holder: *mut c_void) {
    LOCAL.with(|local| local.holder.set(None));
    // SAFETY: holders are never freed.
    unsafe { &*holder.cast::<Holder>() }
        .running
        .store(false, Release);
}

impl Holder {
    /// This thread's. None if it is exiting, or this build has no live view.
    pub(crate) fn current() -> Option<&'static Holder> {
        LOCAL.with(|local| {
            if PROFILED && !local.registered.replace(true) {
                local.holder.set(Holder::register());
            }
            local.holder.get()
        })
    }

    pub(crate) fn all() -> impl Iterator<Item = &'static Holder> {
        // Acquire: pairs with the Release in `create`.
        // SAFETY: holders are complete before they are published, and are never freed.
        let newest = unsafe { HOLDERS.load(Acquire).as_ref() };
        std::iter::successors(newest, |holder| holder.next)
    }

    #[cold]
    fn register() -> Option<&'static Holder> {
        let holder = Holder::reuse().or_else(Holder::create)?;
        // SAFETY: it is this thread's holder. A model's threads are not real, so it retires them itself.
        if !MODEL && !unsafe { AT_EXIT.arm(NonNull::from(holder).cast()) } {
            holder.running.store(false, Release);
            return None;
        }
        holder.id.store(thread::id(), Relaxed);
        // This panics in a thread so far into its exit that std has forgotten it.
        let thread = std::panic::catch_unwind(std::thread::current).ok();
        let name = thread
            .as_ref()
            .and_then(|thread| thread.name())
            .unwrap_or("");
        let name = &name[..name.floor_char_boundary(NAME_BYTES)];
        for (place, byte) in holder.name.iter().zip(name.bytes().chain([0])) {
            place.store(byte, Relaxed);
        }
        Some(holder)
    }

    fn reuse() -> Option<&'static Holder> {
        let mut abandoned = 0;
        let holder = Holder::all()
            .filter(|holder| !holder.is_running())
            .find(|holder| {
                let empty = holder.slots.iter().all(Slot::is_free);
                abandoned += usize::from(!empty);
                // Acquire: pairs with the Release in `retire`.
                (empty || abandoned > MAX_ABANDONED) && !holder.running.swap(true, Acquire)
            })?;
        holder.slots.iter().for_each(Slot::clear);
        Some(holder)
    }

    fn create() -> Option<&'static Holder> {
        // The global allocator may be one that takes these very locks.
        // SAFETY: the layout's size is not zero.
        let place = unsafe { System.alloc(Layout::new::<Holder>()) }.cast::<Holder>();
        if place.is_null() {
            return None;
        }
        let holder = Holder {
            slots: std::array::from_fn(|_| Slot {
                key: 0.into(),
                line: AtomicPtr::default(),
            }),
            running: true.into(),
            id: 0.into(),
            name: std::array::from_fn(|_| 0.into()),
            next: None,
        };
        // SAFETY: `place` is fresh memory of the right layout.
        unsafe { place.write(holder) };
        // Acquire: pairs with the Release below, in the thread that made `next`.
        let mut next = HOLDERS.load(Acquire);
        loop {
            // SAFETY: `place` is not shared yet, and `next` is null or a published holder.
            unsafe { (*place).next = next.as_ref() };
            // Acquire: as above.
            match HOLDERS.compare_exchange(next, place, Release, Acquire) {
                // SAFETY: it is initialised, and from here on is shared and never freed.
                Ok(_) => return Some(unsafe { &*place }),
                Err(newer) => next = newer,
            }
        }
    }

    pub(crate) fn is_running(&self) -> bool {
        // Acquire: pairs with the Release in `retire`, so what an exited thread left is visible.
        self.running.load(Acquire)
    }

    pub(crate) fn id(&self) -> u64 {
        self.id.load(Relaxed)
    }

    pub(crate) fn name(&self) -> Option<String> {
        let bytes = self.name.iter().map(|byte| byte.load(Relaxed));
        let bytes: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
        (!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// What the thread holds. Exact for as long as it neither locks nor unlocks.
    pub(crate) fn holds(&self) -> impl Iterator<Item = (Key, Line)> {
        self.slots.iter().filter_map(|slot| {
            // Acquire: pairs with the Release in `fill`, so the line is no older than the key.
            let key = Key(slot.key.load(Acquire));
            (key.0 != 0).then(|| (key, slot.line()))
        })
    }
}

/// The slot that serves a thread which holds one lock at a time.
#[inline(always)]
fn first_slot() -> Option<&'static Slot> {
    LOCAL
        .with(|local| local.holder.get())
        .map(|holder| &holder.slots[0])
}

/// Notes that this thread has taken a lock.
#[inline(always)]
pub(crate) fn add(key: Key, line: Line) {
    if PROFILED {
        match first_slot() {
            Some(slot) if slot.is_free() => slot.fill(key, line),
            _ => add_elsewhere(key, line),
        }
    }
}

#[cold]
#[inline(never)]
fn add_elsewhere(key: Key, mut line: Line) {
    let holder = LOCAL
        .with(|local| local.holder.get())
        .or_else(Holder::current);
    for slot in holder.map_or(&[][..], |holder| &holder.slots) {
        if slot.is_free() {
            return slot.fill(key, line);
        }
        // A release clears the first slot that matches, and of two reads of one lock it is nearly
        // always the newer that ends first. So older lines move back.
        if slot.holds(key) {
            let older = slot.line();
            slot.set_line(line);
            line = older;
        }
    }
    LOCAL.with(|local| local.unlisted.set(local.unlisted.get() + 1));
}

/// Notes that this thread is about to release a lock.
#[inline(always)]
pub(crate) fn remove(key: Key) {
    if PROFILED {
        match first_slot() {
            Some(slot) if slot.holds(key) => slot.clear(),
            _ => drop(take(key)),
        }
    }
}

/// As `remove`, and returns the line that took the lock.
#[cold]
#[inline(never)]
pub(crate) fn take(key: Key) -> Line {
    if !PROFILED {
        return None;
    }
    LOCAL.with(|local| {
        let own = local.holder.get().map_or(&[][..], |holder| &holder.slots);
        if let Some(slot) = own.iter().find(|slot| slot.holds(key)) {
            slot.clear();
            slot.line()
        } else if let Some(fewer) = local.unlisted.get().checked_sub(1) {
            local.unlisted.set(fewer);
            None
        } else {
            take_from_another_thread(key)
        }
    })
}

/// For a guard that was sent here, or that outlived its thread's holder.
#[cold]
fn take_from_another_thread(key: Key) -> Line {
    Holder::all()
        .flat_map(|holder| &holder.slots)
        .filter(|slot| slot.holds(key))
        .find_map(|slot| {
            let line = slot.line();
            slot.key
                .compare_exchange(key.0, 0, Relaxed, Relaxed)
                .is_ok()
                .then_some(line)
        })?
}

/// Leaves this thread without a holder. The list has models of its own, and would only multiply
/// the orders that the others must try.
#[cfg(all(test, spanlock_loom))]
pub(crate) fn go_unlisted() {
    LOCAL.with(|local| local.registered.set(true));
}
