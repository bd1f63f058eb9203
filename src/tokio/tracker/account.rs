//! Who owes what for the time that a lock's waiters have waited.
//!
//! Every nanosecond of a counted wait is charged once: to a release, to `[handoff]`, or, where no
//! holder stood in the way, to nobody. While a waiter is queued its time *accrues*. The release
//! that admits a waiter pays all that has accrued, so of several readers the last one out pays.
//! A waiter that gives up leaves its share *pending*, for those who held the lock at the time.
//!
//! A semaphore of which no permit is held is a signal, and waiting for it is no contention. That time is
//! *excused*: it is in neither profile. The *charged clock* is the time less all that was excused, and
//! tells a waiter in one subtraction how much of its wait belongs in the block profile.
//!
//! ```text
//! accrued = sum over counted, queued waiters of (now - max(started, settled))
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::super::recorder::{Nanos, OpenWait, StackId};
use super::super::request::{LockType, Mode};
use super::super::shim::atomic::{Ordering::SeqCst, fence};
use super::holders::{Caller, Holders, SlotId};
use super::queue::{Queue, Ticket};

/// Whom a stretch of waiting is put down to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// Those who hold the lock now, when they release it.
    Holders,
    /// The lock was on its way to a waiter.
    Handoff,
    /// Permits were missing that no holder had.
    Nobody,
}

/// Why a waiter was admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It is the first that a holder's release let in.
    Release,
    /// Anything else. Only this waiter's share is settled.
    Other(Blame),
}

/// How a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The permits were free after all, and it never queued.
    NeverQueued,
    Acquired,
    Closed,
    Cancelled,
}

/// Time to record in the mutex profile.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Charges {
    /// For the stack of the release in progress.
    pub release: Nanos,
    pub handoff: Nanos,
}

impl Charges {
    pub fn add(&mut self, other: Self) {
        self.release.0 += other.release.0;
        self.handoff.0 += other.handoff.0;
    }
}

/// What the block profile is due when a wait ends.
pub enum Block {
    /// Snapshots have counted it so far.
    Open(OpenWait),
    Owed(Option<StackId>, Nanos),
}

pub struct Waiter {
    pub caller: Caller,
    /// The lock's.
    pub address: usize,
    pub stack: Option<StackId>,
    pub started: Nanos,
    pub admitted: Option<Admission>,
    /// Recording was on when it began, so it is in both profiles. Otherwise it is in neither.
    counted: bool,
    /// From when it queues behind a holder until any time is excused.
    open: Option<OpenWait>,
    /// On the charged clock, where the time that `open` has not counted begins.
    origin: u64,
}

#[derive(Clone, Copy)]
pub struct Admission {
    pub at: Nanos,
    /// `Handoff`, or `Nobody` for permits that came from no holder.
    blame: Blame,
    /// The charged clock, as far as it counts for this waiter.
    charged: u64,
}

pub struct Account {
    pub lock_type: LockType,
    waiters: Queue<Waiter>,
    /// The first to arrive since `excused_until`.
    unexcused: Ticket,
    /// The sum of the stretches that were excused, and the end of the last.
    excused: u64,
    excused_until: u64,
    now: u64,
    settled: u64,
    /// Counted waiters that are not admitted yet.
    queued: u64,
    /// Admitted waiters whose blame is `Handoff`.
    waking: usize,
    accrued: u64,
    pending: u64,
    /// The shares of waiters that took their permits before their wake-ups. They are kept for those
    /// wake-ups, or such a waiter's own release could come first and pay them.
    unwoken: BTreeMap<Ticket, u64>,
    /// Who pays `pending`: the last of these readers, or the first of these holders of permits. Where there
    /// are none, the next release does.
    blamed: BTreeSet<SlotId>,
}

impl Account {
    pub fn new(lock_type: LockType) -> Self {
        let waiters = Queue::new(spanlock_base::fork::generation());
        Self {
            lock_type,
            unexcused: waiters.next_ticket(),
            waiters,
            excused: 0,
            excused_until: 0,
            now: 0,
            settled: 0,
            queued: 0,
            waking: 0,
            accrued: 0,
            pending: 0,
            unwoken: BTreeMap::new(),
            blamed: BTreeSet::new(),
        }
    }

    /// Moves the account's time, at which the other methods act, to `now`. It never goes back.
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
        !self.waiters.is_empty() || self.pending > 0
    }

    /// In order of arrival.
    pub fn waiters(&self) -> impl Iterator<Item = &Waiter> {
        self.waiters.iter()
    }

    /// The waiter has had to queue. Unless that is for a signal, snapshots count its time from now on.
    pub fn queue(
        &mut self,
        ticket: Ticket,
        stack: StackId,
        name: Option<&'static str>,
        holds: &Holders,
    ) {
        let is_contended = self.lock_type != LockType::Semaphore || {
            // Pairs with the fence in `Tracker::forget`.
            fence(SeqCst);
            ticket >= self.unexcused && self.obstacle(holds) != Blame::Nobody
        };
        if let Some(waiter) = self.waiters.get_mut(ticket) {
            waiter.stack = Some(stack);
            let is_signalled = waiter.admitted.is_some_and(|it| it.blame == Blame::Nobody);
            waiter.open = (is_contended && !is_signalled)
                .then(|| OpenWait::begin(stack, name, waiter.started));
        }
    }

    /// Since when a waiter that is not admitted has been kept waiting by holders, if there are any.
    pub fn contended_since(&self, waiter: &Waiter) -> Nanos {
        Nanos(waiter.started.0.max(self.excused_until))
    }

    pub fn join(&mut self, caller: Caller, address: usize, counted: bool) -> Ticket {
        self.queued += u64::from(counted);
        self.waiters.push(Waiter {
            caller,
            address,
            stack: None,
            started: Nanos(self.now),
            admitted: None,
            counted,
            open: None,
            origin: self.now - self.excused,
        })
    }

    /// The waiter was granted its permits, or the semaphore closed. It may have left already,
    /// having been polled or dropped between the grant and the wake-up.
    pub fn admit(&mut self, ticket: Ticket, cause: Cause) -> Charges {
        let mut charges = Charges::default();
        if !self.unwoken.is_empty() {
            self.collect_unwoken(ticket, cause, &mut charges);
        }
        let blame = match cause {
            Cause::Release => {
                charges.release.0 = self.settle().saturating_add(self.take_pending().0);
                Blame::Holders
            }
            Cause::Other(blame) => blame,
        };
        let charged = self.charged_clock(blame);
        if let Some(waiter) = self.waiters.get_mut(ticket)
            && waiter.admitted.is_none()
        {
            let from_now = if blame == Blame::Nobody {
                Blame::Nobody
            } else {
                Blame::Handoff
            };
            waiter.admitted = Some(Admission {
                at: Nanos(self.now),
                blame: from_now,
                charged,
            });
            self.waking += usize::from(from_now == Blame::Handoff);
            if waiter.counted {
                let started = waiter.started;
                let share = self.dequeue(started);
                self.charge(blame, share, &mut charges);
            }
        }
        charges
    }

    #[cold]
    fn collect_unwoken(&mut self, ticket: Ticket, cause: Cause, charges: &mut Charges) {
        let (blame, shares) = match cause {
            // A release pays for those behind the first that it lets in, and for none before it.
            Cause::Release => (Blame::Holders, total(self.unwoken.split_off(&ticket))),
            Cause::Other(blame) => (blame, self.unwoken.remove(&ticket).unwrap_or(0)),
        };
        // The block profile has this time already, so it cannot be nobody's.
        let blame = match blame {
            Blame::Nobody => Blame::Handoff,
            _ => blame,
        };
        self.charge(blame, shares, charges);
    }

    /// Ends a wait. Also returns who is to blame for any waiter that its leaving lets in.
    pub fn leave(
        &mut self,
        ticket: Ticket,
        exit: Exit,
        holds: &Holders,
    ) -> Option<(Charges, Blame, Block)> {
        let mut charges = Charges::default();
        let waiter = self.waiters.remove(ticket)?;
        let (blame, charged) = if let Some(Admission { at, blame, charged }) = waiter.admitted {
            self.waking -= usize::from(blame == Blame::Handoff);
            if waiter.counted {
                self.charge(blame, self.now - at.0, &mut charges);
            }
            if blame == Blame::Nobody {
                self.excuse(holds);
                (blame, charged)
            } else {
                if self.accrued > 0 && !holds.any() {
                    // The lock stood idle for this waiter's sake, and so did those behind it.
                    let idle = self.settle();
                    self.charge(blame, idle, &mut charges);
                }
                (blame, charged.max(waiter.origin) + (self.now - at.0))
            }
        } else {
            let blame = match exit {
                Exit::NeverQueued if self.lock_type == LockType::Semaphore => Blame::Nobody,
                Exit::NeverQueued => Blame::Handoff,
                // It was polled before its wake-up, which is on its way and collects this.
                Exit::Acquired => Blame::Holders,
                Exit::Closed => Blame::Nobody,
                Exit::Cancelled => self.obstacle(holds),
            };
            // Whoever it lets in by leaving may release first, and must not pay. A semaphore can have
            // thousands of holders, so they are listed only for a waiter that may have permits to pass on.
            let may_let_in = self.lock_type == LockType::RwLock
                || exit == Exit::Cancelled && matches!(waiter.caller.mode, Mode::Permits(2..));
            if blame == Blame::Holders
                && may_let_in
                && (self.pending == 0 || self.blamed.is_empty())
            {
                self.blamed = holds.slots().collect();
            }
            if waiter.counted {
                let share = self.dequeue(waiter.started);
                if exit == Exit::Acquired {
                    self.unwoken.insert(ticket, share);
                } else {
                    self.charge(blame, share, &mut charges);
                }
            }
            (blame, self.charged_clock(blame))
        };
        let owed = charged.saturating_sub(waiter.origin) * u64::from(waiter.counted);
        let block = (waiter.open).map_or(Block::Owed(waiter.stack, Nanos(owed)), Block::Open);
        Some((charges, blame, block))
    }

    /// A hold is ending. Returns what it owes to waiters that gave up.
    pub fn release(&mut self, slot: SlotId, holds: &Holders) -> Charges {
        let is_first = self.blamed.remove(&slot) && self.lock_type == LockType::Semaphore;
        // A blamed holder may have gone unseen, in a release that began before anyone waited.
        let pays = is_first || self.blamed.is_empty() || !holds.any();
        let release = if pays { self.take_pending() } else { Nanos(0) };
        Charges {
            release,
            ..Charges::default()
        }
    }

    /// If no permit is held or on its way from a holder, excuses the time that has not been settled. Call
    /// it when a hold was forgotten, and before permits are added or the semaphore is closed.
    pub fn excuse(&mut self, holds: &Holders) {
        if self.obstacle(holds) != Blame::Nobody {
            return;
        }
        self.excused += self.now - self.settled;
        self.excused_until = self.now;
        self.settle();
        let clock = self.now - self.excused;
        // Earlier arrivals were dealt with the last time, so each waiter is visited once.
        let unexcused = mem::replace(&mut self.unexcused, self.waiters.next_ticket());
        for waiter in self.waiters.since(unexcused) {
            if waiter.admitted.is_none() {
                waiter.origin = waiter.origin.min(clock);
                if let Some(open) = waiter.open.take() {
                    open.end(Nanos(self.now));
                    waiter.origin = clock;
                }
            }
        }
    }

    /// The charged clock, given whom the time that has not been settled is put down to.
    fn charged_clock(&self, blame: Blame) -> u64 {
        let until = if blame == Blame::Nobody {
            self.settled
        } else {
            self.now
        };
        until - self.excused
    }

    /// All that no release has paid, for a lock that is dropped.
    pub fn take_unpaid(&mut self) -> Nanos {
        let unwoken = total(mem::take(&mut self.unwoken));
        Nanos(self.take_pending().0.saturating_add(unwoken))
    }

    fn take_pending(&mut self) -> Nanos {
        self.blamed.clear();
        Nanos(mem::take(&mut self.pending))
    }

    /// What keeps the queue waiting at this moment.
    fn obstacle(&self, holds: &Holders) -> Blame {
        if holds.any() {
            Blame::Holders
        } else if self.waking > 0 {
            Blame::Handoff
        } else if self.lock_type == LockType::Semaphore {
            Blame::Nobody
        } else {
            // A lock's permits are always somewhere: the holder is just arriving or leaving.
            Blame::Holders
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

    fn charge(&mut self, blame: Blame, delay: u64, charges: &mut Charges) {
        match blame {
            Blame::Holders => self.pending = self.pending.saturating_add(delay),
            Blame::Handoff => charges.handoff.0 = charges.handoff.0.saturating_add(delay),
            Blame::Nobody => {}
        }
    }
}

fn total(shares: BTreeMap<Ticket, u64>) -> u64 {
    shares.into_values().fold(0, u64::saturating_add)
}

#[cfg(all(test, not(spanlock_loom)))]
mod tests {
    use std::panic::Location;

    use super::*;

    #[test]
    fn of_two_waiters_that_outrun_their_wake_ups_the_first_pays_only_for_the_second() {
        let (mut account, holds) = (Account::new(LockType::Mutex), Holders::default());
        let caller = Caller {
            mode: Mode::Exclusive,
            location: Location::caller(),
            task: None,
        };
        let first = account.join(caller, 0, true);
        account.advance(Nanos(100));
        account.leave(first, Exit::Acquired, &holds);
        let second = account.join(caller, 0, true);
        account.advance(Nanos(110));
        account.leave(second, Exit::Acquired, &holds);
        assert_eq!(account.admit(second, Cause::Release).release, Nanos(10));
        assert_eq!(account.admit(first, Cause::Release).release, Nanos(100));
        assert_eq!(account.take_unpaid(), Nanos(0));
    }
}
