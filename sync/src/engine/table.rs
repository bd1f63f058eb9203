//! The buckets, where a lock keeps what does not fit in its word for as long as it has waiters.
//!
//! The table is static and the queues are made of the waiters' own stack memory, so nothing here
//! allocates or grows, however many locks come and go.

use super::account::Charge;
use super::latch::Latch;
use super::queue::{NodeRef, Queue};
use crate::shim::{Cell, MODEL};
use crossbeam_utils::CachePadded;

/// Enough that busy locks seldom share one. Only the pages that are used become resident.
const BUCKETS: usize = if MODEL { 1 } else { 512 };

/// As many as fit in a bucket of 256 bytes.
const TABS: usize = if MODEL { 1 } else { 6 };

global! {
    static TABLE: [CachePadded<Bucket>; BUCKETS] = array_of![CachePadded::new(Bucket::new()); BUCKETS];
}

/// What a hold owes to waiters that are not in the queue.
#[derive(Clone, Copy)]
struct Tab {
    lock: usize,
    charge: Charge,
}

/// `latch` guards all the other fields.
#[repr(C)]
struct Bucket {
    latch: Latch,
    /// How many of `tabs` are in use, oldest first.
    open_tabs: Cell<u8>,
    /// The head of some queue, which leads to the heads of the others.
    heads: Cell<Option<NodeRef>>,
    /// Tabs that nobody will collect.
    lost: Cell<Charge>,
    tabs: [Cell<Tab>; TABS],
}

// SAFETY: the cells are reached only through a `Shelf`, which holds the latch.
unsafe impl Sync for Bucket {}

impl Bucket {
    const_fn! {
        fn new() -> Bucket {
            Bucket {
                latch: Latch::new(),
                open_tabs: Cell::new(0),
                heads: Cell::new(None),
                lost: Cell::new(Charge::NONE),
                tabs: array_of![Cell::new(Tab { lock: 0, charge: Charge::NONE }); TABS],
            }
        }
    }
}

/// A bucket with its latch shut. Nothing may allocate, block or panic while one exists.
pub(crate) struct Shelf {
    bucket: &'static Bucket,
    /// Whether the latch had to be waited for.
    pub(super) delayed: bool,
}

impl Shelf {
    /// The bucket of the lock or condition variable at `address`.
    #[inline]
    pub(super) fn of(address: usize) -> Shelf {
        // Fibonacci hashing: the high half of the product depends on all the bits that vary.
        let hash = (address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        Shelf::at(((hash * BUCKETS as u64) >> 32) as usize)
    }

    /// Each bucket in turn.
    pub(crate) fn all() -> impl Iterator<Item = Shelf> {
        (0..BUCKETS).map(Shelf::at)
    }

    #[inline]
    fn at(index: usize) -> Shelf {
        let bucket = &TABLE[index];
        Shelf {
            bucket,
            delayed: bucket.latch.shut(),
        }
    }

    /// Takes out the queue for `address`, which is empty if nobody waits there.
    #[inline]
    pub(super) fn take_queue(&self, address: usize) -> Queue {
        let mut previous: Option<NodeRef> = None;
        for head in self.heads() {
            if head.address == address {
                let link = previous
                    .as_ref()
                    .map_or(&self.bucket.heads, |node| &node.next_head);
                link.set(head.next_head.get());
                return head.queue.get();
            }
            previous = Some(head);
        }
        Queue::EMPTY
    }

    /// Puts a queue back, in the care of its head.
    #[inline]
    pub(super) fn put_queue(&self, queue: &Queue) {
        if let Some(head) = queue.head() {
            head.queue.set(*queue);
            head.next_head.set(self.bucket.heads.replace(Some(head)));
        }
    }

    fn heads(&self) -> impl Iterator<Item = NodeRef> {
        std::iter::successors(self.bucket.heads.get(), |head| head.next_head.get())
    }

    /// Every node in the bucket, queue by queue.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = NodeRef> {
        self.heads().flat_map(|head| head.queue.get().nodes())
    }

    #[inline]
    pub(super) fn has_tabs(&self) -> bool {
        self.bucket.open_tabs.get() != 0
    }

    fn tabs(&self) -> &[Cell<Tab>] {
        &self.bucket.tabs[..self.bucket.open_tabs.get().into()]
    }

    /// Adds to the tab of `lock`. If there is no room, the oldest tab is lost.
    pub(super) fn add_to_tab(&self, lock: usize, charge: Charge) {
        if charge.is_none() {
            return;
        }
        let charge = charge + self.take_tab(lock);
        if self.tabs().len() == TABS {
            self.lose_tab(self.tabs()[0].get().lock);
        }
        let open = self.bucket.open_tabs.get();
        self.bucket.tabs[usize::from(open)].set(Tab { lock, charge });
        self.bucket.open_tabs.set(open + 1);
    }

    #[inline]
    pub(super) fn take_tab(&self, lock: usize) -> Charge {
        let tabs = self.tabs();
        let Some(index) = tabs.iter().position(|tab| tab.get().lock == lock) else {
            return Charge::NONE;
        };
        let charge = tabs[index].get().charge;
        for pair in tabs[index..].windows(2) {
            pair[0].set(pair[1].get());
        }
        self.bucket.open_tabs.set(self.bucket.open_tabs.get() - 1);
        charge
    }

    pub(super) fn lose_tab(&self, lock: usize) {
        self.lose(self.take_tab(lock));
    }

    pub(super) fn lose(&self, charge: Charge) {
        self.bucket.lost.set(self.bucket.lost.get() + charge);
    }

    #[inline]
    pub(super) fn take_lost(&self) -> Charge {
        self.bucket.lost.replace(Charge::NONE)
    }
}

impl Drop for Shelf {
    #[inline]
    fn drop(&mut self) {
        self.bucket.latch.open();
    }
}

/// Empties the table in the child of a `fork`, where none of the waiters exist.
///
/// # Safety
/// The caller is the only thread, and is not inside a lock operation.
#[cfg(target_os = "linux")]
pub(crate) unsafe fn forget_waiters() {
    for bucket in TABLE.iter() {
        // Looking first spares the child a copy of every page.
        if bucket.latch.is_shut() || bucket.heads.get().is_some() || bucket.open_tabs.get() != 0 {
            bucket.heads.set(None);
            bucket.open_tabs.set(0);
            bucket.latch.open();
        }
    }
}

#[cfg(all(test, not(spanlock_loom)))]
mod tests {
    use super::*;
    use spanlock_profiler::clock::Nanos;

    #[test]
    fn a_full_bucket_loses_its_oldest_tab_and_says_so() {
        let shelf = Shelf {
            bucket: Box::leak(Box::new(Bucket::new())),
            delayed: false,
        };
        let charge = |delay| Charge {
            delay: Nanos(delay),
            ..Charge::NONE
        };
        for lock in [1, 2, 3, 4, 5, 6, 1, 7] {
            shelf.add_to_tab(lock, charge(lock as u64));
        }
        let tabs = [1, 2, 3, 4, 5, 6, 7].map(|lock| shelf.take_tab(lock).delay.0);
        assert_eq!(
            (tabs, shelf.take_lost()),
            ([2, 0, 3, 4, 5, 6, 7], charge(2))
        );
    }
}
