//! loom's likes of the names in [`real`](super::real).

#![allow(missing_docs)]

use std::sync::atomic::Ordering::SeqCst;

pub use loom;
pub use loom::cell::Cell;
pub use loom::sync::{Mutex, MutexGuard, atomic};

pub const MODEL: bool = true;

/// `membarrier` promises that a compiler fence on the other side acts as a full one.
pub fn light_fence() {
    atomic::fence(SeqCst);
}

pub mod futex {
    use loom::sync::atomic::{AtomicU32, Ordering::Relaxed};
    use loom::thread::{self, Thread};
    use std::cell::RefCell;

    thread_local! {
        /// The kernel's queue. All of a model's threads share one real thread, and loom switches between
        /// them only at its own operations.
        static SLEEPERS: RefCell<Vec<(usize, Thread)>> = const { RefCell::new(Vec::new()) };
    }

    /// Any timeout runs out the moment that it is waited for: loom tries every such moment.
    pub fn wait(word: &AtomicU32, expected: u32, timeout: Option<std::time::Duration>) -> bool {
        // The kernel sees the newest value, as a read-modify-write does.
        if timeout.is_none() && word.fetch_add(0, Relaxed) == expected {
            let address = std::ptr::from_ref(word).addr();
            SLEEPERS.with_borrow_mut(|sleepers| sleepers.push((address, thread::current())));
            thread::park();
        }
        timeout.is_none()
    }

    pub fn wake(word: *const AtomicU32) {
        let sleeper = SLEEPERS.with_borrow_mut(|sleepers| {
            let index = sleepers.iter().position(|(at, _)| *at == word.addr())?;
            Some(sleepers.remove(index).1)
        });
        sleeper.inspect(Thread::unpark);
    }
}
