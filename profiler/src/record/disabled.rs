//! The recorder's interface in a build without the `profile` feature, where every call compiles to nothing.

use spanlock_base::{settings, stderr};

spanlock_base::at_load!(Parts, {
    if settings::profile_dir_from_environment().is_some() {
        let name = settings::PROFILE_DIR.as_bytes();
        stderr::warn(&[name, b" needs the `profile` feature; ignoring it"]);
    }
});

/// Lock waits, which this build does not record.
pub mod contention {
    use spanlock_base::clock::Nanos;

    pub use crate::wait::{LockName, StackId, Weight};

    /// Keeps no wait.
    #[inline]
    pub fn sample(_delay: Nanos) -> Option<Weight> {
        None
    }

    /// Takes no stack.
    #[inline]
    pub fn capture() -> StackId {
        StackId::LOST
    }

    /// Does nothing.
    #[inline]
    pub fn record_block(_stack: StackId, _lock: LockName, _weight: Weight) {}

    /// Does nothing.
    #[inline]
    pub fn record_mutex(_stack: StackId, _lock: LockName, _weight: Weight) {}

    /// A wait that is going on.
    #[derive(Debug)]
    pub struct OpenWait(());

    impl OpenWait {
        /// Does nothing.
        #[inline]
        pub fn begin(_stack: StackId, _lock: LockName, _started: Nanos) -> OpenWait {
            OpenWait(())
        }

        /// Does nothing.
        #[inline]
        pub fn end(self, _now: Nanos) {}
    }
}

/// Allocations, which this build does not record.
pub mod heap {
    /// Farther than any thread will get.
    #[inline]
    pub fn next_interval() -> usize {
        isize::MAX as usize
    }

    /// Keeps no block.
    #[inline]
    pub fn allocated(_address: usize, _size: usize) -> bool {
        false
    }

    /// Does nothing.
    #[inline]
    pub fn freed(_address: usize) {}

    /// Wants no block.
    #[inline]
    pub fn wants_sample() -> bool {
        false
    }

    /// Does nothing.
    #[inline]
    pub fn note_allocator_in_use() {}
}

/// Zero: there are no tables.
#[inline]
pub fn resident_bytes() -> usize {
    0
}
