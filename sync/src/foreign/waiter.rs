//! One sleep on a lock that is not ours, from the accounts to the profiles.

use super::accounts::{Doubt, Sleeper};
use crate::accounting::{Charge, Label, LockType, report};
use crate::recorder;
use spanlock_base::clock::Nanos;
use spanlock_base::errno;
use spanlock_profiler::contention::StackId;
use spanlock_profiler::sleeps::{ForeignLock, ForeignRequest, ForeignWait};

/// How a sleep has ended.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// It was not for a lock after all.
    Event,
    /// Nobody else has held the lock since the last holder was charged.
    Free(ForeignLock),
    /// Somebody may have, who will be charged at their unlock.
    Taken(ForeignLock),
    TimedOut(ForeignLock),
}

#[must_use]
pub(super) struct Waiter {
    started: Nanos,
    /// None if the table had no room.
    sleeper: Option<Sleeper>,
    wait: ForeignWait,
}

impl Waiter {
    /// `futex` is the address that the unlock will name.
    pub(super) fn begin(mut request: ForeignRequest, futex: usize, doubt: Doubt) -> Waiter {
        let started = recorder::now();
        // Joining comes first, since the holder may unlock while the stack is taken.
        let mut sleeper = Sleeper::join((request.address, futex), (request.lock, doubt), started);
        if let Some(sleeper) = &mut sleeper
            && request.shared
            && request.lock == ForeignLock::PthreadRwLock
        {
            sleeper.count_as_reader();
        }
        if let Some(lock) = sleeper.as_ref().and_then(Sleeper::verdict) {
            (request.lock, request.certain) = (lock, true);
        }
        Waiter {
            started,
            sleeper,
            wait: ForeignWait::begin(request, started),
        }
    }

    /// The kind of lock, if anybody has been certain of it.
    pub(super) fn verdict(&self) -> Option<ForeignLock> {
        self.sleeper.as_ref()?.verdict()
    }

    /// Whether this thread gets all that is owed, however its sleep has ended.
    pub(super) fn is_alone(&self) -> bool {
        self.sleeper.as_ref().is_none_or(Sleeper::is_alone)
    }

    pub(super) fn end(self, now: Nanos, ending: Ending) {
        let (lock, nobody) = match ending {
            Ending::Event => (None, StackId::LOST),
            Ending::Free(lock) | Ending::Taken(lock) => (Some(lock), StackId::HANDOFF),
            Ending::TimedOut(lock) => (Some(lock), StackId::TIMED_OUT),
        };
        let (stack, rest) = match self.sleeper {
            Some(sleeper) => (
                nobody,
                sleeper.leave(now, matches!(ending, Ending::Free(_))),
            ),
            None => {
                let (delay, count) = (now.since(self.started), 1);
                (
                    StackId::LOST,
                    Charge {
                        delay,
                        span: delay,
                        count,
                    },
                )
            }
        };
        self.wait.end(now, lock);
        if let Some(lock) = lock {
            report::to_nobody(label(lock), stack, rest);
        }
    }
}

/// Puts `charge` on this thread's stack in the `mutex` profile.
pub(super) fn blame_caller(lock: ForeignLock, charge: Charge) {
    errno::keep(|| report::to_caller(label(lock), charge));
}

pub(super) fn blame_handoff(lock: ForeignLock, charge: Charge) {
    report::handoff(label(lock), charge);
}

fn label(lock: ForeignLock) -> Label {
    Label {
        name: Some(lock.name()),
        lock_type: LockType::Foreign,
    }
}
