//! Samples charges and hands them to the profiler, now or, for an inner lock, when that is safe.

use super::charge::{Charge, Charges};
use super::deferred;
use super::random::{divide_fairly, random_below};
use super::sample::{Profile, Sample, Site};
use crate::{PROFILED, recorder};
use spanlock_base::clock::Nanos;
use spanlock_profiler::contention::{LockName, StackId, Weight};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LockType {
    Mutex,
    RwLock,
    Inner,
    /// An inner lock that is taken around a `fork`.
    Fork,
    /// Another library's.
    #[cfg(foreign)]
    Foreign,
}

/// What the profiles and the live view call a lock.
#[derive(Clone, Copy)]
pub(crate) struct Label {
    pub(crate) name: LockName,
    pub(crate) lock_type: LockType,
}

impl Label {
    pub(crate) fn is_inner(self) -> bool {
        matches!(self.lock_type, LockType::Inner | LockType::Fork)
    }

    pub(super) fn is_recorded(self) -> bool {
        PROFILED && self.lock_type != LockType::Fork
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

/// Reports what the caller took away from a wait queue. Its own hold goes on its present stack.
#[inline]
pub(crate) fn charges(label: Label, charges: Charges) {
    let unnamed = Label {
        name: None,
        ..label
    };
    to_caller(label, charges.hold);
    handoff(label, charges.handoff);
    to_nobody(unnamed, StackId::LOST, charges.lost);
}

/// Reports what the caller's hold owes, on its present stack.
#[inline]
pub(crate) fn to_caller(label: Label, owed: Charge) {
    charge(label, Site::Caller, owed);
}

/// Reports waiting under one of the frames in brackets.
#[inline]
pub(crate) fn to_nobody(label: Label, frame: StackId, owed: Charge) {
    charge(label, Site::Known(frame), owed);
}

/// Reports waiting that no holder is to blame for.
#[inline]
pub(crate) fn handoff(label: Label, handoff: Charge) {
    to_nobody(label, StackId::HANDOFF, handoff);
}

#[inline]
fn charge(label: Label, site: Site, charge: Charge) {
    if PROFILED
        && !charge.is_none()
        && let Some(weight) = weigh(charge)
    {
        record(label, Profile::Mutex, site, weight);
    }
}

/// Keeps a charge with probability `span / threshold`, scaled up to match.
///
/// Going by the span and not the delay bounds the cost at one stack per threshold of time on each
/// lock, however long its queue. It pays no heed to the switch, which each waiter read for itself.
fn weigh(charge: Charge) -> Option<Weight> {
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

pub(super) fn record(label: Label, profile: Profile, mut site: Site, weight: Weight) {
    if label.lock_type == LockType::Fork {
        site = Site::Known(StackId::LOST);
    }
    let sample = Sample {
        profile,
        site,
        name: label.name,
        weight,
    };
    if label.is_inner() {
        deferred::with(|deferred| deferred.push(sample));
    } else {
        sample.record(recorder::capture);
    }
}
