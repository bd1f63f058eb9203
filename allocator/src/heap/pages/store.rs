//! What all holders of free memory share: an interface, a clock, and a doorbell.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::doorbell::Doorbell;
use crate::corruption::Corruption;
use crate::heap::layout::Ticks;
use crate::heap::os::{Fork, Residency};
use crate::heap::policy::{Outcome, Plan};
use crate::stats::Stats;

/// Something that holds free memory. Call each method with no lock held.
pub trait Store: Sync {
    /// Adds what it holds.
    fn count(&self, totals: &mut Totals);

    /// Carries out its part of a plan, and adds to the outcome.
    fn release(&self, plan: &Plan, outcome: &mut Outcome);

    /// Passes each of its locks through a stage of a fork. In the child it then forgets the other threads.
    fn fork(&self, fork: &Fork);

    /// Checks those of its invariants that hold while other threads work.
    fn check(&self) -> Result<(), Corruption>;
}

pub struct Totals {
    pub residency: Residency,
    /// Here `free_in_spans` is all that is resident of any span.
    pub stats: Stats,
    /// The bytes of the small blocks that are live or in a magazine.
    pub out_of_bins: usize,
}

/// Rung by whoever makes work for the upkeep. Ring with no lock held: it may make a system call.
pub static DOORBELL: Doorbell = Doorbell::new();

static NOW: AtomicU64 = AtomicU64::new(0);

pub fn now() -> Ticks {
    Ticks(NOW.load(Relaxed))
}

pub fn set_now(now: Ticks) {
    NOW.store(now.0, Relaxed);
}

static DRAINING: AtomicBool = AtomicBool::new(false);

/// Whether the heap is emptying with no background thread, so that nothing should be kept for later.
pub fn is_draining() -> bool {
    // A caller may set it just after another has started the thread, and then none comes by to clear it.
    DRAINING.load(Relaxed) && !DOORBELL.has_listener()
}

pub fn set_draining(draining: bool) {
    if draining != DRAINING.load(Relaxed) {
        DRAINING.store(draining, Relaxed);
    }
}

#[test]
fn a_caller_that_outlasts_the_start_of_the_thread_does_not_leave_the_heap_draining() {
    // Another test may have started a real one.
    let claimed = DOORBELL.claim();
    set_draining(true);
    let draining = is_draining();
    set_draining(false);
    if claimed {
        DOORBELL.abandon();
    }
    assert!(!draining);
}
