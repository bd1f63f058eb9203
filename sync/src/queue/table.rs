//! The buckets, where a lock keeps what does not fit in its word for as long as it has waiters.
//!
//! The table is static and the queues are made of the waiters' own stack memory, so nothing here
//! allocates or grows, however many locks come and go.

use super::bucket_lock::BucketLock;
use super::list::{Postponed, Queue, Waiter, WaiterRef};
use crate::accounting::PendingCharges;
use crate::shim::{Cell, MODEL};
use crossbeam_utils::CachePadded;
use spanlock_base::fork::{self, Handlers, Part};

/// Enough that busy locks seldom share one. Only the pages that are used become resident.
const BUCKETS: usize = if MODEL { 1 } else { 512 };

global! {
    static TABLE: [CachePadded<Bucket>; BUCKETS] = array_of![CachePadded::new(Bucket::new()); BUCKETS];
}

/// `lock` guards the other fields.
#[repr(C)]
struct Bucket {
    lock: BucketLock,
    /// The head of some queue, which leads to the heads of the others.
    heads: Cell<Option<WaiterRef>>,
    postponed: Postponed,
    pending: PendingCharges,
}

// SAFETY: the cells are reached only through a `BucketGuard`, which holds the lock.
unsafe impl Sync for Bucket {}

impl Bucket {
    const_fn! {
        fn new() -> Bucket {
            Bucket {
                lock: BucketLock::new(),
                heads: Cell::new(None),
                postponed: Postponed::new(),
                pending: PendingCharges::new(),
            }
        }
    }
}

/// A locked bucket. Nothing may allocate, block or panic while one exists.
pub(super) struct BucketGuard {
    bucket: &'static Bucket,
    /// Whether the lock had to be waited for.
    pub(super) delayed: bool,
}

impl BucketGuard {
    /// The bucket of the lock or condition variable at `address`.
    #[inline]
    pub(super) fn of(address: usize) -> BucketGuard {
        // Fibonacci hashing: the high half of the product depends on all the bits that vary.
        let hash = (address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        BucketGuard::at(((hash * BUCKETS as u64) >> 32) as usize)
    }

    #[inline]
    fn at(index: usize) -> BucketGuard {
        let bucket = &TABLE[index];
        BucketGuard {
            bucket,
            delayed: bucket.lock.lock(),
        }
    }

    /// Takes out the queue for `address`, which is empty if nobody waits there.
    #[inline]
    pub(super) fn take_queue(&self, address: usize) -> Queue {
        let mut previous: Option<WaiterRef> = None;
        for head in self.heads() {
            if head.address == address {
                let link = previous
                    .as_ref()
                    .map_or(&self.bucket.heads, |head| &head.next_head);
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

    fn heads(&self) -> impl Iterator<Item = WaiterRef> {
        std::iter::successors(self.bucket.heads.get(), |head| head.next_head.get())
    }

    #[inline]
    pub(super) fn pending(&self) -> &PendingCharges {
        &self.bucket.pending
    }

    #[inline]
    pub(super) fn postponed(&self) -> &Postponed {
        &self.bucket.postponed
    }
}

impl Drop for BucketGuard {
    #[inline]
    fn drop(&mut self) {
        self.bucket.lock.unlock();
    }
}

/// Shows `f` every waiter, queue by queue and oldest first. It runs with a bucket locked.
pub(crate) fn for_each_waiter(mut f: impl FnMut(&Waiter)) {
    for bucket in (0..BUCKETS).map(BucketGuard::at) {
        let waiters = bucket.heads().flat_map(|head| head.queue.get().waiters());
        (waiters.chain(bucket.postponed().iter())).for_each(|waiter| f(&waiter));
    }
}

at_load!(Parts, {
    static HANDLERS: Handlers = Handlers::in_child(forget_waiters);
    fork::register(Part::Locks, &HANDLERS);
});

/// Empties the table in the child of a `fork`, where none of the waiters exist.
///
/// # Safety
/// The caller is the only thread, and is not inside a lock operation.
unsafe fn forget_waiters() {
    for bucket in TABLE.iter() {
        // Reading first spares the child a copy of every page.
        let has_waiters = bucket.heads.get().is_some() || !bucket.postponed.is_empty();
        if bucket.lock.is_locked() || has_waiters || !bucket.pending.is_empty() {
            bucket.heads.set(None);
            bucket.postponed.clear();
            bucket.pending.clear();
            bucket.lock.unlock();
        }
    }
}
