//! Turns the time that a queue spends waiting into charges. Plain arithmetic: the caller brings
//! the clock.
//!
//! Time alternates between holds that the account is told of and gaps between them. Whatever
//! accrues comes out again exactly once:
//!
//! `∫ waiters dt = Σ close() + Σ take_handoff() + what is still inside`

use spanlock_profiler::clock::Nanos;
use std::mem;
use std::ops::Add;

/// Holds that follow each other faster than this are too short to time them all: the two visits
/// cost about a tenth of it.
const BRISK: u64 = 700;

/// The time that skipped holds should fill between two timed ones. More makes the hottest loops
/// cheaper; less leaves less time whose holder is a guess.
const STRIDE: u64 = 8_000;

/// Bounds the holds that go untimed when a run of short ones turns into long ones.
const MAX_SKIPS: u64 = 1_000;

/// Waiting that somebody is to be blamed for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Charge {
    /// Summed over the waiters.
    pub(crate) delay: Nanos,
    /// The time over which it arose, however many waited.
    pub(crate) span: Nanos,
    /// The holds or gaps that it stands for.
    pub(crate) count: u64,
}

impl Charge {
    pub(crate) const NONE: Charge = Charge {
        delay: Nanos(0),
        span: Nanos(0),
        count: 0,
    };

    #[inline]
    pub(crate) fn is_none(self) -> bool {
        self.delay.0 == 0
    }

    /// Splits off up to `span` of the charge.
    fn take(&mut self, span: u64) -> Charge {
        if span == 0 {
            return Charge::NONE;
        }
        if span >= self.span.0 {
            return mem::take(self);
        }
        let delay = (u128::from(self.delay.0) * u128::from(span) / u128::from(self.span.0)) as u64;
        self.delay.0 -= delay;
        self.span.0 -= span;
        Charge {
            delay: Nanos(delay),
            span: Nanos(span),
            count: 0,
        }
    }

    fn counted(self, count: u64) -> Charge {
        if self.is_none() {
            Charge::NONE
        } else {
            Charge { count, ..self }
        }
    }
}

impl Add for Charge {
    type Output = Charge;

    #[inline]
    fn add(self, other: Charge) -> Charge {
        Charge {
            delay: Nanos(self.delay.0.saturating_add(other.delay.0)),
            span: Nanos(self.span.0.saturating_add(other.span.0)),
            count: self.count + other.count,
        }
    }
}

/// What the account knows of the hold that is going on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Hold {
    /// It is a hold by readers.
    pub(super) shared: bool,
    /// It was opened by its holder, and not part-way through by a waiter.
    pub(super) whole: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Account {
    /// The waiters whose time is recorded.
    waiters: u32,
    /// Up to when `accrued` has been brought.
    last: Nanos,
    /// Since the present hold or gap began.
    accrued: Charge,
    hold: Option<Hold>,
    /// The gap before `hold`.
    gap: Charge,
    handoff: Charge,
    /// The holds that went untimed in the latest gap.
    skipped: u16,
    /// How many more may.
    skips_left: u16,
    /// About how many may in each gap.
    skips: u16,
}

impl Account {
    pub(super) const NEW: Account = Account {
        waiters: 0,
        last: Nanos(0),
        accrued: Charge::NONE,
        hold: None,
        gap: Charge::NONE,
        handoff: Charge::NONE,
        skipped: 0,
        skips_left: 0,
        skips: 0,
    };

    /// Brings the account up to `now`, given the word's pace. Returns the account's own time, which
    /// is later if another thread read the clock after this one but got here first.
    #[inline]
    pub(super) fn advance(&mut self, now: Nanos, pace: u16) -> Nanos {
        let span = now.since(self.last);
        self.last = self.last.max(now);
        if self.waiters != 0 {
            let delay = Nanos(span.0.saturating_mul(self.waiters.into()));
            self.accrued = self.accrued
                + Charge {
                    delay,
                    span,
                    count: 0,
                };
        }
        let used = self.skips_left.saturating_sub(pace.saturating_sub(1));
        self.skips_left -= used;
        self.skipped += used;
        self.last
    }

    /// The pace for the word: one more than the holds that may go untimed from here.
    pub(super) fn pace(&self) -> u16 {
        if self.has_waiters() {
            self.skips_left + 1
        } else {
            u16::MAX
        }
    }

    pub(super) fn join(&mut self) {
        self.waiters += 1;
    }

    pub(super) fn leave(&mut self) {
        self.waiters -= 1;
    }

    pub(super) fn has_waiters(&self) -> bool {
        self.waiters != 0
    }

    pub(super) fn hold(&self) -> Option<Hold> {
        self.hold
    }

    /// Ends a gap.
    pub(super) fn open(&mut self, hold: Hold) {
        debug_assert!(self.hold.is_none());
        self.hold = Some(hold);
        self.gap = mem::take(&mut self.accrued);
        self.skips_left = 0;
    }

    /// Ends the hold, if there is one, and returns what it owes.
    ///
    /// The hold also answers for those that were skipped before it, as if each had been as long as
    /// itself. The rest of that gap is handoff.
    pub(super) fn close(&mut self) -> Charge {
        let Some(hold) = self.hold.take() else {
            return Charge::NONE;
        };
        let own = mem::take(&mut self.accrued);
        let mut gap = mem::take(&mut self.gap);
        let skipped = u64::from(mem::take(&mut self.skipped));
        if hold.whole {
            self.set_skips(gap.span.0.saturating_add(own.span.0) / (skipped + 1));
        }
        let inherited = gap.take(own.span.0.saturating_mul(skipped));
        self.handoff = self.handoff + gap.counted(1);
        (own + inherited).counted(skipped + 1)
    }

    /// Chooses how many holds to skip next, given the time from one hold to the next of late.
    fn set_skips(&mut self, period: u64) {
        // A period of zero says that the clock is coarse, and nothing about the holds.
        let wanted = if (1..BRISK).contains(&period) {
            STRIDE / period
        } else {
            0
        };
        // One short hold is no proof of a hot loop, so the number grows step by step.
        let skips = wanted.min(u64::from(self.skips) * 8 + 3).min(MAX_SKIPS) as u16;
        self.skips = skips;
        // The clock's low bits keep the stride from locking onto one step of the caller's loop.
        self.skips_left = skips - (self.last.0 as u16) % (skips / 2 + 1);
    }

    /// Has the next hold timed, whatever the pace has been.
    pub(super) fn skip_none(&mut self) {
        self.skips_left = 0;
    }

    pub(super) fn take_handoff(&mut self) -> Charge {
        mem::take(&mut self.handoff)
    }

    /// Empties the account of a queue that has no waiters left. Returns what the hold owes so far.
    pub(super) fn wind_up(&mut self) -> Charge {
        let owed = self.close();
        self.handoff = self.handoff + mem::take(&mut self.accrued).counted(1);
        owed
    }
}
