//! The clock and the profiles, as the async locks use them. Tests swap in `fake_recorder.rs`.

pub(super) use spanlock_profiler::clock::{Nanos, now};
pub(super) use spanlock_profiler::contention::{
    OpenWait, StackId, capture, record_block, record_mutex, sample,
};
pub(super) use spanlock_profiler::settings::lock_profile;
