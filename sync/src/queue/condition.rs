//! A condition variable's queue. Its waiters share the table with those of locks, but keep no
//! account: waiting to be notified is not contention.

use super::guard::QueueGuard;
use super::list::{NoUnwind, Waiter, WaiterRef};
use crate::recorder::EventWait;
use crate::shim::atomic::AtomicUsize;
use crate::shim::atomic::Ordering::Relaxed;
use spanlock_base::clock::Nanos;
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

    fn with_queue<T>(&self, f: impl FnOnce(&mut QueueGuard) -> T) -> T {
        let mut queue = QueueGuard::lock(self.address());
        let result = f(&mut queue);
        if queue.is_empty() {
            self.mutex.store(0, Relaxed);
        }
        queue.unlock_quietly();
        result
    }

    /// Joins the queue, calls `unlock`, and parks. Never wakes without cause.
    pub(crate) fn wait(
        &self,
        mutex: NonZeroUsize,
        deadline: Option<Instant>,
        unlock: impl FnOnce(),
    ) -> Outcome {
        let waiter = Waiter::new(self.address(), None, Nanos(0), false);
        let joined = self.with_queue(|queue| {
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
        wait.end();
        outcome
    }

    /// Takes a waiter out at its deadline, unless a notifier has counted it already.
    fn expire(&self, waiter: WaiterRef) -> Outcome {
        let removed =
            self.with_queue(|queue| queue.mark_awake(&waiter).then(|| queue.remove(waiter)));
        if removed.is_some() {
            return Outcome::TimedOut;
        }
        waiter.parker.park(None);
        Outcome::Notified
    }

    /// Wakes up to `limit` waiters, oldest first. Returns how many.
    #[inline]
    pub(crate) fn notify(&self, limit: usize) -> usize {
        if self.mutex.load(Relaxed) == 0 {
            0
        } else {
            self.wake(limit)
        }
    }

    #[cold]
    fn wake(&self, limit: usize) -> usize {
        self.with_queue(|queue| {
            let mut woken = 0;
            while let Some(waiter) = queue.head().filter(|_| woken < limit) {
                queue.wake(waiter);
                queue.remove(waiter);
                woken += 1;
            }
            woken
        })
    }
}
