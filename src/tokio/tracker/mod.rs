//! Tracks one async lock: lists its holders and waiters, and records their waiting in the profiles.

mod account;
pub(super) mod holders;
mod shared;
mod wait;

use std::hash::{Hash, Hasher};
use std::hint::black_box;
use std::num::NonZeroU64;
use std::panic::Location;
use std::pin::pin;
use std::sync::Arc;

use tokio::sync::Semaphore;

use self::account::{Account, Blame, Cause};
pub(super) use self::holders::{Caller, SlotId};
pub(super) use self::shared::Shared;
use self::wait::{Wait, admitting, record};
use super::recorder::{self, StackId};
use super::request::{LockType, Mode, Request};
use super::shim::OnceLock;

pub(super) struct Tracker {
    lock_type: LockType,
    name: Option<&'static str>,
    /// Made at the first acquisition. The live view and wakers may outlive the lock, or see it
    /// moved after a future was leaked, so nothing that they read is inside it.
    shared: OnceLock<Arc<Shared>>,
}

impl Tracker {
    pub const fn new(lock_type: LockType, name: Option<&'static str>) -> Self {
        Self {
            lock_type,
            name,
            shared: OnceLock::new(),
        }
    }

    #[inline]
    fn shared(&self) -> &Arc<Shared> {
        self.shared.get_or_init(Arc::default)
    }

    #[inline]
    pub fn list(&self, mode: Mode, location: &'static Location<'static>) -> SlotId {
        self.shared().holders.list(caller(mode, location))
    }

    pub fn relist(&self, slot: SlotId, mode: Mode) {
        self.shared().holders.relist(slot, mode);
    }

    pub fn set_unpolled(&self, slot: SlotId, unpolled: bool) {
        self.shared().holders.set_unpolled(slot, unpolled);
    }

    pub fn unlist(&self, slot: SlotId) {
        self.shared().holders.unlist(slot);
    }

    /// Ends the hold in `slot`, and charges the caller with the waiting that this ends.
    #[inline(always)]
    pub fn release(&self, slot: SlotId, semaphore: &Semaphore, permits: usize) {
        let shared = self.shared();
        shared.holders.unlist(slot);
        if shared.is_open() {
            self.release_contended(slot, semaphore, permits);
            // Otherwise that is a tail call, and the holder is missing from its own stack.
            black_box(());
        } else {
            semaphore.add_permits(permits);
        }
    }

    #[cold]
    #[inline(never)]
    fn release_contended(&self, slot: SlotId, semaphore: &Semaphore, permits: usize) {
        let shared = self.shared();
        let pending = shared.update(|account| account.release(slot, &shared.holders));
        let mut charges = admitting(Cause::Release, || semaphore.add_permits(permits));
        charges.add(pending.unwrap_or_default());
        record(charges, self.name);
    }

    /// Runs `admit`, which ends waits although no hold has ended.
    pub fn without_holder(&self, admit: impl FnOnce()) {
        if let Some(shared) = self.shared.get()
            && shared.is_open()
        {
            shared.update(|account| {
                account.advance(recorder::now());
                account.replenish(&shared.holders);
            });
        }
        record(admitting(Cause::Other(Blame::Nobody), admit), self.name);
    }

    /// Drives `queued`, a future in tokio's queue, and accounts for the time that it takes.
    pub async fn wait<T, E>(
        &self,
        request: Request,
        queued: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let shared = self.shared();
        let contended = shared.contend(self.lock_type, self.name);
        let caller = caller(request.mode, request.location);
        let (address, queued) = (std::ptr::from_ref(self).addr(), pin!(Some(queued)));
        Wait::begin(shared, contended, caller, address, queued).await
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        if let Some(shared) = self.shared.get()
            && let Some(pending) = shared.update(Account::take_pending)
        {
            shared.unregister();
            // Owed by a hold that never ended in a release.
            if let Some(weight) = recorder::sample(pending) {
                recorder::record_mutex(StackId::LOST, self.name, weight);
            }
        }
    }
}

#[inline]
fn caller(mode: Mode, location: &'static Location<'static>) -> Caller {
    let task = current_task();
    Caller {
        mode,
        location,
        task,
    }
}

/// The number of the task that is running, in a form that fits an atomic.
#[inline]
fn current_task() -> Option<NonZeroU64> {
    /// tokio's task id shows its number only to a formatter or a hasher.
    struct Number(u64);

    impl Hasher for Number {
        #[inline]
        fn write_u64(&mut self, number: u64) {
            self.0 = number;
        }

        fn write(&mut self, _: &[u8]) {}

        #[inline]
        fn finish(&self) -> u64 {
            self.0
        }
    }

    let mut number = Number(0);
    tokio::task::try_id()?.hash(&mut number);
    NonZeroU64::new(number.finish())
}
