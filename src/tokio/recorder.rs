//! The clock and the profiles, as the async locks use them. Tests swap in `fake_recorder.rs`.

pub(super) use spanlock_base::clock::{Nanos, now};
pub(super) use spanlock_base::settings::lock_profile;
pub(super) use spanlock_profiler::contention::{
    OpenWait, StackId, capture, record_block, record_mutex, sample,
};
