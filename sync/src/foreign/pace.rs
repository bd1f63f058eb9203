//! Which of a thread's unlocks are timed while others sleep on the lock.
//!
//! A woken sleeper may get no CPU for milliseconds, in which a thread can hold the lock 100,000 times. Timing
//! each hold would take longer than the holds do, so some answer for those in between.

use crate::accounting::random_below;
use spanlock_base::clock::Nanos;
use std::cell::Cell;

/// The mean time between the unlocks that a fast thread times.
const SPACING: Nanos = Nanos(8_000);
/// Bounds what a thread leaves untimed after it has slowed down.
const MOST_SKIPPED: u64 = 512;

local! {
    /// The unlocks to let pass.
    static LEFT: Cell<u32> = Cell::new(0);
}
local! {
    /// When one was last timed, and how many were then to pass.
    static LAST: Cell<(Nanos, u32)> = Cell::new((Nanos(0), 0));
}

/// Counts an unlock, and returns the time if its hold is to answer for the waiting so far. The clock is always
/// read for one that `may_wake` a sleeper, which is slow anyway, and is how any long hold ends.
#[inline(always)]
pub(super) fn time_unlock(may_wake: bool, clock: impl FnOnce() -> Nanos) -> Option<Nanos> {
    let less = LEFT.with(Cell::get).checked_sub(1);
    if let Some(less) = less {
        LEFT.with(|left| left.set(less));
    }
    let now = (less.is_none() || may_wake).then(clock)?;
    let is_due = less.is_none() || now.since(LAST.with(Cell::get).0) >= SPACING;
    is_due.then(|| timed(now)).map(|()| now)
}

#[cold]
fn timed(now: Nanos) {
    let (last, skipped) = LAST.with(Cell::get);
    let unlocks = skipped.saturating_sub(LEFT.with(Cell::get)).max(1);
    // At random, so that no rhythm of the program's hides one of its holders.
    let skips = random_below(2 * mean_skips(now.since(last), unlocks) + 1) as u32;
    LEFT.with(|left| left.set(skips));
    LAST.with(|last| last.set((now, skips)));
}

fn mean_skips(elapsed: Nanos, unlocks: u32) -> u64 {
    let in_a_spacing = SPACING.0 * u64::from(unlocks) / elapsed.0.max(1);
    in_a_spacing.saturating_sub(1).min(MOST_SKIPPED / 2)
}

#[test]
fn every_slow_unlock_is_timed_and_few_of_the_fast() {
    let mut now = Nanos(0);
    let mut timed_among = |unlocks: usize, apart: u64, may_wake: bool| {
        let is_timed = |_: &usize| {
            now.0 += apart;
            time_unlock(may_wake, || now).is_some()
        };
        (0..unlocks).filter(is_timed).count()
    };
    assert_eq!(timed_among(100, 5_000, false), 100);
    assert!((800..1_200).contains(&timed_among(80_000, 100, false)));
    assert!((800..1_600).contains(&timed_among(80_000, 100, true)));
    assert_eq!(timed_among(1, 1_000_000, true), 1);
    assert!(timed_among(1_000, 5_000, false) >= 1_000 - MOST_SKIPPED as usize);
}
