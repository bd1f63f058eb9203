//! The clock and the profiles. The tests put a recorder of their own in this module's place.

pub(crate) use spanlock_base::clock::{now, spin_until};
pub(crate) use spanlock_base::settings::lock_threshold_nanos as threshold;
pub(crate) use spanlock_profiler::contention::{
    OpenWait, capture, is_recording, record_block, record_mutex,
};
pub(crate) use spanlock_profiler::sleeps::EventWait;

/// A seed for this thread's sampling, unlike any other thread's.
pub(crate) fn seed() -> u64 {
    let now = now();
    now.0 ^ (std::ptr::from_ref(&now).addr() as u64).rotate_left(32)
}
