//! A wait queue with its bucket locked: who joins, leaves and is woken, and what that costs whom.

use super::list::{Queue, WaiterRef, WakeList};
use super::table::BucketGuard;
use crate::accounting::{Charge, Charges, Hold, PendingCharges, postponed};
use std::ops::{Deref, DerefMut};

/// The queue at one address. Nothing may allocate, block or panic while this exists.
#[must_use]
pub(crate) struct QueueGuard {
    address: usize,
    bucket: BucketGuard,
    queue: Queue,
    woken: WakeList,
    /// What this thread owes as a holder.
    owed: Charge,
}

impl QueueGuard {
    /// Whoever uses the account brings it up to the present first.
    #[inline]
    pub(crate) fn lock(address: usize) -> QueueGuard {
        let bucket = BucketGuard::of(address);
        QueueGuard {
            address,
            queue: bucket.take_queue(address),
            bucket,
            woken: WakeList::default(),
            owed: Charge::NONE,
        }
    }

    /// Unlocks the bucket, and then unparks whoever was woken. The caller reports the result.
    #[inline]
    pub(crate) fn unlock(mut self) -> Charges {
        if self.is_empty() {
            let owed = self.account.wind_up();
            self.charge_holder(owed);
        }
        let charges = Charges {
            hold: self.owed,
            handoff: self.account.take_handoff(),
            lost: self.pending().take_lost(),
        };
        self.unlock_quietly();
        charges
    }

    /// As `unlock`, but leaves the charges to the next thread. Not after ending a recorded wait,
    /// for there may be no next.
    #[inline]
    pub(crate) fn unlock_quietly(self) {
        self.unlock_owing().unpark_unless(|_| false);
    }

    /// As `unlock_quietly`, but leaves the unparking to the caller.
    #[inline]
    pub(super) fn unlock_owing(self) -> WakeList {
        self.bucket.put_queue(&self.queue);
        self.woken
    }

    /// Whether the bucket's lock had to be waited for.
    pub(crate) fn was_delayed(&self) -> bool {
        self.bucket.delayed
    }

    /// Marks one of this queue's parked waiters awake. It is unparked after the unlock.
    pub(crate) fn wake(&mut self, waiter: WaiterRef) {
        self.queue.mark_awake(&waiter);
        self.woken.push(waiter);
    }

    /// Takes over the unpark that the caller owes a notified waiter, whose mutex this is the queue of.
    pub(crate) fn postpone(&mut self, waiter: WaiterRef) {
        waiter.postponed.set(Some(self.account.time()));
        self.bucket.postponed().push(waiter);
    }

    pub(crate) fn has_woken_any(&self) -> bool {
        !self.woken.is_empty()
    }

    pub(crate) fn pending(&self) -> &PendingCharges {
        self.bucket.pending()
    }

    /// Leaves `charge` for the unlock that ends the present hold.
    pub(crate) fn charge_holder(&self, charge: Charge) {
        self.pending().add(self.address, charge);
    }

    /// Notes that the caller has just begun a hold.
    #[inline]
    pub(crate) fn open_hold(&mut self) {
        // A waiter may have seen this hold first, and opened it.
        let owed = self.account.close();
        self.charge_holder(owed);
        if self.account.has_waiters() {
            self.account.open(Hold { whole: true });
        }
    }

    /// Notes that the caller's hold is over, and takes on all that it owes: charges, and postponed unparks.
    #[inline]
    pub(crate) fn close_hold(&mut self) {
        self.owed = self.account.close() + self.pending().take(self.address);
        self.bucket.postponed().take(self.address, |waiter| {
            if let Some((_, request, notified)) = waiter.lock_wait() {
                let charge = postponed::charge(request.label, self.queue.account.time(), notified);
                waiter.held_up.set(charge.delay);
                self.owed = self.owed + charge;
            }
            self.woken.push(waiter);
        });
    }
}

impl Deref for QueueGuard {
    type Target = Queue;

    #[inline]
    fn deref(&self) -> &Queue {
        &self.queue
    }
}

impl DerefMut for QueueGuard {
    #[inline]
    fn deref_mut(&mut self) -> &mut Queue {
        &mut self.queue
    }
}
