//! One hold in a thread's list. Only that thread fills a slot, but any may empty it.

use crate::shim::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::shim::atomic::{AtomicPtr, AtomicUsize};
use crate::state::Mode;
use std::panic::Location;
use std::ptr;

pub(crate) type Line = Option<&'static Location<'static>>;

/// A lock's address, with the mode of the hold in the two bits that alignment leaves free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key(pub(super) usize);

const FREE: Key = Key(0);
/// No hold, but not free either, which sends the thread's next lock down the slow path.
const BLOCKED: Key = Key(1);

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

    fn if_held(self) -> Option<Key> {
        (self.address() != 0).then_some(self)
    }
}

#[derive(Default)]
pub(super) struct Slot {
    key: AtomicUsize,
    line: AtomicPtr<Location<'static>>,
}

impl Slot {
    #[inline]
    pub(super) fn holds(&self, key: Key) -> bool {
        self.key.load(Relaxed) == key.0
    }

    #[inline]
    pub(super) fn is_free(&self) -> bool {
        self.holds(FREE)
    }

    #[inline]
    pub(super) fn set_line(&self, line: Line) {
        self.line
            .store(line.map_or(ptr::null(), ptr::from_ref).cast_mut(), Relaxed);
    }

    #[inline]
    pub(super) fn fill(&self, key: Key, line: Line) {
        self.set_line(line);
        self.key.store(key.0, Release);
    }

    #[inline]
    pub(super) fn clear(&self) {
        self.key.store(FREE.0, Relaxed);
    }

    pub(super) fn line(&self) -> Line {
        // SAFETY: `set_line` stores only null and static references.
        unsafe { self.line.load(Relaxed).as_ref() }
    }

    pub(super) fn read(&self) -> Option<(Key, Line)> {
        // Acquire: pairs with the Release in `fill`, so the line is no older than the key.
        Some((Key(self.key.load(Acquire)).if_held()?, self.line()))
    }

    /// Empties another thread's slot, if it has `key`.
    pub(super) fn steal(&self, key: Key) -> Option<Line> {
        let line = self.holds(key).then(|| self.line())?;
        let emptied = self.key.compare_exchange(key.0, FREE.0, Relaxed, Relaxed);
        emptied.is_ok().then_some(line)
    }

    /// Empties the slot of a thread that has gone, and returns what it had.
    pub(super) fn take(&self) -> Option<Key> {
        Key(self.key.swap(FREE.0, Relaxed)).if_held()
    }

    /// Blocks another thread's slot. False if it has a hold. A `fill` that is under way overwrites this.
    pub(super) fn block(&self) -> bool {
        let (Ok(key) | Err(key)) = self
            .key
            .compare_exchange(FREE.0, BLOCKED.0, Release, Relaxed);
        Key(key).if_held().is_none()
    }

    /// Frees this thread's slot if it is blocked, and says whether it was.
    pub(super) fn unblock(&self) -> bool {
        // Acquire: pairs with the Release in `block`, so the caller can undo what led to that.
        let blocked = self.key.load(Acquire) == BLOCKED.0;
        if blocked {
            self.clear();
        }
        blocked
    }
}
