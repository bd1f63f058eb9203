//! A condition variable's queue. Its waiters share the table with those of locks, but keep no
//! account: waiting to be notified is not contention.

use super::guard::QueueGuard;
use super::list::{NoUnwind, Relock, Waiter, WaiterRef, WakeList};
use crate::accounting::postponed;
use crate::recorder::EventWait;
use crate::shim::atomic::AtomicUsize;
use crate::shim::atomic::Ordering::Relaxed;
use std::num::NonZeroUsize;
use std::time::Instant;

pub(crate) struct Condition {
    /// The mutex that the present waiters came with, or zero if there are none. Written under the
    /// bucket's lock, and before a waiter unlocks its mutex: so a notifier that has taken that
    /// mutex since cannot miss it.
    mutex: AtomicUsize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Notified,
    TimedOut,
    /// Others are waiting with a different mutex. This one was not unlocked.
    WrongMutex,
}

impl Condition {
    const_fn! {
        pub(crate) fn new() -> Condition {
            Condition { mutex: AtomicUsize::new(0) }
        }
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Returns the result of `f`, and those whom it woke.
    fn with_queue<T>(&self, f: impl FnOnce(&mut QueueGuard) -> T) -> (T, WakeList) {
        let mut queue = QueueGuard::lock(self.address());
        let result = f(&mut queue);
        if queue.is_empty() {
            self.mutex.store(0, Relaxed);
        }
        (result, queue.unlock_owing())
    }

    /// Joins the queue, calls `unlock`, and parks. Never wakes without cause.
    pub(crate) fn wait(
        &self,
        mutex: NonZeroUsize,
        relock: Relock,
        deadline: Option<Instant>,
        unlock: impl FnOnce(),
    ) -> Outcome {
        let waiter = Waiter::for_condition(self.address(), relock);
        let (joined, _) = self.with_queue(|queue| {
            if !queue.is_empty() && self.mutex.load(Relaxed) != mutex.get() {
                return None;
            }
            self.mutex.store(mutex.get(), Relaxed);
            // SAFETY: `waiter` is not moved. Below, it either consumes the unpark of the notifier
            // that removed it or removes itself, and `no_unwind` closes the other way out.
            let waiter = unsafe { queue.push(&waiter) };
            queue.mark_parked(waiter);
            Some(waiter)
        });
        let Some(waiter) = joined else {
            return Outcome::WrongMutex;
        };
        let no_unwind = NoUnwind;
        unlock();
        let wait = EventWait::begin();
        let outcome = if waiter.parker.park(deadline) {
            Outcome::Notified
        } else {
            self.expire(waiter)
        };
        no_unwind.dismiss();
        wait.end_less(waiter.held_up.get());
        postponed::record(relock.request.label, waiter.held_up.get());
        outcome
    }

    /// Takes a waiter out at its deadline, unless a notifier has counted it already.
    fn expire(&self, waiter: WaiterRef) -> Outcome {
        let (removed, _) =
            self.with_queue(|queue| queue.mark_awake(&waiter).then(|| queue.remove(waiter)));
        if removed.is_some() {
            return Outcome::TimedOut;
        }
        waiter.parker.park(None);
        Outcome::Notified
    }

    /// Notifies up to `limit` waiters, oldest first, and returns how many. `postpone` may take over the
    /// unpark that each is owed, and says whether it has.
    #[inline]
    pub(crate) fn notify(&self, limit: usize, postpone: fn(WaiterRef) -> bool) -> usize {
        if self.mutex.load(Relaxed) == 0 {
            0
        } else {
            self.wake(limit, postpone)
        }
    }

    #[cold]
    fn wake(&self, limit: usize, postpone: fn(WaiterRef) -> bool) -> usize {
        let (count, woken) = self.with_queue(|queue| {
            let mut count = 0;
            while let Some(waiter) = queue.head().filter(|_| count < limit) {
                queue.wake(waiter);
                queue.remove(waiter);
                count += 1;
            }
            count
        });
        woken.unpark_unless(postpone);
        count
    }
}
