//! When a waiter spins, yields and parks, and when an unlock is fair. Numbers in, decisions out:
//! nothing here reads a clock, a lock or a setting.
//!
//! An *attempt* is one try at the lock's word. It usually misses the cache, so what it costs is
//! the measure of moving the lock between CPUs.

use crate::shim::MODEL;
use crate::state::{Mode, State};
use spanlock_base::clock::Nanos;

/// How long the head of a queue puts up with bargers. A direct handoff to a parked thread idles
/// the lock for tens of microseconds, so this costs a saturated lock a few percent.
pub(crate) const STARVATION_THRESHOLD: Nanos = Nanos(1_000_000);

/// Yields in the queue before parking, which together take about as long as being woken. They are
/// not pauses because, where threads outnumber CPUs, the holder may be waiting for this one.
const YIELDS: u32 = if MODEL { 1 } else { 12 };

/// On a busy CPU a yield can last a whole time slice, and only a parked waiter counts as starving.
/// So one that has waited this long yields no more.
const LONGEST_YIELDING: Nanos = Nanos(4_000_000);

/// A thread whose waits come round in less time than this many attempts spends more on moving the
/// lock between CPUs than it gains by running beside the holder. Readers gain more, so for their
/// locks it is half.
const THRASHING_ATTEMPTS: u64 = 5;

/// For how many waits a thread then backs off, before it tries running beside the holder again.
const THRASHING_WAITS: u8 = 32;

/// A thread that has run this long without a wait is not thrashing any more.
const CALM: Nanos = Nanos(100_000);

/// Which unlocks hand the lock directly to a waiter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fairness {
    /// Only if the head of the queue is starving.
    Eventual,
    /// Whenever anybody is queued.
    Now,
}

/// Whether a waiter that has been the head of its queue for `as_head` is due a direct handoff.
#[inline]
pub(crate) fn is_starving(as_head: Nanos, parked: bool) -> bool {
    parked && as_head >= STARVATION_THRESHOLD
}

/// Whether a queued waiter parks, having yielded `yields` times since it joined or last woke.
#[inline]
pub(crate) fn should_park(yields: u32, waited: Nanos) -> bool {
    yields >= YIELDS || waited > LONGEST_YIELDING
}

/// What a thread knows of its recent past when it begins a wait.
#[derive(Clone, Copy)]
pub(crate) struct Recent {
    pub(crate) last_wait: Nanos,
    pub(crate) since_last_wait: Nanos,
    pub(crate) attempt_cost: Nanos,
}

/// For how many more waits a thread is taken to be snatching a lock back and forth with another.
#[derive(Clone, Copy)]
pub(crate) struct Thrashing(u8);

impl Thrashing {
    pub(crate) const NO: Thrashing = Thrashing(0);

    #[inline]
    pub(crate) fn at_next_wait(self, recent: Recent, is_rwlock: bool) -> Thrashing {
        let limit = THRASHING_ATTEMPTS * recent.attempt_cost.0 / if is_rwlock { 2 } else { 1 };
        if recent.since_last_wait.0 + recent.last_wait.0 < limit {
            Thrashing(THRASHING_WAITS)
        } else if recent.since_last_wait < CALM {
            Thrashing(self.0.saturating_sub(1))
        } else {
            Thrashing::NO
        }
    }
}

/// The pauses between a waiter's attempts before it joins the queue. Each is twice the last.
pub(crate) struct Spin {
    pause: Nanos,
    longest: Nanos,
    pauses_left: u8,
    /// It pauses before its first attempt too. Otherwise, reading the clock was pause enough.
    pub(crate) backs_off: bool,
}

impl Spin {
    /// Long enough for a short hold to end; short enough that a thread seldom loses its CPU here,
    /// where nobody can see it wait.
    const SHORT: Spin = Spin {
        pause: Nanos(50),
        longest: Nanos(800),
        pauses_left: if MODEL { 1 } else { 8 },
        backs_off: false,
    };

    /// Leaves the holder to do hundreds of holds with the lock in its own cache, at the price of a
    /// longer wait.
    const BACK_OFF: Spin = Spin {
        pause: Nanos(8_000),
        longest: Nanos(8_000),
        pauses_left: if MODEL { 1 } else { 4 },
        backs_off: true,
    };

    /// None if the waiter should queue at once. `state` may miss the cache, so it is asked last.
    #[inline]
    pub(crate) fn begin(
        thrashing: Thrashing,
        mode: Mode,
        state: impl FnOnce() -> State,
    ) -> Option<Spin> {
        // Nobody else can use the lock during a drain, so there is nothing to back off for.
        if thrashing.0 == 0 || mode == Mode::Drain {
            return Some(Spin::SHORT);
        }
        // Among holds this short, one that has drawn a waiter in has probably lost its CPU.
        (!state().is_contended()).then_some(Spin::BACK_OFF)
    }

    /// For a waiter that now waits for `mode`. None once it is time to queue.
    #[inline]
    pub(crate) fn next_pause(&mut self, mode: Mode) -> Option<Nanos> {
        if self.backs_off && mode == Mode::Drain {
            *self = Spin::SHORT;
        }
        self.pauses_left = self.pauses_left.checked_sub(1)?;
        let next = self.longest.min(Nanos(self.pause.0 * 2));
        Some(std::mem::replace(&mut self.pause, next))
    }
}

#[cfg(all(test, not(spanlock_loom)))]
mod tests {
    use super::*;

    fn after(thrashing: Thrashing, since_last_wait: u64, is_rwlock: bool) -> Thrashing {
        let recent = Recent {
            last_wait: Nanos(200),
            since_last_wait: Nanos(since_last_wait),
            attempt_cost: Nanos(100),
        };
        thrashing.at_next_wait(recent, is_rwlock)
    }

    fn pauses(thrashing: Thrashing, mode: Mode, state: State) -> Vec<u64> {
        let mut spin = Spin::begin(thrashing, Mode::Exclusive, || state);
        std::iter::from_fn(|| Some(spin.as_mut()?.next_pause(mode)?.0)).collect()
    }

    #[test]
    fn only_a_thrashing_thread_backs_off_and_never_while_it_drains() {
        let (held, thrashing) = (State::FREE.with(Mode::Shared), Thrashing(1));
        let short = [50, 100, 200, 400, 800, 800, 800, 800];
        assert_eq!(pauses(Thrashing::NO, Mode::Exclusive, held), short);
        assert_eq!(pauses(thrashing, Mode::Exclusive, held), [8_000; 4]);
        assert_eq!(pauses(thrashing, Mode::Drain, held), short);
        assert!(pauses(thrashing, Mode::Exclusive, held.contended()).is_empty());
    }

    #[test]
    fn thrashing_begins_with_waits_in_quick_succession_and_wears_off() {
        let thrashing = after(Thrashing::NO, 100, false);
        assert_eq!(thrashing.0, THRASHING_WAITS);
        assert_eq!(after(Thrashing::NO, 100, true).0, 0);
        assert_eq!(after(thrashing, 8_000, false).0, THRASHING_WAITS - 1);
        assert_eq!(after(thrashing, CALM.0, false).0, 0);
    }
}
