//! What has to be done from time to time so that idle memory goes back, and when.
//!
//! Time is counted in ticks of a quarter of the release delay. Any thread may do a tick's chores.

use std::time::Duration;

use spanlock_profiler::clock::{self, Nanos};
use spanlock_profiler::settings;

use super::bin::BinId;
use super::locks::{self, ForkLock, InnerLock};
use super::pool::POOLS;
use super::purge::{self, Method};
use super::units::{MIB, Ticks};
use super::{mapping, registry, thread};

const TICKS_PER_DELAY: u32 = 4;
/// A chunk may have emptied just before a tick, so it has been free for the delay one tick later.
const RELEASE_AGE: Ticks = Ticks(TICKS_PER_DELAY as u64 + 1);
/// A thread that has not allocated or freed for this long loses its cached blocks.
const CACHE_PERIOD: Ticks = Ticks(2);
/// Slices of a chunk in use are released when they have been free from one sweep to the next.
const SWEEP_PERIOD: Ticks = Ticks(8);
const SHORTEST_TICK: Duration = Duration::from_millis(5);
/// So that a long delay that is shortened again takes effect.
const LONGEST_NAP: Duration = Duration::from_secs(10);
/// A heap below this is not worth a thread, nor interrupting other threads for their caches.
pub const LARGE_HEAP: usize = 16 * MIB;

struct Schedule {
    now: Ticks,
    last_tick: Nanos,
    last_caches: Ticks,
    last_sweep: Ticks,
}

static SCHEDULE: InnerLock<Schedule> = InnerLock::new(Schedule {
    now: Ticks(0),
    last_tick: Nanos(0),
    last_caches: Ticks(0),
    last_sweep: Ticks(0),
});

/// The chores that a thread has taken on.
pub struct Tick {
    now: Ticks,
    caches: bool,
    sweep: bool,
}

/// Which chores left work for a later tick.
#[derive(Clone, Copy, Default)]
pub struct Backlog {
    caches: bool,
    slices: bool,
    spare: bool,
}

impl Backlog {
    pub const UNKNOWN: Self = Self {
        caches: true,
        slices: true,
        spare: true,
    };

    pub fn any(self) -> bool {
        self.caches || self.slices || self.spare
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Worker {
    Background,
    /// A thread in the middle of an allocation or a free.
    Caller,
}

fn held_bytes() -> usize {
    POOLS.iter().map(|pool| pool.held_bytes()).sum::<usize>() + mapping::cached_bytes()
}

pub fn heap_is_large() -> bool {
    held_bytes() >= LARGE_HEAP
}

/// Takes on the next tick, or says how long to wait before asking again.
pub fn next_tick(worker: Worker) -> Result<Tick, Duration> {
    let period = (settings::release_delay() / TICKS_PER_DELAY).max(SHORTEST_TICK);
    let time = clock::now();
    let mut schedule = SCHEDULE.lock(&locks::SCHEDULE);
    let elapsed = Duration::from_nanos(time.0.saturating_sub(schedule.last_tick.0));
    if elapsed < period {
        return Err((period - elapsed).min(LONGEST_NAP));
    }
    // The background thread misses ticks only while nothing is free, so they must not age what is free
    // now. Callers miss them whenever the program is quiet.
    let missed = elapsed
        .as_nanos()
        .checked_div(period.as_nanos())
        .unwrap_or(1);
    let ticks = if worker == Worker::Caller {
        missed.min(SWEEP_PERIOD.0.into()) as u64
    } else {
        1
    };
    let now = Ticks(schedule.now.0 + ticks);
    (schedule.now, schedule.last_tick) = (now, time);
    let due =
        |last: &mut Ticks, period| (now.since(*last) >= period).then(|| *last = now).is_some();
    Ok(Tick {
        now,
        caches: due(&mut schedule.last_caches, CACHE_PERIOD),
        sweep: due(&mut schedule.last_sweep, SWEEP_PERIOD),
    })
}

impl Tick {
    pub fn run(self, worker: Worker, backlog: &mut Backlog) {
        let trim_caches = self.caches && (worker == Worker::Background || heap_is_large());
        if trim_caches {
            let emptied = registry::empty_idle_caches(thread::local().cache());
            // What the caches held may leave free slices that the last sweep did not see.
            backlog.slices |= backlog.caches;
            backlog.caches = registry::close_caches() && emptied;
        }
        if self.caches {
            trim_bins();
        }
        POOLS
            .iter()
            .for_each(|pool| pool.with(|heap| heap.now = self.now));
        mapping::set_time(self.now);
        purge::release_spare(RELEASE_AGE, usize::MAX, Method::Discard);
        if self.sweep {
            backlog.slices = purge::sweep() | (worker == Worker::Background && purge::mend());
        }
        backlog.spare = purge::spare_bytes() > 0;
    }
}

/// Does the background thread's work where there is none.
pub fn do_inline() {
    // Nobody may call again, so only a little free memory is left to wait for the delay.
    let spare = purge::spare_bytes();
    let kept = LARGE_HEAP + held_bytes().saturating_sub(spare) / 4;
    if spare > kept {
        purge::release_spare(Ticks(0), spare - kept, Method::Discard);
    }
    if let Ok(tick) = next_tick(Worker::Caller) {
        tick.run(Worker::Caller, &mut Backlog::default());
    }
}

fn trim_bins() {
    BinId::all(registry::shards_in_use()).for_each(BinId::trim);
}

/// Moves all the free memory that can be moved to the pools, and releases their empty chunks.
/// Returns whether there were any.
pub fn release_chunks(method: Method) -> bool {
    registry::close_caches();
    registry::empty_idle_caches(thread::local().cache());
    trim_bins();
    purge::release_spare(Ticks(0), usize::MAX, method)
}

/// Releases all that can be released. Returns whether there was anything.
pub fn release() -> bool {
    release_chunks(Method::Discard) | purge::release_free_slices()
}

pub fn fork_lock() -> &'static dyn ForkLock {
    &SCHEDULE
}
