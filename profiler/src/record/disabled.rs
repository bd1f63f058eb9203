//! The recorder's interface in a build without the `profile` feature, where every call compiles to nothing.

#![allow(missing_docs, reason = "the real items have them")]

use spanlock_base::{settings, stderr};

spanlock_base::at_load!(Parts, {
    let ignore = |name: &[u8]| stderr::warn(&[name, b" needs the `profile` feature; ignoring it"]);
    if settings::profile_dir_from_environment().is_some() {
        ignore(settings::PROFILE_DIR.as_bytes());
    }
    if settings::profile_interval().is_some() {
        ignore(b"SPANLOCK_PROFILE_INTERVAL");
    }
});

pub mod contention {
    use spanlock_base::clock::Nanos;

    pub use crate::wait::{LockName, StackId, Weight};

    #[inline]
    pub fn sample(_delay: Nanos) -> Option<Weight> {
        None
    }

    #[inline]
    pub fn is_recording() -> bool {
        false
    }

    #[inline]
    pub fn capture() -> StackId {
        StackId::LOST
    }

    #[inline]
    pub fn record_block(_stack: StackId, _lock: LockName, _weight: Weight) {}

    #[inline]
    pub fn record_mutex(_stack: StackId, _lock: LockName, _weight: Weight) {}

    #[derive(Debug)]
    pub struct OpenWait(());

    impl OpenWait {
        #[inline]
        pub fn begin(_stack: StackId, _lock: LockName, _started: Nanos) -> OpenWait {
            OpenWait(())
        }

        #[inline]
        pub fn end(self, _now: Nanos) {}

        #[inline]
        pub fn pass_slot_on(&self) {}
    }
}

pub mod sleeps {
    pub use crate::wait::{ForeignLock, ForeignRequest};

    pub struct EventWait(());

    impl EventWait {
        #[inline]
        pub fn begin() -> EventWait {
            EventWait(())
        }

        #[inline]
        pub fn end_less(self, _blocked: spanlock_base::clock::Nanos) {}
    }
}

pub mod heap {
    /// Farther than any thread will get.
    #[inline]
    pub fn next_interval() -> usize {
        isize::MAX as usize
    }

    #[inline]
    pub fn allocated(_address: usize, _size: usize) -> bool {
        false
    }

    #[inline]
    pub fn freed(_address: usize) {}

    #[inline]
    pub fn wants_sample() -> bool {
        false
    }

    #[inline]
    pub fn note_allocator_in_use() {}
}

/// Zero: there are no tables.
#[inline]
pub fn resident_bytes() -> usize {
    0
}
