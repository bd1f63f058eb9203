//! What holds owe to waiters that are not in a queue: they still spin, or have given up.

use super::charge::Charge;
use crate::shim::{Cell, MODEL};

/// As many as fit in a bucket of 256 bytes.
const CAPACITY: usize = if MODEL { 1 } else { 6 };

/// A charge for each of a few locks, which the unlock that ends the present hold collects.
#[repr(C)]
pub(crate) struct PendingCharges {
    len: Cell<u8>,
    /// Charges that nobody will collect.
    lost: Cell<Charge>,
    /// By the lock's address, oldest first.
    entries: [Cell<(usize, Charge)>; CAPACITY],
}

impl PendingCharges {
    const_fn! {
        pub(crate) fn new() -> PendingCharges {
            PendingCharges {
                len: Cell::new(0),
                lost: Cell::new(Charge::NONE),
                entries: array_of![Cell::new((0, Charge::NONE)); CAPACITY],
            }
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len.get() == 0
    }

    pub(crate) fn clear(&self) {
        self.len.set(0);
    }

    /// If there is no room, the oldest charge is lost.
    pub(crate) fn add(&self, lock: usize, charge: Charge) {
        if charge.is_none() {
            return;
        }
        let charge = charge + self.take(lock);
        if usize::from(self.len.get()) == CAPACITY {
            self.lose(self.entries[0].get().0);
        }
        let len = self.len.get();
        self.entries[usize::from(len)].set((lock, charge));
        self.len.set(len + 1);
    }

    #[inline]
    pub(crate) fn take(&self, lock: usize) -> Charge {
        let entries = &self.entries[..self.len.get().into()];
        let Some(index) = entries.iter().position(|entry| entry.get().0 == lock) else {
            return Charge::NONE;
        };
        let (_, charge) = entries[index].get();
        for pair in entries[index..].windows(2) {
            pair[0].set(pair[1].get());
        }
        self.len.set(self.len.get() - 1);
        charge
    }

    pub(crate) fn lose(&self, lock: usize) {
        self.lost.set(self.lost.get() + self.take(lock));
    }

    #[inline]
    pub(crate) fn take_lost(&self) -> Charge {
        self.lost.replace(Charge::NONE)
    }
}

#[cfg(all(test, not(spanlock_loom)))]
mod tests {
    use super::*;
    use spanlock_base::clock::Nanos;

    #[test]
    fn a_full_list_loses_its_oldest_charge_and_says_so() {
        let pending = PendingCharges::new();
        let charge = |delay| Charge {
            delay: Nanos(delay),
            ..Charge::NONE
        };
        for lock in [1, 2, 3, 4, 5, 6, 1, 7] {
            pending.add(lock, charge(lock as u64));
        }
        let left = [1, 2, 3, 4, 5, 6, 7].map(|lock| pending.take(lock).delay.0);
        assert_eq!(left, [2, 0, 3, 4, 5, 6, 7]);
        assert_eq!(pending.take_lost(), charge(2));
    }
}
