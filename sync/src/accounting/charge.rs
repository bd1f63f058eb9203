//! The unit of blame.

use spanlock_base::clock::Nanos;
use std::mem;
use std::ops::Add;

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
    pub(super) fn take(&mut self, span: u64) -> Charge {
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

    pub(super) fn counted(self, count: u64) -> Charge {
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

/// What a thread takes away from a wait queue, for the `mutex` profile.
#[derive(Default)]
#[must_use]
pub(crate) struct Charges {
    /// Its own, for the hold that it has just ended.
    pub(crate) hold: Charge,
    pub(crate) handoff: Charge,
    /// Of any lock in the bucket.
    pub(crate) lost: Charge,
}
