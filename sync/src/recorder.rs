//! The clock and the profiles. The tests put a recorder of their own in this module's place.

use spanlock_base::clock::Nanos;

pub(crate) use spanlock_base::clock::now;
pub(crate) use spanlock_base::settings::lock_threshold_nanos as threshold;
pub(crate) use spanlock_profiler::contention::{
    OpenWait, capture, is_recording, record_block, record_mutex,
};
pub(crate) use spanlock_profiler::sleeps::EventWait;

/// Spins until `moment`, and returns the time.
pub(crate) fn spin_until(moment: Nanos) -> Nanos {
    let mut pauses = 1;
    loop {
        (0..pauses).for_each(|_| std::hint::spin_loop());
        let now = now();
        if now >= moment {
            return now;
        }
        // A pause leaves the core to its other hardware thread, and reading the clock does not.
        // None is known to take more than about 64 ns.
        pauses = (moment.since(now).0 / 64).clamp(1, 32);
    }
}

/// A seed for this thread's sampling, unlike any other thread's.
pub(crate) fn seed() -> u64 {
    let now = now();
    now.0 ^ (std::ptr::from_ref(&now).addr() as u64).rotate_left(32)
}
