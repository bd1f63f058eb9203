//! One waiter's time in tokio's queue.
//!
//! tokio does not say whom a release admitted, but it wakes them before the release returns. So a
//! waiter queues with an [`AdmissionWaker`] for its waker, and whatever may admit waiters runs inside
//! [`admitting`], which tells those wakers why they are woken and collects their charges.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use super::super::recorder::{self, StackId};
use super::account::{Blame, Block, Cause, Charges, Exit};
use super::holders::Caller;
use super::queue::Ticket;
use super::shared::{Contended, Shared};

spanlock_base::local! {
    /// Set while this thread is inside [`admitting`] and runs none of the application's code.
    static ADMITTING: Cell<Option<(Cause, Charges)>> = Cell::new(None);
}

/// Runs `admit`, a call into tokio, and returns the charges for the waiters that it let in.
pub(super) fn admitting(cause: Cause, admit: impl FnOnce()) -> Charges {
    struct Restore(Option<(Cause, Charges)>);

    impl Drop for Restore {
        fn drop(&mut self) {
            ADMITTING.with(|current| current.set(self.0));
        }
    }

    let _outer =
        Restore(ADMITTING.with(|current| current.replace(Some((cause, Charges::default())))));
    admit();
    ADMITTING
        .with(Cell::take)
        .map(|(_, charges)| charges)
        .unwrap_or_default()
}

/// Adds `charges` to the mutex profile, with the caller's stack as the release's.
pub(super) fn record(charges: Charges, name: Option<&'static str>) {
    if charges.release.0 > 0
        && let Some(weight) = recorder::sample(charges.release)
    {
        recorder::record_mutex(recorder::capture(), name, weight);
    }
    if charges.handoff.0 > 0
        && let Some(weight) = recorder::sample(charges.handoff)
    {
        recorder::record_mutex(StackId::HANDOFF, name, weight);
    }
}

/// Marks a waiter as admitted, then wakes its task.
struct AdmissionWaker {
    shared: Arc<Shared>,
    ticket: Ticket,
    task: Waker,
}

impl Wake for AdmissionWaker {
    fn wake(self: Arc<Self>) {
        // Taken, because the task's waker may run anything, other releases too.
        let admitting = ADMITTING.with(Cell::take);
        // Without one, this is a release that began before the waiter arrived.
        let cause = admitting.map_or(Cause::Other(Blame::Handoff), |(cause, _)| cause);
        let charges = self.shared.update(|account| {
            account.advance(recorder::now());
            account.admit(self.ticket, cause)
        });
        let mut charges = charges.unwrap_or_default();
        self.task.wake_by_ref();
        if let Some((_, earlier)) = admitting {
            charges.add(earlier);
            // The hold ended with the first wake-up. The time until the others is not its doing.
            let cause = if cause == Cause::Release {
                Cause::Other(Blame::Handoff)
            } else {
                cause
            };
            ADMITTING.with(|current| current.set(Some((cause, charges))));
        } else {
            record(
                charges,
                self.shared.contended().and_then(|contended| contended.name),
            );
        }
    }
}

pub(super) struct Wait<'a, F> {
    shared: &'a Arc<Shared>,
    contended: &'a Contended,
    ticket: Ticket,
    /// tokio's future, until the wait is over.
    queued: Pin<&'a mut Option<F>>,
    waker: Option<Arc<AdmissionWaker>>,
    /// Recording was on when it began, and it has not been polled yet.
    needs_stack: bool,
}

impl<'a, F> Wait<'a, F> {
    pub fn begin(
        shared: &'a Arc<Shared>,
        contended: &'a Contended,
        caller: Caller,
        address: usize,
        queued: Pin<&'a mut Option<F>>,
    ) -> Self {
        let counted = recorder::lock_profile();
        let ticket = shared.update_in(contended, |account| {
            account.advance(recorder::now());
            account.join(caller, address, counted)
        });
        Self {
            shared,
            contended,
            ticket: ticket.unwrap_or_default(),
            queued,
            waker: None,
            needs_stack: counted,
        }
    }

    fn waker(&mut self, task: &Waker) -> Waker {
        let waker = self.waker.take().filter(|waker| waker.task.will_wake(task));
        let waker = waker.unwrap_or_else(|| {
            let shared = Arc::clone(self.shared);
            Arc::new(AdmissionWaker {
                shared,
                ticket: self.ticket,
                task: task.clone(),
            })
        });
        Waker::from(Arc::clone(self.waker.insert(waker)))
    }

    fn end(&mut self, exit: Exit) {
        let left = self.shared.update_in(self.contended, |account| {
            let now = account.advance(recorder::now());
            Some((now, account.leave(self.ticket, exit, &self.shared.holders)?))
        });
        let Some((now, (mut charges, blame, block))) = left.flatten() else {
            return self.queued.set(None);
        };
        // A cancelled future passes on the permits that it had been given so far.
        charges.add(admitting(Cause::Other(blame), || self.queued.set(None)));
        record(charges, self.contended.name);
        match block {
            Block::Open(wait) => {
                wait.pass_slot_on();
                wait.end(now);
            }
            Block::Owed(stack, delay) => {
                if delay.0 > 0
                    && let Some(weight) = recorder::sample(delay)
                {
                    let stack = stack.unwrap_or_else(recorder::capture);
                    recorder::record_block(stack, self.contended.name, weight);
                }
            }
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
        match (&poll, std::mem::take(&mut this.needs_stack)) {
            (Poll::Ready(Ok(_)), true) => this.end(Exit::NeverQueued),
            (Poll::Ready(Ok(_)), false) => this.end(Exit::Acquired),
            (Poll::Ready(Err(_)), _) => this.end(Exit::Closed),
            (Poll::Pending, true) => {
                // A task has no stack while it sleeps, so this is the only chance to take one.
                let stack = recorder::capture();
                if let Some(mut account) = this.contended.account() {
                    account.queue(
                        this.ticket,
                        stack,
                        this.contended.name,
                        &this.shared.holders,
                    );
                }
            }
            (Poll::Pending, false) => {}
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
