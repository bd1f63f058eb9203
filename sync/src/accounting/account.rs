//! Turns the time that a queue spends waiting into charges. Plain arithmetic: the caller brings
//! the clock.
//!
//! Time alternates between holds that the account is told of and gaps between them. While holds
//! are long it is told of all, a gap is handoff, and every charge is exact. Where they follow each
//! other too fast for that, bargers may *skip* some. A gap with skipped holds in it goes into a
//! *pool*, from which each timed hold takes as much as if those before it had been like itself.
//! Either way, whatever accrues comes out exactly once:
//!
//! `∫ waiters dt = Σ close() + Σ take_handoff() + what is still inside`

use super::charge::Charge;
use spanlock_base::clock::Nanos;
use std::mem;

/// The time that skipped holds should fill between two timed ones. Timing one can cost several
/// cache misses; the price of more is more time whose holder is an estimate.
const STRIDE: u64 = 128_000;

/// Holds that follow each other more slowly than this are all timed.
const ALWAYS_TIMED_PERIOD: u64 = 4_000;

/// A stride is also at most this fraction of the queue's age, because the holds in its last one
/// have no timed hold to answer for them.
const STRIDES_PER_AGE: u64 = 8;

/// Bounds the holds that go untimed when a run of short ones turns into long ones.
const MAX_SKIPS: u64 = 16_000;

/// A timed hold stands for skipped ones up to this length. Longer ones are seen by a waiter.
const LONGEST_UNSEEN: u64 = 8_000;

/// About what timing a hold adds to it.
const TIMING_COST: u64 = 100;

/// What the pool keeps in hand for a timed hold that is longer than most. The rest is handoff.
const RESERVE: u64 = 4 * STRIDE;

/// The period follows about this many of the latest timed holds.
const MEMORY: u64 = 16;

/// How long a skipped hold is taken to have been, when the timed one took `length`.
fn untimed_length(length: u64) -> u64 {
    // The floor keeps the blame for the very hottest loops on their holders.
    length
        .saturating_sub(TIMING_COST)
        .max(length / 4)
        .min(LONGEST_UNSEEN)
}

/// What the account knows of the hold that is going on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hold {
    /// It was opened by its holder, and not part-way through by a waiter.
    pub(crate) whole: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Account {
    /// The waiters whose time is recorded.
    waiters: u32,
    /// Up to when `accrued` has been brought.
    last: Nanos,
    /// Since the present hold or gap began.
    accrued: Charge,
    hold: Option<Hold>,
    /// The gap before `hold`.
    gap: Charge,
    pool: Charge,
    handoff: Charge,
    /// The skipped holds in the pool that no timed hold has answered for.
    unanswered: u64,
    /// The holds that were skipped in the latest gap.
    skipped: u16,
    /// How many more may be.
    skips_left: u16,
    /// All the time that the account has closed.
    age: u64,
    /// Recent time, and sixteenths of the holds in it. Both fade, and their ratio is the period.
    recent_time: u64,
    recent_holds: u64,
}

impl Account {
    pub(crate) const NEW: Account = Account {
        waiters: 0,
        last: Nanos(0),
        accrued: Charge::NONE,
        hold: None,
        gap: Charge::NONE,
        pool: Charge::NONE,
        handoff: Charge::NONE,
        unanswered: 0,
        skipped: 0,
        skips_left: 0,
        age: 0,
        recent_time: 0,
        recent_holds: 0,
    };

    /// Brings the account up to `now`. Its time never goes back, though another thread may have
    /// read the clock after this one and got here first.
    #[inline]
    pub(crate) fn advance(&mut self, now: Nanos) {
        let span = now.since(self.last);
        self.last = self.last.max(now);
        if self.waiters != 0 {
            self.accrued.span.0 = self.accrued.span.0.saturating_add(span.0);
            let delay = span.0.saturating_mul(self.waiters.into());
            self.accrued.delay.0 = self.accrued.delay.0.saturating_add(delay);
        }
    }

    /// Notes the holds that were skipped, given what bargers have left of [`Self::countdown`]. Where
    /// this is never called, the account is told of every hold.
    #[inline]
    pub(crate) fn count_skips(&mut self, countdown: u16) {
        let used = self.skips_left.saturating_sub(countdown.saturating_sub(1));
        self.skips_left -= used;
        self.skipped += used;
    }

    /// The moment that the account has been brought up to.
    pub(crate) fn time(&self) -> Nanos {
        self.last
    }

    /// One more than the holds that may go untimed from here.
    pub(crate) fn countdown(&self) -> u16 {
        if self.has_waiters() {
            self.skips_left + 1
        } else {
            u16::MAX
        }
    }

    pub(crate) fn join(&mut self) {
        self.waiters += 1;
    }

    pub(crate) fn leave(&mut self) {
        self.waiters -= 1;
    }

    pub(crate) fn has_waiters(&self) -> bool {
        self.waiters != 0
    }

    pub(crate) fn hold(&self) -> Option<Hold> {
        self.hold
    }

    /// Ends a gap.
    pub(crate) fn open(&mut self, hold: Hold) {
        debug_assert!(self.hold.is_none());
        self.hold = Some(hold);
        self.gap = mem::take(&mut self.accrued);
        self.skips_left = 0;
    }

    /// Ends the hold, if there is one, and returns what it owes.
    pub(crate) fn close(&mut self) -> Charge {
        let Some(hold) = self.hold.take() else {
            return Charge::NONE;
        };
        let mut owed = mem::take(&mut self.accrued);
        let mut gap = mem::take(&mut self.gap);
        let mut skipped = u64::from(mem::take(&mut self.skipped));
        let (length, cycle) = (owed.span.0, owed.span.0.saturating_add(gap.span.0));
        if skipped == 0 {
            self.handoff = self.handoff + mem::take(&mut gap).counted(1);
        } else if !hold.whole {
            // This is the last of the skipped holds, which a waiter caught part-way. If the others
            // do not explain the gap, it began early in it.
            skipped -= 1;
            let unexplained = gap
                .span
                .0
                .saturating_sub(skipped.saturating_mul(self.period()));
            owed = owed + gap.take(unexplained.min(length.saturating_mul(4)));
        }
        self.pool = self.pool + gap;
        self.unanswered += skipped;
        self.remember(cycle, skipped + 1);
        let mut holds = 1;
        if hold.whole {
            let answered = mem::take(&mut self.unanswered);
            owed = owed + self.pool.take(untimed_length(length) * answered);
            holds += answered;
            let surplus = self.pool.take(self.pool.span.0.saturating_sub(RESERVE));
            self.handoff = self.handoff + surplus.counted(1);
            self.allow_skips();
        }
        owed.counted(holds)
    }

    fn remember(&mut self, time: u64, holds: u64) {
        self.age = self.age.saturating_add(time);
        self.recent_time = (self.recent_time - self.recent_time / MEMORY).saturating_add(time);
        self.recent_holds = self.recent_holds - self.recent_holds / MEMORY + holds * MEMORY;
    }

    /// The time from one hold to the next, of late.
    fn period(&self) -> u64 {
        self.recent_time.saturating_mul(MEMORY) / self.recent_holds.max(1)
    }

    fn allow_skips(&mut self) {
        // A period of zero says that the clock is coarse, and nothing about the holds.
        let period = self.period();
        if (1..ALWAYS_TIMED_PERIOD).contains(&period) {
            let skips = (STRIDE.min(self.age / STRIDES_PER_AGE) / period).min(MAX_SKIPS);
            // The clock's low bits keep the stride from locking onto one step of a caller's loop.
            self.skips_left = (skips - self.last.0 % (skips / 2 + 1)) as u16;
        }
    }

    /// Has the next hold timed, however short they have been.
    pub(crate) fn skip_none(&mut self) {
        self.skips_left = 0;
    }

    pub(crate) fn take_handoff(&mut self) -> Charge {
        mem::take(&mut self.handoff)
    }

    /// Empties the account of a queue that has no waiters left. Returns what the hold owes so far.
    pub(crate) fn wind_up(&mut self) -> Charge {
        let owed = self.close();
        let unowed = mem::take(&mut self.accrued) + mem::take(&mut self.pool);
        self.handoff = self.handoff + unowed.counted(1);
        owed
    }
}
