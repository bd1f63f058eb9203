//! Times one wait, and samples it while it is still going on.
//!
//! A wait draws a *point* between zero and the threshold. It is still going on at that point with
//! probability `length / threshold`, and if so it stands for a whole threshold of waiting. Deciding
//! then, and not at the end, means that the waiter can take its stack before it has the lock, and
//! can see who is holding it.

use super::account::Charge;
use super::report::{self, Column, Label, Site};
use crate::recorder::{self, OpenWait};
use spanlock_profiler::clock::Nanos;
use spanlock_profiler::contention::{StackId, Weight};
use std::cell::Cell;

/// Under a threshold this low, sampling saves nothing, and waiters go straight to the queue.
const LOWEST_USEFUL_THRESHOLD: Nanos = Nanos(2_000);

/// What one wait of a thread tells the next.
#[derive(Clone, Copy)]
struct Previous {
    length: Nanos,
    /// Its end, from the last chance to take a stack until the lock was had. The next wait is
    /// sampled as if it were longer by this, so that the `block` total comes out right.
    tail: Nanos,
}

local! {
    static PREVIOUS: Cell<Previous> = Cell::new(Previous { length: Nanos(0), tail: Nanos(0) });
}

pub(super) struct Stopwatch {
    label: Label,
    /// Fixed at the start, like `threshold`, so that a wait is in both profiles or in neither.
    recorded: bool,
    threshold: Nanos,
    point: Nanos,
    previous: Previous,
    started: Nanos,
    /// The latest reading of the clock.
    now: Nanos,
    /// How much of the wait `charge_alone` has dealt with.
    charged: Nanos,
    /// The last chance to take a stack.
    last_chance: Nanos,
    /// What taking the stack added to the wait, if the wait would have ended meanwhile.
    overhead: Nanos,
    site: Option<Site>,
    open: Option<OpenWait>,
}

impl Stopwatch {
    pub(super) fn start(label: Label) -> Stopwatch {
        let now = recorder::now();
        let recorded = label.is_recorded() && recorder::is_recording();
        let threshold = if recorded {
            recorder::threshold()
        } else {
            Nanos(u64::MAX)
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
            previous: PREVIOUS.with(Cell::get),
            started: now,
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

    pub(super) fn started(&self) -> Nanos {
        self.started
    }

    pub(super) fn now(&self) -> Nanos {
        self.now
    }

    fn elapsed(&self) -> Nanos {
        self.now.since(self.started)
    }

    pub(super) fn set_clock(&mut self, now: Nanos) {
        self.now = now;
    }

    pub(super) fn read_clock(&mut self) -> Nanos {
        self.now = recorder::now();
        self.now
    }

    pub(super) fn pause(&mut self, pause: Nanos) {
        self.now = recorder::spin_until(Nanos(self.now.0 + pause.0));
    }

    /// As `pause`, but stops short at the point, so that the holder is looked up on time.
    pub(super) fn pause_alone(&mut self, pause: Nanos) {
        let ahead = self.point.0.checked_sub(self.elapsed().0);
        self.pause(ahead.map_or(pause, |ahead| pause.min(Nanos(ahead.saturating_add(1)))));
    }

    /// What to charge for the time spent outside the queue since the last call.
    pub(super) fn charge_alone(&mut self) -> Option<Charge> {
        let (from, to) = (self.charged, self.elapsed());
        self.charged = to;
        // Past the threshold, which takes losing the CPU, time counts for what it is.
        let mut delay = to.since(from.max(self.threshold)).0;
        let mut count = 1;
        if (from..to).contains(&self.point) {
            delay += self.threshold.0;
            count = (self.threshold.0 / self.previous.length.max(to).0).max(1);
        }
        (delay != 0).then_some(Charge {
            delay: Nanos(delay),
            span: Nanos(delay),
            count,
        })
    }

    /// Takes the stack if the wait has reached its point.
    pub(super) fn take_stack_if_due(&mut self) {
        self.last_chance = self.now;
        self.overhead = Nanos(0);
        if self.site.is_none() && self.elapsed().0 + self.previous.tail.0 >= self.point.0 {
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
        self.read_clock();
    }

    pub(super) fn stack(&self) -> Option<StackId> {
        match self.site? {
            Site::Known(stack) => Some(stack),
            Site::Caller => None,
        }
    }

    /// Ends the wait at the latest reading of the clock.
    pub(super) fn stop(self) {
        if !self.recorded {
            return;
        }
        let length = self.elapsed();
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
        } else {
            tail = self.now.since(self.last_chance);
            if let Some(site) = self.site {
                let own = length.since(self.overhead).0.max(1);
                let count = report::divide_fairly(self.threshold.0.into(), own);
                let weight = Weight {
                    count,
                    delay: self.threshold,
                };
                report::file(self.label, Column::Block, site, weight);
            }
        }
        let length = length.since(self.overhead);
        PREVIOUS.with(|previous| previous.set(Previous { length, tail }));
    }
}
