//! Watches one gate: lists its holders and waiters, and records their waiting in the profiles.

mod holders;
mod ledger;
mod registry;
mod wait;

use std::hash::{Hash, Hasher};
use std::hint::black_box;
use std::num::NonZeroU64;
use std::panic::Location;
use std::pin::pin;
use std::sync::{Arc, PoisonError};

use tokio::sync::Semaphore;

pub(super) use self::holders::{Caller, Holders, SlotId};
use self::ledger::{Bill, Cause, Ledger, Payer};
pub(super) use self::registry::{Sighting, Waited, waited};
use self::wait::{Wait, admitting};
use super::gate::{Claim, Kind, Request};
use super::primitives::atomic::{AtomicBool, Ordering::Relaxed};
use super::primitives::{self, Mutex, MutexGuard, OnceLock};
use super::recorder::{self, Nanos, StackId};

pub(super) struct Watch {
    kind: Kind,
    name: Option<&'static str>,
    /// Made at the first acquisition. The live view and wakers may outlive the lock, or see it
    /// moved after a future was leaked, so nothing that they read is inside it.
    shared: OnceLock<Arc<Shared>>,
}

#[derive(Default)]
struct Shared {
    holders: Holders,
    /// Mirrors [`Ledger::is_open`]. A release that reads a stale `false` is still correct, and the
    /// moments of waiting that it missed go to `[handoff]`.
    open: AtomicBool,
    /// Made at the first wait.
    book: OnceLock<Box<Book>>,
}

/// The part of a watch that only a contended lock has.
struct Book {
    kind: Kind,
    name: Option<&'static str>,
    /// Held for bookkeeping alone: never across a waker, a stack walk or a call into tokio.
    ledger: Mutex<Ledger<Party>>,
}

/// What the live view shows of a waiter.
#[derive(Clone)]
struct Party {
    caller: Caller,
    /// The lock's address.
    address: usize,
    stack: Option<StackId>,
}

impl Watch {
    pub const fn new(kind: Kind, name: Option<&'static str>) -> Self {
        Self {
            kind,
            name,
            shared: OnceLock::new(),
        }
    }

    #[inline]
    fn shared(&self) -> &Arc<Shared> {
        self.shared.get_or_init(Arc::default)
    }

    #[inline]
    pub fn list(&self, claim: Claim, location: &'static Location<'static>) -> SlotId {
        self.shared().holders.list(Caller {
            claim,
            location,
            task: current_task(),
        })
    }

    pub fn relist(&self, slot: SlotId, claim: Claim) {
        self.shared().holders.relist(slot, claim);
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
        if shared.open.load(Relaxed) {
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
        let overdue = shared.update(|ledger| ledger.release(slot, &shared.holders));
        let mut bill = admitting(Cause::Release, || semaphore.add_permits(permits));
        bill.add(overdue.unwrap_or_default());
        record(bill, self.name);
    }

    /// Runs `admit`, which ends waits although no hold has ended.
    pub fn without_holder(&self, admit: impl FnOnce()) {
        if let Some(shared) = self.shared.get()
            && shared.open.load(Relaxed)
        {
            shared.update(|ledger| {
                ledger.advance(recorder::now());
                ledger.replenish(&shared.holders);
            });
        }
        record(admitting(Cause::Other(Payer::Nobody), admit), self.name);
    }

    /// Drives `queued`, a future in tokio's queue, and accounts for the time that it takes.
    pub async fn wait<T, E>(
        &self,
        request: Request,
        queued: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let shared = self.shared();
        let book = shared.book.get_or_init(|| {
            registry::insert(shared);
            let ledger = Mutex::new(Ledger::new(self.kind));
            Box::new(Book {
                kind: self.kind,
                name: self.name,
                ledger,
            })
        });
        let Request {
            claim, location, ..
        } = request;
        let caller = Caller {
            claim,
            location,
            task: current_task(),
        };
        let party = Party {
            caller,
            address: std::ptr::from_ref(self).addr(),
            stack: None,
        };
        let queued = pin!(Some(queued));
        Wait::begin(shared, book, party, queued).await
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(shared) = self.shared.get()
            && let Some(overdue) = shared.update(Ledger::take_overdue)
        {
            registry::remove(shared);
            // Owed by a hold that never ended in a release.
            if let Some(weight) = recorder::sample(overdue) {
                recorder::record_mutex(StackId::LOST, self.name, weight);
            }
        }
    }
}

impl Shared {
    /// Runs `change` on the ledger, if anyone has ever waited.
    fn update<T>(&self, change: impl FnOnce(&mut Ledger<Party>) -> T) -> Option<T> {
        Some(self.update_book(self.book.get()?, change))
    }

    fn update_book<T>(&self, book: &Book, change: impl FnOnce(&mut Ledger<Party>) -> T) -> T {
        let mut ledger = book.ledger();
        let result = change(&mut ledger);
        self.open.store(ledger.is_open(), Relaxed);
        result
    }
}

impl Book {
    fn ledger(&self) -> MutexGuard<'_, Ledger<Party>> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Adds `bill` to the mutex profile, with the caller's stack as the release's.
fn record(bill: Bill, name: Option<&'static str>) {
    if bill.release().0 > 0
        && let Some(weight) = recorder::sample(bill.release())
    {
        recorder::record_mutex(recorder::capture(), name, weight);
    }
    if bill.handoff().0 > 0
        && let Some(weight) = recorder::sample(bill.handoff())
    {
        recorder::record_mutex(StackId::HANDOFF, name, weight);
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
