//! Picks the allocations that the heap profile gets to see.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use spanlock_profiler::{heap as profile, settings};

use super::background;
use super::bin::{BinId, Shard};
use super::class::Class;
use super::kind::Kind;
use super::large::{self, Fresh, Purpose};
use super::thread::{self, local};
use super::units::{Address, MIB, SLICE};

/// Counts an allocation towards the next heap sample. Returns false, and counts nothing, if it may be it.
#[inline(always)]
pub fn count(size: usize) -> bool {
    if cfg!(feature = "profile") {
        let countdown = &local().countdown;
        let Some(left) = countdown.get().checked_sub(size) else {
            std::hint::cold_path();
            return false;
        };
        countdown.set(left);
    }
    true
}

/// Counts an allocation, and says whether the heap profile wants it.
pub fn is_sampled(size: usize) -> bool {
    if count(size) {
        return false;
    }
    let local = local();
    let first = !local.counting.replace(true);
    if first {
        thread::start_up();
        profile::note_allocator_in_use();
    } else {
        // A program that lives on its magazines comes by nowhere else.
        background::stand_in_if_absent();
    }
    local
        .countdown
        .set(profile::next_interval().saturating_add(head_start()));
    if first {
        is_sampled(size)
    } else {
        profile::wants_sample()
    }
}

/// The process's first allocations go unsampled, for two intervals and at most a MiB. The first stack
/// makes the unwinder and its tables resident, which would be most of a short command's memory.
fn head_start() -> usize {
    static GIVEN: AtomicBool = AtomicBool::new(false);
    if GIVEN.load(Relaxed) || GIVEN.swap(true, Relaxed) {
        return 0;
    }
    2 * settings::heap_sample_interval().min(MIB / 2)
}

/// Allocates a small block where its tag shows that it is sampled. It has room for its whole class.
pub fn allocate_sampled(class: Class) -> Option<Fresh> {
    // Powers of two keep the number of nearly empty spans down.
    match Class::of(class.size().next_power_of_two(), 1) {
        Some(class) if class.size() < SLICE => {
            let start = BinId::new(Shard::SAMPLED, class).take_one()?;
            Some(Fresh { start, zero: false })
        }
        _ => large::allocate(class.size(), SLICE, Purpose::Filled),
    }
}

/// Enters a block in the heap profile.
///
/// # Safety
///
/// The block is live, the caller's, and not in an ordinary span.
pub unsafe fn record(block: Address, size: usize) {
    if profile::allocated(block.0, size) {
        // SAFETY: the block is live and the caller's.
        unsafe { Kind::of(block) }.set_sampled(true);
    }
}
