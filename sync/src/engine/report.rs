//! Samples charges and hands them to the profiler, now or, for an inner lock, when that is safe.

use super::account::Charge;
use crate::{PROFILED, inner, recorder};
use spanlock_profiler::clock::Nanos;
use spanlock_profiler::contention::{LockName, StackId, Weight};
use std::cell::Cell;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Mutex,
    RwLock,
    Inner,
    /// An inner lock that is taken around a `fork`.
    Fork,
}

/// What the profiles and the live view call a lock.
#[derive(Clone, Copy)]
pub(crate) struct Label {
    pub(crate) name: LockName,
    pub(crate) kind: Kind,
}

impl Label {
    pub(crate) fn is_inner(self) -> bool {
        matches!(self.kind, Kind::Inner | Kind::Fork)
    }

    pub(super) fn is_recorded(self) -> bool {
        PROFILED && self.kind != Kind::Fork
    }

    /// The site of a thread that is waiting. One that may hold inner locks cannot unwind yet.
    pub(super) fn waiting_site(self) -> Site {
        if self.is_inner() {
            Site::Caller
        } else {
            Site::Known(recorder::capture())
        }
    }
}

/// Which profile a report is for.
#[derive(Clone, Copy)]
pub(crate) enum Column {
    Block,
    Mutex,
}

/// Which stack a report is for.
#[derive(Clone, Copy)]
pub(crate) enum Site {
    /// This thread's, which has not been taken yet.
    Caller,
    Known(StackId),
}

#[derive(Clone, Copy)]
pub(crate) struct Report {
    pub(crate) column: Column,
    pub(crate) site: Site,
    pub(crate) name: LockName,
    pub(crate) weight: Weight,
}

impl Report {
    pub(crate) fn record(self, caller: impl FnOnce() -> StackId) {
        let stack = match self.site {
            Site::Caller => caller(),
            Site::Known(stack) => stack,
        };
        match self.column {
            Column::Block => recorder::record_block(stack, self.name, self.weight),
            Column::Mutex => recorder::record_mutex(stack, self.name, self.weight),
        }
    }
}

/// What a visitor takes away for the `mutex` profile.
#[derive(Default)]
#[must_use]
pub(super) struct Bill {
    /// Its own, for the hold that it has just ended.
    pub(super) hold: Charge,
    pub(super) handoff: Charge,
    /// Of any lock in the bucket.
    pub(super) lost: Charge,
}

#[inline]
pub(super) fn settle(label: Label, bill: Bill) {
    if !PROFILED {
        return;
    }
    let unnamed = Label {
        name: None,
        ..label
    };
    for (label, site, charge) in [
        (label, Site::Caller, bill.hold),
        (label, Site::Known(StackId::HANDOFF), bill.handoff),
        (unnamed, Site::Known(StackId::LOST), bill.lost),
    ] {
        if let Some(weight) = sample(charge) {
            file(label, Column::Mutex, site, weight);
        }
    }
}

/// Reports waiting that no holder is to blame for.
#[cold]
pub(super) fn handoff(label: Label, handoff: Charge) {
    settle(
        label,
        Bill {
            handoff,
            ..Bill::default()
        },
    );
}

/// Keeps a charge with probability `span / threshold`, scaled up to match.
///
/// Going by the span and not the delay bounds the cost at one stack per threshold of time on each
/// lock, however long its queue. It pays no heed to the switch, which each waiter read for itself.
#[inline]
fn sample(charge: Charge) -> Option<Weight> {
    if charge.is_none() {
        return None;
    }
    let (span, threshold) = (charge.span.0.max(1), recorder::threshold().0);
    if span >= threshold {
        return Some(Weight {
            count: charge.count,
            delay: charge.delay,
        });
    }
    let scale = |value: u64| divide_fairly(u128::from(value) * u128::from(threshold), span);
    (random_below(threshold) < span).then(|| Weight {
        count: scale(charge.count),
        delay: Nanos(scale(charge.delay.0)),
    })
}

pub(super) fn file(label: Label, column: Column, site: Site, weight: Weight) {
    let report = Report {
        column,
        site,
        name: label.name,
        weight,
    };
    match label.kind {
        Kind::Mutex | Kind::RwLock => report.record(recorder::capture),
        Kind::Inner => inner::defer(report),
        Kind::Fork => inner::defer(Report {
            site: Site::Known(StackId::LOST),
            ..report
        }),
    }
}

/// `dividend / divisor`, rounded up or down at random so that it is right on average.
pub(super) fn divide_fairly(dividend: u128, divisor: u64) -> u64 {
    let quotient = (dividend + u128::from(random_below(divisor))) / u128::from(divisor);
    quotient.try_into().unwrap_or(u64::MAX)
}

local! {
    static SEED: Cell<u64> = Cell::new(0);
}

/// Uniform in `0..limit`, or zero if that is empty.
pub(super) fn random_below(limit: u64) -> u64 {
    SEED.with(|seed| {
        if seed.get() == 0 {
            seed.set(recorder::seed());
        }
        let mut random = fastrand::Rng::with_seed(seed.get());
        let value = random.u64(..limit.max(1));
        seed.set(random.get_seed());
        value
    })
}
