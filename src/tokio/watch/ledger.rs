//! Who owes what for the time that a lock's waiters have waited. Numbers in, numbers out.
//!
//! Every nanosecond of a counted wait is billed once: to a release, to `[handoff]`, or, where no
//! holder stood in the way, to nobody. While a waiter is queued its time *accrues*. The release
//! that admits a waiter pays all that has accrued, so of several readers the last one out pays.
//! A waiter that gives up leaves its share *overdue*, for those who held the lock at the time.
//!
//! ```text
//! accrued = sum over counted, queued waiters of (now - max(started, settled))
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::holders::SlotId;
use super::{Kind, Nanos};

/// Names a waiter. Later arrivals have greater tickets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

/// Whom a stretch of waiting is put down to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Payer {
    /// Those who hold the lock now, when they release it.
    Holders,
    /// The lock was on its way to a waiter.
    Handoff,
    /// Permits were missing that no holder had.
    Nobody,
}

/// Why a waiter was admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// It is the first that a holder's release let in.
    Release,
    /// Anything else. Only this waiter's share is settled.
    Other(Payer),
}

/// How a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exit {
    /// The permits were free after all, and it never queued.
    Unhindered,
    Acquired,
    Closed,
    Cancelled,
}

/// Time to record in the mutex profile.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub(super) struct Bill {
    release: u64,
    handoff: u64,
}

impl Bill {
    /// For the stack of the release in progress.
    pub fn release(self) -> Nanos {
        Nanos(self.release)
    }

    pub fn handoff(self) -> Nanos {
        Nanos(self.handoff)
    }

    pub fn add(&mut self, other: Self) {
        self.release += other.release;
        self.handoff += other.handoff;
    }
}

/// What the ledger asks about a lock's present holders.
pub(super) trait Holds {
    fn slots(&self) -> impl Iterator<Item = SlotId>;

    fn any(&self) -> bool {
        self.slots().next().is_some()
    }
}

pub(super) struct Waiter<P> {
    pub party: P,
    pub started: Nanos,
    pub admitted: Option<Admission>,
    /// Recording was on when it began, so it is in both profiles. Otherwise it is in neither.
    counted: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Admission {
    pub at: Nanos,
    /// `Handoff`, or `Nobody` for permits that came from no holder.
    payer: Payer,
}

pub(super) struct Ledger<P> {
    kind: Kind,
    waiters: BTreeMap<Ticket, Waiter<P>>,
    next_ticket: Ticket,
    now: u64,
    settled: u64,
    /// Counted waiters that are not admitted yet.
    queued: u64,
    /// Admitted waiters whose payer is `Handoff`.
    waking: usize,
    accrued: u64,
    overdue: u64,
    /// The readers of whom the last pays `overdue`. Where there are none, the next release does.
    debtors: BTreeSet<SlotId>,
}

impl<P> Ledger<P> {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            waiters: BTreeMap::new(),
            next_ticket: Ticket(0),
            now: 0,
            settled: 0,
            queued: 0,
            waking: 0,
            accrued: 0,
            overdue: 0,
            debtors: BTreeSet::new(),
        }
    }

    /// Moves the ledger's time, at which the other methods act, to `now`. It never goes back.
    pub fn advance(&mut self, now: Nanos) -> Nanos {
        let elapsed = now.0.saturating_sub(self.now);
        self.accrued = self
            .accrued
            .saturating_add(self.queued.saturating_mul(elapsed));
        self.now += elapsed;
        Nanos(self.now)
    }

    /// Whether a release has anything to do here.
    pub fn is_open(&self) -> bool {
        !self.waiters.is_empty() || self.overdue > 0
    }

    /// In order of arrival.
    pub fn waiters(&self) -> impl Iterator<Item = &Waiter<P>> {
        self.waiters.values()
    }

    pub fn party(&mut self, ticket: Ticket) -> Option<&mut P> {
        self.waiters
            .get_mut(&ticket)
            .map(|waiter| &mut waiter.party)
    }

    pub fn join(&mut self, party: P, counted: bool) -> Ticket {
        let ticket = self.next_ticket;
        self.next_ticket.0 += 1;
        self.queued += u64::from(counted);
        let started = Nanos(self.now);
        self.waiters.insert(
            ticket,
            Waiter {
                party,
                started,
                admitted: None,
                counted,
            },
        );
        ticket
    }

    /// The waiter was granted its permits, or the semaphore closed. It may have left already,
    /// having been polled or dropped between the grant and the wake-up.
    pub fn admit(&mut self, ticket: Ticket, cause: Cause) -> Bill {
        let mut bill = Bill::default();
        let payer = match cause {
            Cause::Release => {
                bill.release = self.settle().saturating_add(self.take_overdue().0);
                Payer::Holders
            }
            Cause::Other(payer) => payer,
        };
        if let Some(waiter) = self.waiters.get_mut(&ticket)
            && waiter.admitted.is_none()
        {
            let from_now = if payer == Payer::Nobody {
                Payer::Nobody
            } else {
                Payer::Handoff
            };
            waiter.admitted = Some(Admission {
                at: Nanos(self.now),
                payer: from_now,
            });
            self.waking += usize::from(from_now == Payer::Handoff);
            if waiter.counted {
                let started = waiter.started;
                let share = self.dequeue(started);
                self.charge(payer, share, &mut bill);
            }
        }
        bill
    }

    /// Ends a wait. Also returns the payer for any waiter that its leaving lets in.
    pub fn leave(&mut self, ticket: Ticket, exit: Exit, holds: &impl Holds) -> (Bill, Payer) {
        let mut bill = Bill::default();
        let Some(waiter) = self.waiters.remove(&ticket) else {
            return (bill, Payer::Nobody);
        };
        let payer = if let Some(Admission { at, payer }) = waiter.admitted {
            self.waking -= usize::from(payer == Payer::Handoff);
            if waiter.counted {
                self.charge(payer, self.now - at.0, &mut bill);
            }
            if self.accrued > 0 && !holds.any() {
                // The lock stood idle for this waiter's sake, and so did those behind it.
                let idle = self.settle();
                self.charge(payer, idle, &mut bill);
            }
            payer
        } else {
            let payer = match exit {
                Exit::Unhindered => Payer::Handoff,
                // It was polled before its wake-up, which is on its way and collects this.
                Exit::Acquired => Payer::Holders,
                Exit::Closed => Payer::Nobody,
                Exit::Cancelled => self.obstacle(holds),
            };
            if payer == Payer::Holders && self.kind == Kind::RwLock && self.overdue == 0 {
                self.debtors = holds.slots().collect();
            }
            if waiter.counted {
                let share = self.dequeue(waiter.started);
                self.charge(payer, share, &mut bill);
            }
            payer
        };
        (bill, payer)
    }

    /// A hold is ending. Returns what it owes to waiters that gave up.
    pub fn release(&mut self, slot: SlotId, holds: &impl Holds) -> Bill {
        self.debtors.remove(&slot);
        // A debtor may have gone unseen, in a release that began before anyone waited.
        let last = self.debtors.is_empty() || !holds.any();
        Bill {
            release: if last { self.take_overdue().0 } else { 0 },
            handoff: 0,
        }
    }

    /// Permits are about to be added, or the semaphore closed.
    pub fn replenish(&mut self, holds: &impl Holds) {
        if self.obstacle(holds) == Payer::Nobody {
            // The first to get the new permits must not pay for the time before there were any.
            self.settle();
        }
    }

    pub fn take_overdue(&mut self) -> Nanos {
        self.debtors.clear();
        Nanos(mem::take(&mut self.overdue))
    }

    /// What keeps the queue waiting at this moment.
    fn obstacle(&self, holds: &impl Holds) -> Payer {
        if holds.any() {
            Payer::Holders
        } else if self.waking > 0 {
            Payer::Handoff
        } else if self.kind == Kind::Semaphore {
            Payer::Nobody
        } else {
            // A lock's permits are always somewhere: the holder is just arriving or leaving.
            Payer::Holders
        }
    }

    fn settle(&mut self) -> u64 {
        self.settled = self.now;
        mem::take(&mut self.accrued)
    }

    /// Takes one counted waiter, and its share, out of the accrual.
    fn dequeue(&mut self, started: Nanos) -> u64 {
        let share = self.now - started.0.max(self.settled);
        self.queued -= 1;
        self.accrued = self.accrued.saturating_sub(share);
        share
    }

    fn charge(&mut self, payer: Payer, delay: u64, bill: &mut Bill) {
        match payer {
            Payer::Holders => self.overdue = self.overdue.saturating_add(delay),
            Payer::Handoff => bill.handoff = bill.handoff.saturating_add(delay),
            Payer::Nobody => {}
        }
    }
}
