//! Times one wait, and samples it while it is still going on.
//!
//! A wait draws a *point* between zero and the threshold. It is still going on at that point with
//! probability `length / threshold`, and if so it stands for a whole threshold of waiting. Deciding
//! then, and not at the end, means that the waiter can take its stack before it has the lock, and
//! can see who is holding it.
//!
//! An attempt on the lock usually misses the cache, which for the shortest waits is most of their
//! length, so each thread keeps an estimate of what one costs.

use super::charge::Charge;
use super::random::{divide_fairly, random_below};
use super::report::{self, Label};
use super::sample::{Profile, Site};
use crate::recorder::{self, OpenWait};
use spanlock_base::clock::Nanos;
use spanlock_profiler::contention::{StackId, Weight};
use std::cell::Cell;

/// Under a threshold this low, sampling saves nothing, and waiters go straight to the queue.
const LOWEST_USEFUL_THRESHOLD: Nanos = Nanos(2_000);

/// An attempt that took longer than this was interrupted.
const LONGEST_ATTEMPT: Nanos = Nanos(1_000);

/// One wait in this many measures an attempt. That puts a reading of the clock inside its hold.
const WAITS_PER_MEASUREMENT: u8 = 8;

/// What a thread's waits tell its next one.
#[derive(Clone, Copy)]
struct History {
    /// Of the latest wait.
    length: Nanos,
    ended: Nanos,
    /// Its end, from the last chance to take a stack until the lock was had. The next wait is
    /// sampled as if it were longer by this, so that the `block` total comes out right.
    tail: Nanos,
    /// What an attempt takes.
    attempt_cost: Nanos,
    /// Counts waits, to pick those that measure `attempt_cost`.
    waits: u8,
}

local! {
    static HISTORY: Cell<History> = Cell::new(History {
        length: Nanos(0),
        ended: Nanos(0),
        tail: Nanos(0),
        attempt_cost: Nanos(0),
        waits: 0,
    });
}

/// What an attempt on a contended lock takes this thread.
pub(crate) fn attempt_cost() -> Nanos {
    HISTORY.with(|history| history.get().attempt_cost)
}

pub(crate) struct WaitTimer {
    label: Label,
    /// Fixed at the start, like `threshold`, so that a wait is in both profiles or in neither.
    recorded: bool,
    threshold: Nanos,
    point: Nanos,
    history: History,
    started: Nanos,
    /// The latest reading of the clock.
    now: Nanos,
    /// How much of the wait has been charged from outside the queue.
    charged: Nanos,
    /// The last chance to take a stack.
    last_chance: Nanos,
    /// What taking the stack added to the wait, if the wait would have ended meanwhile.
    overhead: Nanos,
    site: Option<Site>,
    open: Option<OpenWait>,
}

impl WaitTimer {
    /// For a thread that has just made an attempt and found the lock taken.
    #[inline]
    pub(crate) fn start(label: Label) -> WaitTimer {
        let now = recorder::now();
        let recorded = label.is_recorded() && recorder::is_recording();
        let threshold = if recorded {
            recorder::threshold()
        } else {
            Nanos(u64::MAX)
        };
        let history = HISTORY.with(Cell::get);
        WaitTimer {
            label,
            recorded,
            threshold,
            point: if recorded {
                Nanos(random_below(threshold.0))
            } else {
                threshold
            },
            history,
            started: now.since(history.attempt_cost),
            now,
            charged: Nanos(0),
            last_chance: now,
            overhead: Nanos(0),
            site: None,
            open: None,
        }
    }

    pub(crate) fn is_recorded(&self) -> bool {
        self.recorded
    }

    pub(crate) fn keeps_everything(&self) -> bool {
        self.threshold < LOWEST_USEFUL_THRESHOLD
    }

    /// The length of this thread's last wait, and the time from its end to the start of this one.
    pub(crate) fn last_wait(&self) -> (Nanos, Nanos) {
        (self.history.length, self.now.since(self.history.ended))
    }

    /// Whether the point fell within the attempt that began the wait, and so on a holder.
    pub(crate) fn point_was_in_first_attempt(&self) -> bool {
        self.point < self.history.attempt_cost
    }

    pub(crate) fn started(&self) -> Nanos {
        self.started
    }

    pub(crate) fn elapsed(&self) -> Nanos {
        self.now.since(self.started)
    }

    pub(crate) fn set_clock(&mut self, now: Nanos) {
        self.now = now;
    }

    pub(crate) fn read_clock(&mut self) -> Nanos {
        self.now = recorder::now();
        self.now
    }

    /// Moves the clock on past the attempt that got the lock, and returns what is left to charge.
    pub(crate) fn charge_after_success(&mut self) -> Option<Charge> {
        let (cost, began) = (self.history.attempt_cost, self.now);
        if self.history.waits.is_multiple_of(WAITS_PER_MEASUREMENT) {
            let measured = self.read_clock().since(began).min(LONGEST_ATTEMPT);
            self.history.attempt_cost = Nanos((cost.0 * 3 + measured.0) / 4);
        } else {
            self.now = Nanos(began.0 + cost.0);
        }
        self.history.waits = self.history.waits.wrapping_add(1);
        self.charge()
    }

    /// Spins for `pause`, or less if that makes the next attempt land on the point.
    pub(crate) fn pause(&mut self, pause: Nanos) {
        let ahead = self.point.0.checked_sub(self.through_attempt().0);
        let pause = ahead.map_or(pause.0, |ahead| pause.0.min(ahead.saturating_add(1)));
        self.now = recorder::spin_until(Nanos(self.now.0 + pause));
    }

    /// What to charge for the wait outside the queue, up to the end of an attempt that begins now.
    pub(crate) fn charge_through_attempt(&mut self) -> Option<Charge> {
        self.charge_up_to(self.through_attempt())
    }

    fn through_attempt(&self) -> Nanos {
        Nanos(self.elapsed().0 + self.history.attempt_cost.0)
    }

    /// What to charge for the wait outside the queue, up to now.
    pub(crate) fn charge(&mut self) -> Option<Charge> {
        self.charge_up_to(self.elapsed())
    }

    #[inline]
    fn charge_up_to(&mut self, to: Nanos) -> Option<Charge> {
        let from = self.charged;
        self.charged = from.max(to);
        // Past the threshold, which takes losing the CPU, time counts for what it is.
        let mut delay = to.since(from.max(self.threshold)).0;
        let mut count = 1;
        if (from..to).contains(&self.point) {
            delay += self.threshold.0;
            count = (self.threshold.0 / self.history.length.max(to).0).max(1);
        }
        (delay != 0).then_some(Charge {
            delay: Nanos(delay),
            span: Nanos(delay),
            count,
        })
    }

    /// Takes the stack if the wait has reached its point.
    #[inline]
    pub(crate) fn take_stack_if_due(&mut self) {
        self.last_chance = self.now;
        self.overhead = Nanos(0);
        if self.site.is_none() && self.elapsed().0 + self.history.tail.0 >= self.point.0 {
            self.site = Some(self.label.waiting_site());
            self.overhead = self.read_clock().since(self.last_chance);
        }
    }

    /// Has the wait recorded whatever its length, and shown to snapshots while it lasts.
    pub(crate) fn prepare_to_park(&mut self) {
        if self.recorded && !self.label.is_inner() && self.open.is_none() {
            self.site.get_or_insert_with(|| self.label.waiting_site());
            let stack = self.stack().unwrap_or(StackId::LOST);
            self.open = Some(OpenWait::begin(stack, self.label.name, self.started));
        }
    }

    pub(crate) fn stack(&self) -> Option<StackId> {
        match self.site? {
            Site::Known(stack) => Some(stack),
            Site::Caller => None,
        }
    }

    /// Ends the wait at the latest reading of the clock.
    #[inline]
    pub(crate) fn stop(mut self) {
        let length = self.elapsed();
        let own = length.since(self.overhead);
        let mut tail = Nanos(0);
        if let Some(open) = self.open.take() {
            open.end(self.now);
        } else if length >= self.threshold {
            // With no site yet, the thread lost its CPU just as it got the lock. A stall is worth
            // a late stack.
            let site = self.site.unwrap_or(Site::Caller);
            self.record(site, 1, length);
        } else if self.recorded {
            tail = self.now.since(self.last_chance);
            if let Some(site) = self.site {
                let count = divide_fairly(self.threshold.0.into(), own.0.max(1));
                self.record(site, count, self.threshold);
            }
        }
        let history = History {
            length: own,
            ended: self.now,
            tail,
            ..self.history
        };
        HISTORY.with(|slot| slot.set(history));
    }

    fn record(&self, site: Site, count: u64, delay: Nanos) {
        report::record(self.label, Profile::Block, site, Weight { count, delay });
    }
}
