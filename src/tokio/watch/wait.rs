//! One waiter's time in tokio's queue.
//!
//! tokio does not say whom a release admitted, but it wakes them before the release returns. So a
//! waiter queues with a [`Relay`] for its waker, and whatever may admit waiters runs inside
//! [`admitting`], which tells the relays why they are woken and collects their bills.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use super::ledger::{Bill, Cause, Exit, Payer, Ticket};
use super::recorder::{self, Nanos, OpenWait};
use super::{Book, Party, Shared, primitives, record};

primitives::thread_local! {
    /// Set while this thread is inside [`admitting`] and runs none of the application's code.
    #[allow(clippy::missing_const_for_thread_local, reason = "loom's macro has no const form")]
    static ADMITTING: Cell<Option<(Cause, Bill)>> = Cell::new(None);
}

/// Runs `admit`, a call into tokio, and returns the bill for the waiters that it let in.
pub(super) fn admitting(cause: Cause, admit: impl FnOnce()) -> Bill {
    struct Restore(Option<(Cause, Bill)>);

    impl Drop for Restore {
        fn drop(&mut self) {
            ADMITTING.with(|current| current.set(self.0));
        }
    }

    let _outer = Restore(ADMITTING.with(|current| current.replace(Some((cause, Bill::default())))));
    admit();
    ADMITTING
        .with(Cell::take)
        .map(|(_, bill)| bill)
        .unwrap_or_default()
}

/// Marks a waiter as admitted, then wakes its task.
struct Relay {
    shared: Arc<Shared>,
    ticket: Ticket,
    task: Waker,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        // Taken, because the task's waker may run anything, other releases too.
        let admitting = ADMITTING.with(Cell::take);
        // Without one, this is a release that began before the waiter arrived.
        let cause = admitting.map_or(Cause::Other(Payer::Handoff), |(cause, _)| cause);
        let bill = self.shared.update(|ledger| {
            ledger.advance(recorder::now());
            ledger.admit(self.ticket, cause)
        });
        let mut bill = bill.unwrap_or_default();
        self.task.wake_by_ref();
        if let Some((_, earlier)) = admitting {
            bill.add(earlier);
            // The hold ended with the first wake-up. The time until the others is not its doing.
            let cause = if cause == Cause::Release {
                Cause::Other(Payer::Handoff)
            } else {
                cause
            };
            ADMITTING.with(|current| current.set(Some((cause, bill))));
        } else {
            record(bill, self.shared.book.get().and_then(|book| book.name));
        }
    }
}

/// What the block profile knows of a wait.
enum Block {
    /// Recording was off when it began.
    Uncounted,
    /// Nothing yet: the permits may turn out to be free after all.
    Begun(Nanos),
    Open(OpenWait),
}

pub(super) struct Wait<'a, F> {
    shared: &'a Arc<Shared>,
    book: &'a Book,
    ticket: Ticket,
    /// tokio's future, until the wait is over.
    queued: Pin<&'a mut Option<F>>,
    relay: Option<Arc<Relay>>,
    block: Block,
}

impl<'a, F> Wait<'a, F> {
    pub fn begin(
        shared: &'a Arc<Shared>,
        book: &'a Book,
        party: Party,
        queued: Pin<&'a mut Option<F>>,
    ) -> Self {
        let counted = recorder::lock_profile();
        let (started, ticket) = shared.update_book(book, |ledger| {
            (ledger.advance(recorder::now()), ledger.join(party, counted))
        });
        let block = if counted {
            Block::Begun(started)
        } else {
            Block::Uncounted
        };
        Self {
            shared,
            book,
            ticket,
            queued,
            relay: None,
            block,
        }
    }

    fn waker(&mut self, task: &Waker) -> Waker {
        let relay = self.relay.take().filter(|relay| relay.task.will_wake(task));
        let relay = relay.unwrap_or_else(|| {
            let shared = Arc::clone(self.shared);
            Arc::new(Relay {
                shared,
                ticket: self.ticket,
                task: task.clone(),
            })
        });
        Waker::from(Arc::clone(self.relay.insert(relay)))
    }

    fn end(&mut self, exit: Exit) {
        let (now, (mut bill, payer)) = self.shared.update_book(self.book, |ledger| {
            let now = ledger.advance(recorder::now());
            (now, ledger.leave(self.ticket, exit, &self.shared.holders))
        });
        // A cancelled future passes on the permits that it had been given so far.
        bill.add(admitting(Cause::Other(payer), || self.queued.set(None)));
        record(bill, self.book.name);
        match std::mem::replace(&mut self.block, Block::Uncounted) {
            Block::Uncounted => {}
            Block::Begun(started) => {
                if let Some(weight) = recorder::sample(Nanos(now.0 - started.0)) {
                    recorder::record_block(recorder::capture(), self.book.name, weight);
                }
            }
            Block::Open(wait) => wait.end(now),
        }
    }
}

impl<T, E, F: Future<Output = Result<T, E>>> Future for Wait<'_, F> {
    type Output = Result<T, E>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        let waker = this.waker(context.waker());
        let queued = this
            .queued
            .as_mut()
            .as_pin_mut()
            .expect("polled after completion");
        let poll = queued.poll(&mut Context::from_waker(&waker));
        match (&poll, &this.block) {
            (Poll::Ready(Ok(_)), Block::Begun(_)) => this.end(Exit::Unhindered),
            (Poll::Ready(Ok(_)), _) => this.end(Exit::Acquired),
            (Poll::Ready(Err(_)), _) => this.end(Exit::Closed),
            (Poll::Pending, &Block::Begun(started)) => {
                // A task has no stack while it sleeps, so this is the only chance to take one.
                let stack = recorder::capture();
                this.block = Block::Open(OpenWait::begin(stack, this.book.name, started));
                if let Some(party) = this.book.ledger().party(this.ticket) {
                    party.stack = Some(stack);
                }
            }
            (Poll::Pending, _) => {}
        }
        poll
    }
}

impl<F> Drop for Wait<'_, F> {
    fn drop(&mut self) {
        if self.queued.is_some() {
            self.end(Exit::Cancelled);
        }
    }
}
