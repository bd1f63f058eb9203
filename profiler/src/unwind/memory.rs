//! Reads of a stack that cannot fault, whatever the unwind tables say.
//!
//! `pthread_getattr_np` would give a thread's bounds, but it allocates and locks, and knows nothing
//! of coroutines. So the kernel is asked about each page. The answers for a thread's own stack are
//! remembered, and a walk there makes no system call. Any other stack may be unmapped at any time,
//! so each walk asks again.

use std::cell::Cell;

use crate::os::linux::{self, SMALLEST_PAGE as PAGE};

/// How far above the stack pointer a walk may read, and how deep a thread's own stack is followed.
const REACH: u64 = 64 << 20;
/// An epilogue's rule may point at a register that was just popped, below the stack pointer.
const RED_ZONE: u64 = 128;

spanlock_base::local! {
    static OWN_STACK: OwnStack = OwnStack {
        readable: Cell::new(0),
        top: Cell::new(0),
        floor: Cell::new(0),
    };
}

/// What a thread has learned about the stack that it was created with.
struct OwnStack {
    /// Everything from `readable` up to `top` stays mapped for as long as the thread lives.
    readable: Cell<u64>,
    top: Cell<u64>,
    /// A stack pointer below this is on some other stack.
    floor: Cell<u64>,
}

impl OwnStack {
    #[inline]
    fn reader(&self, sp: u64) -> StackReader {
        if sp < self.readable.get() || self.top.get() == 0 {
            self.extend_to(sp);
        }
        let mut reader = StackReader::unknown(sp);
        if (self.readable.get()..self.top.get()).contains(&sp) {
            (reader.known_start, reader.known_end) = (self.readable.get(), self.top.get());
        }
        reader
    }

    /// A guard page lies below a thread's stack, so `sp` is on it if no page up to the top is missing.
    /// Pages are tried upwards because a read below the main thread's stack would make it grow.
    #[cold]
    fn extend_to(&self, sp: u64) {
        if self.top.get() == 0 {
            let top = linux::top_of_own_stack();
            self.readable.set(top);
            self.floor.set(top.saturating_sub(REACH));
            self.top.set(top);
        }
        let start = sp & !(PAGE - 1);
        if (self.floor.get()..self.readable.get()).contains(&start) {
            let mut pages = (start..self.readable.get()).step_by(PAGE as usize);
            match pages.find(|&page| !linux::is_readable(page)) {
                Some(hole) => self.floor.set(hole + PAGE),
                None => self.readable.set(start),
            }
        }
    }
}

/// Reads words for one walk.
pub(super) struct StackReader {
    sp: u64,
    known_start: u64,
    known_end: u64,
}

impl StackReader {
    /// For a walk that may use, and add to, what this thread knows of its own stack.
    #[inline]
    pub(super) fn own(sp: u64) -> Self {
        OWN_STACK.with(|stack| stack.reader(sp))
    }

    pub(super) fn unknown(sp: u64) -> Self {
        Self {
            sp,
            known_start: 0,
            known_end: 0,
        }
    }

    #[inline]
    pub(super) fn read(&mut self, address: u64) -> Option<u64> {
        if !address.is_multiple_of(8) {
            return None;
        }
        if address < self.known_start || address >= self.known_end {
            self.learn(address)?;
        }
        // SAFETY: the address is aligned, and its page is readable.
        Some(unsafe { linux::read_word(address) })
    }

    #[cold]
    fn learn(&mut self, address: u64) -> Option<()> {
        let page = address & !(PAGE - 1);
        let near =
            (self.sp.saturating_sub(RED_ZONE)..self.sp.saturating_add(REACH)).contains(&address);
        (near && linux::is_readable(page))
            .then(|| (self.known_start, self.known_end) = (page, page + PAGE))
    }
}
