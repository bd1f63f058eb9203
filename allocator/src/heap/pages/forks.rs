//! Which memory may be shared with another process since a fork. Making a huge page of it would copy it.
//!
//! Memory is dated by the number of forks before it. The counts change while a fork holds every lock, apart
//! from [`note_childless`], and a stale one costs only a copy or a delay.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use crate::heap::os::{Fork, ForkStage};

static COUNT: AtomicU32 = AtomicU32::new(0);
/// What is older came from a parent, which may have it for good.
static INHERITED: AtomicU32 = AtomicU32::new(0);
/// The count when there last was no child.
static CHILDLESS: AtomicU32 = AtomicU32::new(0);
/// The least that the dense pool has held since the process was forked.
static INHERITED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The forks that the heap has been through, on either side.
pub fn count() -> u32 {
    COUNT.load(Relaxed)
}

pub(super) fn note(fork: &Fork, dense_held: usize) {
    if fork.is(ForkStage::Before) {
        COUNT.store(count().saturating_add(1), Relaxed);
    } else if fork.is(ForkStage::InChild) {
        INHERITED.store(count(), Relaxed);
        CHILDLESS.store(count(), Relaxed);
        INHERITED_BYTES.store(dense_held, Relaxed);
    }
}

/// No child is left of the first `count` forks.
pub(super) fn note_childless(count: u32) {
    CHILDLESS.store(count, Relaxed);
}

/// Whether memory of this date is the process's alone.
pub(super) fn is_private(born: u32) -> bool {
    born == count() || born >= INHERITED.load(Relaxed) && CHILDLESS.load(Relaxed) == count()
}

/// The part of what the dense pool holds that this process has added.
pub(super) fn own_bytes(held: usize) -> usize {
    if held < INHERITED_BYTES.load(Relaxed) {
        INHERITED_BYTES.store(held, Relaxed);
    }
    held.saturating_sub(INHERITED_BYTES.load(Relaxed))
}
