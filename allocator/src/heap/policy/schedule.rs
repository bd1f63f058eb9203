//! When memory is released, and when the background thread starts and sleeps.

use std::time::Duration;

use spanlock_base::clock::Nanos;

use super::release::{Outcome, Plan, Scope};
use super::size::is_small;
use crate::heap::layout::{CHUNK, Ticks};
use crate::heap::os::{Niceness, Priority};

const TICKS_PER_DELAY: u32 = 4;
/// A chunk may have emptied just before a tick, so it has been free for the delay one tick later.
const RELEASE_AGE: Ticks = Ticks(TICKS_PER_DELAY as u64 + 1);
/// A thread that has not allocated or freed for this long loses its cached blocks.
const CACHE_PERIOD: Ticks = Ticks(2);
/// Slices of a chunk in use are released when they have been free from one sweep to the next.
const SWEEP_PERIOD: Ticks = Ticks(8);
/// The most caches that an allocation or a free stops to look at. More would return memory sooner.
const CACHES_PER_CALL: usize = 256;
const SHORTEST_TICK: Duration = Duration::from_millis(5);
/// So that a long delay that is shortened again takes effect.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
/// While the heap grows the thread looks this often, which spares allocating threads a system call.
const POLL: Duration = Duration::from_millis(2);
/// The heap counts as growing for this long after it last began on a chunk.
const GROWTH_LASTS: Nanos = Nanos(30_000_000);
/// After a refusal, no thread is asked for until this much later.
const RETRY_AFTER: Nanos = Nanos(10_000_000_000);
/// Rings that the child of a fork answers itself. Programs fork to be alone, for `unshare` or `exec`,
/// and only a child that goes on to move several MiB gets a thread.
const RINGS_AFTER_FORK: u8 = 32;
/// Without the background thread, a thread looks at the clock once in this many misses of its magazines.
pub const MISSES_PER_POLL: u8 = 64;
/// A thread that may not start the background thread asks the kernel again only this much later. The
/// background thread asks about itself as seldom.
pub const UNFIT_FOR: Nanos = Nanos(20_000_000);
/// The heap counts as draining for this long after a caller last found too many free slices.
const DRAINING_LASTS: Nanos = Nanos(1_000_000_000);
/// A pause between two callers counts as no more than this. A thread that stalls near the end of a burst
/// still has the rest to free, and no later call would release what that leaves.
const DRAINING_PAUSE: Nanos = Nanos(20_000_000);
/// How long after a fork the children are first looked for, and the pause between two steps of mending.
const MEND_PAUSE: Nanos = Nanos(250_000_000);
/// While there are children the pause doubles, up to this.
const LONGEST_MEND_PAUSE: Nanos = Nanos(64_000_000_000);

/// What came of a step of mending the huge pages that a fork has split.
#[derive(Clone, Copy)]
pub enum Mending {
    /// A child still shares them, or there is no room.
    Later,
    Begun,
    Done,
}

pub fn niceness(priority: Priority) -> Niceness {
    match priority {
        Priority::RealTime => Niceness::ORDINARY,
        Priority::Shared(niceness) => niceness,
    }
}

/// Whether the background thread may have a priority. Below `others` it would starve while it holds
/// locks that they need, and in a real-time class it would take processors from threads with deadlines.
pub fn suits_background(own: Priority, others: [Priority; 2]) -> bool {
    own != Priority::RealTime && others.into_iter().all(|it| niceness(own) <= niceness(it))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Worker {
    Background,
    /// A thread in the middle of an allocation or a free.
    Caller,
}

pub struct Schedule {
    pub now: Ticks,
    last_tick: Nanos,
    no_thread_before: Nanos,
    rings_before_thread: u8,
    freed_at_last_look: usize,
    /// What was left of [`DRAINING_LASTS`] when the last caller came, and when that was.
    draining_left: Nanos,
    draining_asked: Nanos,
    mend_at: Option<Nanos>,
    mend_pause: Nanos,
}

impl Schedule {
    pub const NEW: Self = Self {
        now: Ticks(0),
        last_tick: Nanos(0),
        no_thread_before: Nanos(0),
        rings_before_thread: 0,
        freed_at_last_look: 0,
        draining_left: Nanos(0),
        draining_asked: Nanos(0),
        mend_at: None,
        mend_pause: MEND_PAUSE,
    };

    /// Begins the next tick and gives its plan, or says how long to wait before asking again.
    #[inline]
    pub fn tick(
        &mut self,
        time: Nanos,
        delay: Duration,
        worker: Worker,
        held: usize,
    ) -> Result<Plan, Duration> {
        let period = (delay / TICKS_PER_DELAY).max(SHORTEST_TICK);
        let elapsed = Duration::from(time.since(self.last_tick));
        if elapsed < period {
            return Err((period - elapsed).min(LONGEST_SLEEP));
        }
        // The background thread misses ticks only while nothing is free, so they must not age what is
        // free now. Callers miss them whenever the program is quiet.
        let background = worker == Worker::Background;
        let most = if background { 1 } else { SWEEP_PERIOD.0 };
        let before = self.now.0;
        self.now.0 += most.min(elapsed.div_duration_f64(period) as u64);
        self.last_tick = time;
        let due = |period: Ticks| self.now.0 / period.0 > before / period.0;
        let idle_if = |due| if due { Scope::Idle } else { Scope::Nothing };
        Ok(Plan {
            caches: idle_if(due(CACHE_PERIOD) && (background || !is_small(held))),
            most_caches: if background {
                usize::MAX
            } else {
                CACHES_PER_CALL
            },
            spans: due(CACHE_PERIOD),
            age: RELEASE_AGE,
            slices: idle_if(due(SWEEP_PERIOD)),
            collapse: due(SWEEP_PERIOD) && background,
            ..Plan::spare(usize::MAX)
        })
    }

    /// Whether a caller that finds no background thread should start one, for a heap that is not small.
    pub fn wants_thread(&mut self, time: Nanos, rung: bool) -> bool {
        let allowed = self.rings_before_thread == 0 && time >= self.no_thread_before;
        self.rings_before_thread = self.rings_before_thread.saturating_sub(rung.into());
        allowed
    }

    /// Whether a caller should look for excess slices, now that runs of `freed` bytes have been freed in
    /// all. A look walks the heap, so a share of the heap is freed between two.
    pub fn looks_for_excess(&mut self, freed: usize, held: usize) -> bool {
        let due = freed.wrapping_sub(self.freed_at_last_look) >= (held / 64).max(CHUNK);
        if due {
            self.freed_at_last_look = freed;
        }
        due
    }

    pub fn is_draining(&mut self, time: Nanos, found_excess: bool) -> bool {
        let pause = time.since(self.draining_asked).min(DRAINING_PAUSE);
        self.draining_asked = self.draining_asked.max(time);
        self.draining_left = match found_excess {
            true => DRAINING_LASTS,
            false => self.draining_left.since(pause),
        };
        self.draining_left > Nanos(0)
    }

    pub fn note_thread_refused(&mut self, time: Nanos) {
        self.no_thread_before = Nanos(time.0 + RETRY_AFTER.0);
    }

    pub fn note_fork(&mut self, held: usize) {
        self.rings_before_thread = if is_small(held) { 0 } else { RINGS_AFTER_FORK };
        self.mend_at = None;
    }

    pub fn note_child(&mut self, time: Nanos) {
        (self.mend_at, self.mend_pause) = (Some(Nanos(time.0 + MEND_PAUSE.0)), MEND_PAUSE);
    }

    pub fn until_mending(&self, time: Nanos) -> Option<Duration> {
        self.mend_at.map(|at| at.since(time).into())
    }

    /// Whether to take a step, of which [`note_mending`](Self::note_mending) must be told.
    pub fn begins_mending(&mut self, time: Nanos) -> bool {
        self.mend_at.take_if(|at| *at <= time).is_some()
    }

    pub fn note_mending(&mut self, time: Nanos, step: Mending) {
        self.mend_pause = match step {
            Mending::Later => Nanos(2 * self.mend_pause.0).min(LONGEST_MEND_PAUSE),
            Mending::Begun => MEND_PAUSE,
            Mending::Done => return,
        };
        self.mend_at
            .get_or_insert(Nanos(time.0 + self.mend_pause.0));
    }
}

/// What the background thread does until its next look.
#[derive(Debug, PartialEq, Eq)]
pub enum Sleep {
    WhileGrowing(Duration),
    UntilTick(Duration),
    UntilRung,
}

/// What the background thread may still have to do.
#[derive(Default)]
pub struct Backlog {
    caches: bool,
    slices: bool,
    spare: bool,
    growing_until: Nanos,
    fit_until: Nanos,
}

impl Backlog {
    pub fn note_freed(&mut self) {
        (self.caches, self.slices, self.spare) = (true, true, true);
    }

    /// Whether it is time to see if the thread's priority and processors still suit the process.
    pub fn checks_fitness(&mut self, time: Nanos) -> bool {
        let due = time >= self.fit_until;
        if due {
            self.fit_until = Nanos(time.0 + UNFIT_FOR.0);
        }
        due
    }

    pub fn note_growth(&mut self, time: Nanos) {
        self.growing_until = Nanos(time.0 + GROWTH_LASTS.0);
    }

    pub fn note_tick(&mut self, plan: &Plan, outcome: Outcome, spare: usize) {
        if plan.caches != Scope::Nothing {
            // What the caches held may leave free slices that the last sweep did not see.
            self.slices |= self.caches;
            self.caches = outcome.caches_left;
        }
        if plan.slices != Scope::Nothing {
            self.slices = outcome.slices_left;
        }
        self.spare = spare > 0;
    }

    pub fn sleep(&self, time: Nanos, until_tick: Duration) -> Sleep {
        if time < self.growing_until {
            Sleep::WhileGrowing(until_tick.min(POLL))
        } else if self.caches || self.slices || self.spare {
            Sleep::UntilTick(until_tick)
        } else {
            Sleep::UntilRung
        }
    }
}
