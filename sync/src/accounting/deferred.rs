//! Keeps the samples of inner locks until their thread holds none. Recording one takes a stack,
//! which must not happen inside the allocator's critical sections.

use super::sample::{Profile, Sample};
use crate::shim::keep_frame;
use crate::{PROFILED, recorder};
use spanlock_base::clock::Nanos;
use spanlock_base::errno;
use spanlock_profiler::contention::{StackId, Weight};
use std::cell::Cell;

/// A contended lock makes up to three samples, and the allocator nests two locks.
const CAPACITY: usize = 6;

/// Added to a thread's depth while it has samples, so that one comparison tests for both.
const HAS_SAMPLES: u32 = 1 << 31;

const NOTHING: Weight = Weight {
    count: 0,
    delay: Nanos(0),
};

/// It has no destructor, so it is there to the very end of its thread.
pub(crate) struct Deferred {
    /// How many inner locks the thread holds or is waiting for.
    depth: Cell<u32>,
    samples: [Cell<Option<Sample>>; CAPACITY],
    /// What did not fit in `samples`, by profile.
    lost: [Cell<Weight>; 2],
}

local! {
    static DEFERRED: Deferred = Deferred {
        depth: Cell::new(0),
        samples: [const { Cell::new(None) }; CAPACITY],
        lost: [const { Cell::new(NOTHING) }; 2],
    };
}

/// Calls `f` with this thread's.
#[inline]
pub(crate) fn with<T>(f: impl FnOnce(&Deferred) -> T) -> T {
    DEFERRED.with(f)
}

impl Deferred {
    /// The thread is taking an inner lock.
    #[inline]
    pub(crate) fn enter(&self) {
        if PROFILED {
            self.depth.set(self.depth.get() + 1);
        }
    }

    /// The thread has released an inner lock.
    #[inline]
    pub(crate) fn exit(&self) {
        if PROFILED {
            self.depth.set(self.depth.get() - 1);
            if self.depth.get() == HAS_SAMPLES {
                self.flush();
                keep_frame();
            }
        }
    }

    pub(super) fn push(&self, sample: Sample) {
        self.depth.set(self.depth.get() | HAS_SAMPLES);
        if let Some(free) = self.samples.iter().find(|slot| slot.get().is_none()) {
            free.set(Some(sample));
        } else {
            let lost = &self.lost[sample.profile as usize];
            lost.set(Weight {
                count: lost.get().count.saturating_add(sample.weight.count),
                delay: Nanos(lost.get().delay.0.saturating_add(sample.weight.delay.0)),
            });
        }
    }

    #[cold]
    #[inline(never)]
    fn flush(&self) {
        self.depth.set(0);
        errno::keep(|| {
            let mut caller = None;
            for sample in self.samples.iter().filter_map(Cell::take) {
                sample.record(|| *caller.get_or_insert_with(recorder::capture));
            }
            for profile in [Profile::Block, Profile::Mutex] {
                let weight = self.lost[profile as usize].replace(NOTHING);
                if weight != NOTHING {
                    profile.record(StackId::LOST, None, weight);
                }
            }
        });
    }
}
