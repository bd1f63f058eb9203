//! Whether a thread's priority and processors will do for the background thread, which inherits them.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::heap::os::{Niceness, Priority, ThreadId};
use crate::heap::policy;

/// The least that any thread but the main one had when it got its cache.
static LEAST_NICENESS: AtomicU8 = AtomicU8::new(Niceness::IDLE.0);

/// Call when a thread gets its cache.
pub fn note_thread() {
    if LEAST_NICENESS.load(Relaxed) != Niceness::ORDINARY.0 {
        let own = ThreadId::current();
        if own != ThreadId::main() {
            LEAST_NICENESS.fetch_min(policy::niceness(own.priority()).0, Relaxed);
        }
    }
}

pub fn forget_threads() {
    LEAST_NICENESS.store(Niceness::IDLE.0, Relaxed);
}

pub fn is_fit() -> bool {
    let (own, main) = (ThreadId::current(), ThreadId::main());
    let others = Priority::Shared(Niceness(LEAST_NICENESS.load(Relaxed)));
    policy::suits_background(own.priority(), [main.priority(), others])
        && own.processors() == main.processors()
}
