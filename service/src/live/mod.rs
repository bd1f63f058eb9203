//! The live view: who is stuck now, and on whom.

mod places;
mod stacks;
mod text;
mod threads;

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use spanlock_profiler::export::{self, LongWait};
use spanlock_sync::live::{self, Cycle, LockState, Party, Sight, WaitGraph};

use places::Places;
use stacks::Stacks;
use text::Section;
pub use threads::{Threads, threads};

/// Lists the async locks that are being waited for. They need tokio, which the preload does not link, so
/// whoever has them passes this in.
///
/// A task can wait for several things at once and hand its guards to another, so a cycle of
/// these proves nothing. They are listed, but not searched.
pub type AsyncLocks = fn() -> Vec<LockState>;

/// The work of `spanlock::live_locks`.
#[must_use]
pub fn live_locks(async_locks: AsyncLocks) -> LiveLocks {
    export::unrecorded(|| {
        let mut locks = thread_locks();
        let deadlocks = WaitGraph::new(&locks).cycles();
        locks.extend(async_locks());
        LiveLocks {
            locks,
            deadlocks,
            longest_so_far: export::longest_waits(),
        }
    })
}

/// The locks that are being waited for, of those that threads hold.
fn thread_locks() -> Vec<LockState> {
    live::waited_locks()
}

fn waited(party: &Party) -> Duration {
    party.waited.unwrap_or_default()
}

fn longest_wait_for(lock: &LockState) -> Duration {
    lock.waiters.iter().map(waited).max().unwrap_or_default()
}

/// What `live_locks` saw.
///
/// It displays as the text of `/debug/locks`: deadlocks, then each lock with its holders and
/// waiters, then the longest waits so far. That text is for people, and may change. Displaying
/// it finds where the holders are by then, as `threads` does, and looks up symbols, which takes a
/// while and 512 KiB of stack; the methods here are cheap.
pub struct LiveLocks {
    locks: Vec<LockState>,
    /// These index `locks`.
    deadlocks: Vec<Cycle>,
    longest_so_far: Vec<LongWait>,
}

impl LiveLocks {
    /// Whether threads wait for each other in a cycle that none of them can leave.
    ///
    /// That includes a thread that relocks its own lock, and a second read behind a waiting
    /// writer. A wait with a timeout is no part of a deadlock. Neither is a wait for an async
    /// lock, a channel or a lock whose holder is not known, such as std's: watch
    /// [`Self::longest_wait`] for those, or for what queues up behind them.
    pub fn has_deadlock(&self) -> bool {
        !self.deadlocks.is_empty()
    }

    /// How long the oldest unfinished wait has lasted, async ones included. Zero if nobody waits.
    ///
    /// Waiting for a semaphore counts only while one of its permits is held, so a worker that is idle
    /// on one does not.
    pub fn longest_wait(&self) -> Duration {
        let longest = self.certain_locks().map(longest_wait_for).max();
        longest.unwrap_or_default()
    }

    fn certain_locks(&self) -> impl Iterator<Item = &LockState> {
        (self.locks.iter()).filter(|lock| lock.sight != Sight::Probable)
    }

    pub(super) fn waiters(&self) -> usize {
        let waiters = self.certain_locks().flat_map(|lock| &lock.waiters);
        waiters.filter(|waiter| waiter.waited.is_some()).count()
    }

    pub(super) fn deadlocks(&self) -> usize {
        self.deadlocks.len()
    }

    /// The deadlocks, and then each lock that has been waited for this long. Holders are looked for only then.
    #[cfg(feature = "http")]
    pub(super) fn stuck(&self, least: Duration) -> Vec<String> {
        let mut locks = Vec::from_iter(
            self.certain_locks()
                .filter(|it| longest_wait_for(it) >= least),
        );
        locks.sort_by_cached_key(|lock| Reverse(longest_wait_for(lock)));
        let mut paragraphs = text::deadlocks(&self.locks, &self.deadlocks).paragraphs;
        if !locks.is_empty() {
            let (stacks, places) = (
                Stacks::of(&self.locks, &[]),
                Places::of_holders(&self.locks, thread_locks),
            );
            paragraphs.extend(text::waited_locks(&locks, &stacks, &places).paragraphs);
        }
        paragraphs
    }

    pub(super) fn sections(&self) -> [Section; 3] {
        let mut locks: Vec<&LockState> = self.locks.iter().collect();
        locks.sort_by_cached_key(|lock| Reverse(longest_wait_for(lock)));
        let places = Places::of_holders(&self.locks, thread_locks);
        let stacks = Stacks::of(&self.locks, &self.longest_so_far);
        [
            text::deadlocks(&self.locks, &self.deadlocks),
            text::waited_locks(&locks, &stacks, &places),
            text::longest_waits(&self.longest_so_far, &stacks),
        ]
    }
}

impl fmt::Display for LiveLocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [deadlocks, locks, longest] = export::unrecorded(|| self.sections());
        write!(f, "{deadlocks}\n{locks}\n{longest}")
    }
}

impl fmt::Debug for LiveLocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LiveLocks")
            .field("deadlocks", &self.deadlocks())
            .field("waiters", &self.waiters())
            .field("longest_wait", &self.longest_wait())
            .finish_non_exhaustive()
    }
}
