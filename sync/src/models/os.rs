//! The operating system, as the models see it.

use crate::shim::atomic::AtomicU32;
use crate::shim::atomic::Ordering::{Acquire, Relaxed, Release};
use loom::thread::{self, Thread};
use std::cell::RefCell;
use std::time::Instant;

thread_local! {
    /// The kernel's futex queue. All of a model's threads share one real thread, and loom switches
    /// between them only at its own operations.
    static SLEEPERS: RefCell<Vec<(usize, Thread)>> = const { RefCell::new(Vec::new()) };
}

/// Any deadline passes the moment that it is waited for: loom tries every such moment.
pub(crate) fn wait(word: &AtomicU32, expected: u32, deadline: Option<Instant>) -> bool {
    if deadline.is_some() {
        return false;
    }
    // The kernel sees the newest value, as a read-modify-write does.
    if word.fetch_add(0, Relaxed) == expected {
        let address = std::ptr::from_ref(word).addr();
        SLEEPERS.with_borrow_mut(|sleepers| sleepers.push((address, thread::current())));
        thread::park();
    }
    true
}

pub(crate) fn wake(word: *const AtomicU32) {
    let sleeper = SLEEPERS.with_borrow_mut(|sleepers| {
        let index = sleepers
            .iter()
            .position(|(address, _)| *address == word.addr())?;
        Some(sleepers.remove(index).1)
    });
    sleeper.inspect(Thread::unpark);
}

pub(crate) struct Bell(AtomicU32);

impl Bell {
    pub(crate) fn new(_may_allocate: bool) -> Bell {
        Bell(AtomicU32::new(0))
    }

    pub(crate) fn wait(&self, deadline: Option<Instant>) -> bool {
        // Acquire: pairs with the Release in `ring`.
        while self.0.swap(0, Acquire) == 0 {
            if !wait(&self.0, 0, deadline) {
                return false;
            }
        }
        true
    }

    /// # Safety
    /// As for the real one.
    pub(crate) unsafe fn ring(bell: *const Bell) {
        // SAFETY: the bell has not rung yet, so it is alive.
        let word = unsafe { &raw const (*bell).0 };
        // SAFETY: as above. No other thread runs between this store and the end of its call.
        let before = unsafe { (*word).swap(1, Release) };
        assert_eq!(before, 0, "a bell was rung twice");
        wake(word);
    }
}

pub(crate) fn keeping_errno<T>(f: impl FnOnce() -> T) -> T {
    f()
}

pub(crate) fn thread_id() -> u64 {
    0
}
