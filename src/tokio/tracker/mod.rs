//! Tracks one async lock: lists its holders and waiters, and records their waiting in the profiles.

mod account;
pub(super) mod holders;
mod lazy;
mod queue;
mod shared;
mod task;
mod wait;

use std::hint::black_box;
use std::panic::Location;
use std::pin::pin;

use tokio::sync::Semaphore;

use self::account::{Account, Blame, Cause};
pub(super) use self::holders::{Caller, SlotId};
use self::lazy::Lazy;
pub(super) use self::shared::Shared;
pub(super) use self::task::{Task, current_task, known_task};
use self::wait::{Wait, admitting, record};
use super::recorder::{self, StackId};
use super::request::{LockType, Mode, Request};
use super::shim::atomic::{Ordering::SeqCst, fence};

pub(super) struct Tracker {
    lock_type: LockType,
    name: Option<&'static str>,
    /// Made at the first acquisition. The live view and wakers may outlive the lock, or see it
    /// moved after a future was leaked, so nothing that they read is inside it.
    shared: Lazy<Shared>,
}

impl Tracker {
    spanlock_base::const_fn! {
        pub fn new(lock_type: LockType, name: Option<&'static str>) -> Self {
            Self { lock_type, name, shared: Lazy::new() }
        }
    }

    #[inline]
    fn shared(&self) -> &Shared {
        self.shared.get_or_init(Shared::default)
    }

    #[inline]
    pub fn list(&self, mode: Mode, location: &'static Location<'static>, task: Task) -> SlotId {
        self.shared().holders.list(Caller {
            mode,
            location,
            task,
        })
    }

    pub fn relist(&self, slot: SlotId, mode: Mode) {
        self.shared().holders.relist(slot, mode);
    }

    pub fn set_unpolled(&self, slot: SlotId, unpolled: bool) {
        self.shared().holders.set_unpolled(slot, unpolled);
    }

    /// Ends the hold in `slot`, whose permits do not go back.
    pub fn forget(&self, slot: SlotId) {
        let shared = self.shared();
        shared.holders.unlist(slot);
        // Pairs with the fence in `Account::queue`: either that sees no hold, or this sees the waiter.
        fence(SeqCst);
        shared.excuse();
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
        if let Some(shared) = self.shared.get() {
            shared.excuse();
        }
        record(admitting(Cause::Other(Blame::Nobody), admit), self.name);
    }

    /// Drives `queued`, a future in tokio's queue, and accounts for the time that it takes.
    pub async fn wait<T, E>(
        &self,
        request: Request,
        queued: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let shared = &self.shared.share(Shared::default);
        let contended = shared.contend(self.lock_type, self.name);
        let caller = Caller {
            mode: request.mode,
            location: request.location,
            task: current_task(),
        };
        let (address, queued) = (std::ptr::from_ref(self).addr(), pin!(Some(queued)));
        Wait::begin(shared, contended, caller, address, queued).await
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        if let Some(shared) = self.shared.get()
            && let Some(pending) = shared.update(Account::take_unpaid)
        {
            shared.unregister();
            // Owed by a hold that never ended in a release.
            if let Some(weight) = recorder::sample(pending) {
                recorder::record_mutex(StackId::LOST, self.name, weight);
            }
        }
    }
}
