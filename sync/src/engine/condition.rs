//! A condition variable's queue. Its waiters share the table with those of locks, but keep no
//! account: waiting to be notified is not contention.

use super::queue::{NoUnwind, Node, Queue, Rings};
use super::table::Shelf;
use crate::shim::atomic::AtomicUsize;
use crate::shim::atomic::Ordering::Relaxed;
use spanlock_profiler::clock::Nanos;
use std::num::NonZeroUsize;
use std::time::Instant;

pub(crate) struct Condition {
    /// The mutex that the present waiters came with, or zero if there are none. Written under the
    /// bucket's latch, and before a waiter unlocks its mutex: so a notifier that has taken that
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

    fn visit<T>(&self, f: impl FnOnce(&mut Queue) -> T) -> T {
        let shelf = Shelf::of(self.address());
        let mut queue = shelf.take_queue(self.address());
        let result = f(&mut queue);
        if queue.head().is_none() {
            self.mutex.store(0, Relaxed);
        }
        shelf.put_queue(&queue);
        result
    }

    /// Joins the queue, calls `unlock`, and sleeps. Never wakes without cause.
    pub(crate) fn wait(
        &self,
        mutex: NonZeroUsize,
        deadline: Option<Instant>,
        unlock: impl FnOnce(),
    ) -> Outcome {
        let node = Node::new(self.address(), None, Nanos(0));
        let joined = self.visit(|queue| {
            if queue.head().is_some() && self.mutex.load(Relaxed) != mutex.get() {
                return false;
            }
            self.mutex.store(mutex.get(), Relaxed);
            // SAFETY: `node` is not moved. Below, it either hears the ring of the notifier that
            // removed it or removes itself, and `no_unwind` closes the other way out.
            unsafe { queue.push(&node) };
            queue.mark_asleep(&node);
            true
        });
        if !joined {
            return Outcome::WrongMutex;
        }
        let no_unwind = NoUnwind;
        unlock();
        let outcome = if node.bell.wait(deadline) {
            Outcome::Notified
        } else {
            self.expire(&node)
        };
        no_unwind.dismiss();
        outcome
    }

    /// Takes a node out at its deadline, unless a notifier has counted it already.
    fn expire(&self, node: &Node) -> Outcome {
        let removed = self.visit(|queue| {
            let asleep = node.is_asleep();
            if asleep {
                queue.mark_awake(node);
                queue.remove(node);
            }
            asleep
        });
        if removed {
            return Outcome::TimedOut;
        }
        node.bell.wait(None);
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
        let mut rings = Rings::default();
        let mut woken = 0;
        self.visit(|queue| {
            while let Some(node) = queue.head().filter(|_| woken < limit) {
                queue.wake(node, &mut rings);
                queue.remove(&node);
                woken += 1;
            }
        });
        rings.ring();
        woken
    }
}
