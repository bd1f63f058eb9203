//! When a waiter spins and parks, and when an unlock is fair. Numbers in, decisions out: nothing
//! here reads a clock, a lock or a setting.
//!
//! An *attempt* is one try at the lock's word. It usually misses the cache, so what it costs is
//! the measure of moving the lock between CPUs.
//!
//! No waiter ever yields. On a shared CPU that gives a whole time slice away, whereas a thread that
//! parks is usually run as soon as it is woken.

use crate::shim::MODEL;
use crate::state::Mode;
use spanlock_base::clock::Nanos;

/// A direct handoff idles the lock until its heir has a CPU, which on a busy host takes
/// milliseconds. So age alone does not call for one: it is kept for a head that has been woken this
/// often, only to find that a barger had the lock.
pub(crate) const STARVING_LOSSES: u8 = if MODEL { 1 } else { 2 };

/// And that has been the head for this long, so that short holds are seldom interrupted.
pub(crate) const STARVATION_THRESHOLD: Nanos = Nanos(1_000_000);

/// A head of this age is starving however seldom it has lost, as it is behind long holds. It is
/// several time slices, so that a holder which loses its CPU does not usually bring it about.
pub(crate) const LONGEST_AS_HEAD: Nanos = Nanos(25_000_000);

/// A thread whose waits come round, on average, in less time than this many attempts spends more on
/// moving the lock between CPUs than it gains by running beside the holder.
const THRASHING_ATTEMPTS: u64 = 24;

/// The same for a lock with readers, who gain more.
const THRASHING_ATTEMPTS_WITH_READERS: u64 = 16;

/// The waits that the average is taken over.
const TRIAL_WAITS: u8 = 8;

/// For how many waits a thread keeps to the shortest back-off, before its next trial. It keeps to one
/// that is twice as long for four times as many.
const BACK_OFF_WAITS: u64 = 4;

/// A back-off leaves the holder to do hundreds of holds with the lock in its own cache, at the price
/// of a longer wait. It doubles with each trial that finds thrashing, so a burst costs little, and
/// under a steady load fewer than one call in a hundred waits at all.
const SHORTEST_BACK_OFF: Nanos = Nanos(24_000);
const LONGEST_BACK_OFF: Nanos = Nanos(96_000);

/// A thread that has run this long without a wait goes straight to its next trial.
const CALM: Nanos = Nanos(400_000);

/// Which unlocks hand the lock directly to a waiter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fairness {
    /// Only if the head of the queue is starving.
    Eventual,
    /// Whenever anybody is queued.
    Now,
}

/// Whether a parked waiter that has been the head of its queue for `as_head` is due a direct handoff.
#[inline]
pub(crate) fn is_starving(as_head: Nanos, losses: u8) -> bool {
    as_head >= LONGEST_AS_HEAD || (as_head >= STARVATION_THRESHOLD && losses >= STARVING_LOSSES)
}

/// What a thread knows of its recent past when it begins a wait.
#[derive(Clone, Copy)]
pub(crate) struct Recent {
    pub(crate) last_wait: Nanos,
    pub(crate) since_last_wait: Nanos,
    pub(crate) attempt_cost: Nanos,
}

/// Whether a thread is snatching a lock back and forth with another. It finds out by a *trial*: a
/// few waits in which it does not back off.
#[derive(Clone, Copy)]
pub(crate) struct Thrashing {
    /// What the last trial called for. Zero if it found no thrashing.
    back_off: Nanos,
    /// Until the next trial.
    waits_left: u8,
    /// The waits of the present trial that have begun, and the time since the first did.
    trial_waits: u8,
    trial_time: Nanos,
}

impl Thrashing {
    pub(crate) const NO: Thrashing = Thrashing {
        back_off: Nanos(0),
        waits_left: 0,
        trial_waits: 0,
        trial_time: Nanos(0),
    };

    #[cfg(all(test, spanlock_loom))]
    pub(crate) const FOUND: Thrashing = Thrashing {
        back_off: SHORTEST_BACK_OFF,
        waits_left: 1,
        ..Thrashing::NO
    };

    /// Notes that a wait begins, and returns for how long it is to leave the lock alone.
    #[inline]
    pub(crate) fn begin_wait(&mut self, recent: Recent, is_rwlock: bool) -> Option<Nanos> {
        if self.waits_left != 0 && recent.since_last_wait < CALM {
            self.waits_left -= 1;
            return Some(self.back_off);
        }
        self.waits_left = 0;
        if self.trial_waits != 0 {
            let period = recent.last_wait.0.saturating_add(recent.since_last_wait.0);
            self.trial_time.0 = self.trial_time.0.saturating_add(period);
        }
        self.trial_waits += 1;
        if self.trial_waits > TRIAL_WAITS {
            *self = self.after_trial(recent.attempt_cost, is_rwlock);
        }
        None
    }

    fn after_trial(self, attempt_cost: Nanos, is_rwlock: bool) -> Thrashing {
        let attempts = if is_rwlock {
            THRASHING_ATTEMPTS_WITH_READERS
        } else {
            THRASHING_ATTEMPTS
        };
        if self.trial_time.0 / u64::from(TRIAL_WAITS) < attempts * attempt_cost.0 {
            let back_off = Nanos(self.back_off.0 * 2).clamp(SHORTEST_BACK_OFF, LONGEST_BACK_OFF);
            Thrashing {
                back_off,
                waits_left: (BACK_OFF_WAITS * (back_off.0 / SHORTEST_BACK_OFF.0).pow(2)) as u8,
                ..Thrashing::NO
            }
        } else {
            // One slow trial may only mean that the other thread was off its CPU.
            Thrashing {
                back_off: Nanos(self.back_off.0 / 2),
                ..Thrashing::NO
            }
        }
    }
}

/// Whether a thrashing thread that waits for `mode` does back off. Nobody else can use the lock
/// during a drain, so there is nothing to leave it alone for.
#[inline]
pub(crate) fn may_back_off(mode: Mode) -> bool {
    mode != Mode::Drain
}

/// The pauses between a waiter's attempts. Each is twice the last, up to a limit.
pub(crate) struct Spin {
    pause: Nanos,
    longest: Nanos,
    pauses_left: u8,
}

impl Spin {
    /// Before it joins the queue. Long enough for a short hold to end; short enough to waste little
    /// on a holder that has lost its CPU, perhaps to this very thread.
    pub(crate) const FIRST: Spin = Spin {
        pause: Nanos(50),
        longest: Nanos(800),
        pauses_left: if MODEL { 1 } else { 8 },
    };

    /// After a wake-up, so that one short hold of a barger does not send it back to sleep.
    pub(crate) const WOKEN: Spin = Spin {
        pause: Nanos(200),
        longest: Nanos(200),
        pauses_left: if MODEL { 1 } else { 10 },
    };

    pub(crate) const NONE: Spin = Spin {
        pauses_left: 0,
        ..Spin::FIRST
    };

    /// None once the spin is over.
    #[inline]
    pub(crate) fn next_pause(&mut self) -> Option<Nanos> {
        self.pauses_left = self.pauses_left.checked_sub(1)?;
        let next = self.longest.min(Nanos(self.pause.0 * 2));
        Some(std::mem::replace(&mut self.pause, next))
    }
}

#[cfg(all(test, not(spanlock_loom)))]
mod tests {
    use super::*;

    /// The back-offs of `waits` waits that come `period` apart, when an attempt takes 100 ns.
    fn back_offs(
        thrashing: &mut Thrashing,
        waits: usize,
        period: u64,
        is_rwlock: bool,
    ) -> Vec<u64> {
        let recent = Recent {
            last_wait: Nanos(200),
            since_last_wait: Nanos(period - 200),
            attempt_cost: Nanos(100),
        };
        let wait = |_| thrashing.begin_wait(recent, is_rwlock);
        (0..waits).filter_map(wait).map(|pause| pause.0).collect()
    }

    #[test]
    fn the_back_off_grows_while_waits_keep_coming_in_quick_succession() {
        let mut pauses = back_offs(&mut { Thrashing::NO }, 1_000, 2_000, false);
        pauses.dedup();
        assert_eq!(pauses, [24_000, 48_000, 96_000]);
        assert_eq!(back_offs(&mut { Thrashing::NO }, 1_000, 2_000, true), []);
        assert_eq!(back_offs(&mut { Thrashing::NO }, 1_000, 5_000, false), []);
    }

    #[test]
    fn a_burst_costs_one_round_of_the_shortest_back_off_and_a_calm_ends_even_that() {
        let mut thrashing = Thrashing::NO;
        assert_eq!(back_offs(&mut thrashing, 9, 300, false), []);
        assert_eq!(
            back_offs(&mut { thrashing }, 1_000, 50_000, false),
            [24_000; 4]
        );
        assert_eq!(back_offs(&mut thrashing, 1_000, 2 * CALM.0, false), []);
    }
}
