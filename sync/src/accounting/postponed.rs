//! The time for which a notified waiter is left asleep, because its mutex is held.

use super::charge::Charge;
use super::report::{self, Label};
use super::sample::{Profile, Site};
use crate::recorder;
use spanlock_base::clock::Nanos;
use spanlock_profiler::contention::Weight;

/// About what waking takes. A hold that ends sooner would not have kept the waiter out had it been woken
/// at once, so that much is still part of waiting for the event.
const WAKE_UP: Nanos = Nanos(50_000);

/// What a hold that ends `now` owes for one such waiter.
pub(crate) fn charge(label: Label, now: Nanos, notified: Nanos) -> Charge {
    let delay = now.since(notified);
    if delay < WAKE_UP || !label.is_recorded() || !recorder::is_recording() {
        return Charge::NONE;
    }
    Charge {
        delay,
        span: delay,
        count: 1,
    }
}

/// Puts the `delay` of that charge in `block`, on the waiter's own stack.
#[inline]
pub(crate) fn record(label: Label, delay: Nanos) {
    if delay.0 != 0 {
        let weight = Weight { count: 1, delay };
        report::record(label, Profile::Block, Site::Caller, weight);
    }
}
