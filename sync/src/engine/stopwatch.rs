//! Times one wait, and samples it while it is still going on.
//!
//! A wait draws a *point* between zero and the threshold. It is still going on at that point with
//! probability `length / threshold`, and if so it stands for a whole threshold of waiting. Deciding
//! then, and not at the end, means that the waiter can take its stack before it has the lock, and
//! can see who is holding it.
//!
//! A *look* is one attempt on the lock. It usually misses the cache, which for the shortest waits
//! is most of their length, so each thread keeps an estimate of what one takes.

use super::account::Charge;
use super::report::{self, Column, Kind, Label, Site};
use crate::recorder::{self, OpenWait};
use spanlock_profiler::clock::Nanos;
use spanlock_profiler::contention::{StackId, Weight};
use std::cell::Cell;

/// Under a threshold this low, sampling saves nothing, and waiters go straight to the queue.
const LOWEST_USEFUL_THRESHOLD: Nanos = Nanos(2_000);

/// A look that took longer than this was interrupted.
const LONGEST_LOOK: Nanos = Nanos(1_000);

/// One wait in this many measures a look. That puts a reading of the clock inside its hold.
const WAITS_PER_MEASUREMENT: u8 = 8;

/// A thread whose waits come round in less time than this many looks spends more on moving the
/// lock between CPUs than it gains by running beside the holder. Readers gain more, so for
/// their locks it is half.
const THRASHING_LOOKS: u64 = 5;

/// For how many waits a thread then stands back, before it tries running beside the holder again.
const THRASHING_WAITS: u8 = 32;

/// A thread that has run this long without a wait is not thrashing any more.
const CALM: Nanos = Nanos(100_000);

/// What a thread's waits tell its next one.
#[derive(Clone, Copy)]
struct History {
    /// Of the latest wait.
    length: Nanos,
    ended: Nanos,
    /// Its end, from the last chance to take a stack until the lock was had. The next wait is
    /// sampled as if it were longer by this, so that the `block` total comes out right.
    tail: Nanos,
    /// What a look takes.
    look: Nanos,
    /// Counts waits, to pick those that measure `look`.
    waits: u8,
    /// How many more waits are taken to be thrashing.
    thrashing: u8,
}

local! {
    static HISTORY: Cell<History> = Cell::new(History {
        length: Nanos(0),
        ended: Nanos(0),
        tail: Nanos(0),
        look: Nanos(0),
        waits: 0,
        thrashing: 0,
    });
}

/// What a look at a contended lock takes this thread.
pub(super) fn typical_look() -> Nanos {
    HISTORY.with(|history| history.get().look)
}

pub(super) struct Stopwatch {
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

impl Stopwatch {
    /// For a thread that has just had a look and found the lock taken.
    #[inline]
    pub(super) fn start(label: Label) -> Stopwatch {
        let now = recorder::now();
        let recorded = label.is_recorded() && recorder::is_recording();
        let threshold = if recorded {
            recorder::threshold()
        } else {
            Nanos(u64::MAX)
        };
        let mut history = HISTORY.with(Cell::get);
        let calm = now.since(history.ended);
        let limit =
            THRASHING_LOOKS * history.look.0 / if label.kind == Kind::RwLock { 2 } else { 1 };
        history.thrashing = if calm.0 + history.length.0 < limit {
            THRASHING_WAITS
        } else if calm < CALM {
            history.thrashing.saturating_sub(1)
        } else {
            0
        };
        Stopwatch {
            label,
            recorded,
            threshold,
            point: if recorded {
                Nanos(report::random_below(threshold.0))
            } else {
                threshold
            },
            history,
            started: now.since(history.look),
            now,
            charged: Nanos(0),
            last_chance: now,
            overhead: Nanos(0),
            site: None,
            open: None,
        }
    }

    pub(super) fn is_recorded(&self) -> bool {
        self.recorded
    }

    pub(super) fn keeps_everything(&self) -> bool {
        self.threshold < LOWEST_USEFUL_THRESHOLD
    }

    /// Whether this thread and another have been snatching a lock back and forth.
    pub(super) fn is_thrashing(&self) -> bool {
        self.history.thrashing != 0
    }

    /// Whether the point fell within the look that began the wait, and so on a holder.
    pub(super) fn point_was_in_first_look(&self) -> bool {
        self.point < self.history.look
    }

    pub(super) fn started(&self) -> Nanos {
        self.started
    }

    pub(super) fn elapsed(&self) -> Nanos {
        self.now.since(self.started)
    }

    pub(super) fn set_clock(&mut self, now: Nanos) {
        self.now = now;
    }

    pub(super) fn read_clock(&mut self) -> Nanos {
        self.now = recorder::now();
        self.now
    }

    /// Moves the clock on past the look that got the lock.
    pub(super) fn pass_look(&mut self) {
        let History { look, waits, .. } = self.history;
        self.history.waits = waits.wrapping_add(1);
        let looked = self.now;
        if waits.is_multiple_of(WAITS_PER_MEASUREMENT) {
            let measured = self.read_clock().since(looked).min(LONGEST_LOOK);
            self.history.look = Nanos((look.0 * 3 + measured.0) / 4);
        } else {
            self.now = Nanos(looked.0 + look.0);
        }
    }

    /// Spins for `pause`, or less if that makes the next look land on the point.
    pub(super) fn pause(&mut self, pause: Nanos) {
        let ahead = self
            .point
            .0
            .checked_sub(self.elapsed().0 + self.history.look.0);
        let pause = ahead.map_or(pause.0, |ahead| pause.0.min(ahead.saturating_add(1)));
        self.now = recorder::spin_until(Nanos(self.now.0 + pause));
    }

    /// What to charge for the wait outside the queue, up to the end of a look that begins now.
    pub(super) fn charge_through_look(&mut self) -> Option<Charge> {
        self.charge_up_to(Nanos(self.elapsed().0 + self.history.look.0))
    }

    /// What to charge for the wait outside the queue, up to now.
    pub(super) fn charge(&mut self) -> Option<Charge> {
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
    pub(super) fn take_stack_if_due(&mut self) {
        self.last_chance = self.now;
        self.overhead = Nanos(0);
        if self.site.is_none() && self.elapsed().0 + self.history.tail.0 >= self.point.0 {
            self.site = Some(self.label.waiting_site());
            self.overhead = self.read_clock().since(self.last_chance);
        }
    }

    /// Has the wait recorded whatever its length, and shown to snapshots while it lasts.
    pub(super) fn prepare_to_sleep(&mut self) {
        if self.recorded && !self.label.is_inner() && self.open.is_none() {
            self.site.get_or_insert_with(|| self.label.waiting_site());
            let stack = self.stack().unwrap_or(StackId::LOST);
            self.open = Some(OpenWait::begin(stack, self.label.name, self.started));
        }
    }

    pub(super) fn stack(&self) -> Option<StackId> {
        match self.site? {
            Site::Known(stack) => Some(stack),
            Site::Caller => None,
        }
    }

    /// Ends the wait at the latest reading of the clock.
    #[inline]
    pub(super) fn stop(self) {
        let length = self.elapsed();
        let own = length.since(self.overhead);
        let mut tail = Nanos(0);
        if let Some(open) = self.open {
            open.end(self.now);
        } else if length >= self.threshold {
            // With no site yet, the thread lost its CPU just as it got the lock. A stall is worth
            // a late stack.
            let site = self.site.unwrap_or(Site::Caller);
            report::file(
                self.label,
                Column::Block,
                site,
                Weight {
                    count: 1,
                    delay: length,
                },
            );
        } else if self.recorded {
            tail = self.now.since(self.last_chance);
            if let Some(site) = self.site {
                let count = report::divide_fairly(self.threshold.0.into(), own.0.max(1));
                let weight = Weight {
                    count,
                    delay: self.threshold,
                };
                report::file(self.label, Column::Block, site, weight);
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
}
