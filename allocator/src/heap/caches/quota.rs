//! The running figures for the [`Quota`] of all caches. Each can bear to be a little late.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::heap::layout::SHARDS;
use crate::heap::os::ThreadId;
use crate::heap::pages::{self, room};
use crate::heap::policy::Quota;

static CLAIMED: AtomicUsize = AtomicUsize::new(0);
static CACHES: AtomicUsize = AtomicUsize::new(0);
/// The most that the process was seen to have.
static PROCESSORS: AtomicUsize = AtomicUsize::new(1);

pub fn get() -> Quota {
    Quota {
        claimed: CLAIMED.load(Relaxed),
        caches: CACHES.load(Relaxed),
        processors: PROCESSORS.load(Relaxed),
        held: pages::held_bytes(),
        left: room::get().left,
    }
}

pub fn change_claim(from: usize, to: usize) {
    if from != to {
        CLAIMED.fetch_add(to.wrapping_sub(from), Relaxed);
    }
}

pub fn set_caches(count: usize) {
    CACHES.store(count, Relaxed);
}

/// Asks the kernel, so call with no lock held.
pub fn count_processors() -> usize {
    let seen = match [ThreadId::main(), ThreadId::current()].map(ThreadId::processors) {
        [Some(main), Some(own)] if main == own => main.count(),
        // Threads are pinned apart, or the kernel does not tell. Each may have a processor to itself.
        _ => CACHES.load(Relaxed).min(SHARDS),
    };
    PROCESSORS.fetch_max(seen, Relaxed).max(seen)
}
