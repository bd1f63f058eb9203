//! One entry on its way to a profile.

use crate::recorder;
use spanlock_profiler::contention::{LockName, StackId, Weight};

#[derive(Clone, Copy)]
pub(super) enum Profile {
    Block,
    Mutex,
}

impl Profile {
    pub(super) fn record(self, stack: StackId, name: LockName, weight: Weight) {
        match self {
            Profile::Block => recorder::record_block(stack, name, weight),
            Profile::Mutex => recorder::record_mutex(stack, name, weight),
        }
    }
}

/// Which stack a sample is for.
#[derive(Clone, Copy)]
pub(super) enum Site {
    /// This thread's, which has not been taken yet.
    Caller,
    Known(StackId),
}

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) profile: Profile,
    pub(super) site: Site,
    pub(super) name: LockName,
    pub(super) weight: Weight,
}

impl Sample {
    pub(super) fn record(self, caller: impl FnOnce() -> StackId) {
        let stack = match self.site {
            Site::Caller => caller(),
            Site::Known(stack) => stack,
        };
        self.profile.record(stack, self.name, self.weight);
    }
}
