//! The threads that one collection knows: their timers, and the CPU time that the samples miss.

use std::collections::HashMap;

use spanlock_base::clock::{self, Nanos};

use crate::hash::mix;
use crate::os::threads::ThreadId;
use crate::os::timer::Timer;
use crate::record::cpu::Collection;

/// A thread's CPU time between samples.
pub(super) const PERIOD: Nanos = Nanos(10_000_000);
/// The samples of a thread that takes every signal lag by under a period and a tick of the kernel.
const LAG: Nanos = Nanos(2 * PERIOD.0);
/// Past this many, a thread gets a timer only once it is seen to run. Idle pools then cost next to
/// nothing, and leave the user's quota of pending signals alone.
const EAGER_THREADS: usize = 256;

pub(super) struct Roster<'a> {
    collection: &'a Collection,
    started: Nanos,
    threads: HashMap<ThreadId, Thread>,
    /// The time that no sample stands for, by the names of the threads that have left.
    unsampled: HashMap<String, Nanos>,
    /// Whether the system has refused a timer.
    pub(super) refused: bool,
}

struct Thread {
    /// Its CPU clock when the collection began, and at the last look.
    first: Nanos,
    last: Nanos,
    /// Those of earlier threads with the same id.
    earlier_samples: u64,
    name: Option<String>,
    timer: Option<Timer>,
}

impl Thread {
    /// The time that it has used and its samples do not cover, unless they are merely due.
    fn unsampled(&self, samples: u64) -> Option<Nanos> {
        let sampled = Nanos((samples - self.earlier_samples) * PERIOD.0);
        let missing = self.last.since(self.first).since(sampled);
        (self.timer.is_none() || missing > LAG).then_some(missing)
    }
}

impl<'a> Roster<'a> {
    pub(super) fn new(collection: &'a Collection) -> Self {
        Self {
            collection,
            started: clock::now(),
            threads: HashMap::new(),
            unsampled: HashMap::new(),
            refused: false,
        }
    }

    /// Reads every thread's clock, forgets those that have ended, and adds those that are new.
    pub(super) fn scan(&mut self) {
        let at_start = self.threads.is_empty();
        self.read_clocks();
        for id in ThreadId::candidates() {
            self.add(id, at_start);
        }
    }

    /// Adds a thread that has started during the collection.
    pub(super) fn add_newcomer(&mut self, id: ThreadId) {
        self.add(id, false);
        // A scan may have met it while libc still had its signals blocked.
        if (self.threads.get(&id)).is_some_and(|thread| thread.timer.is_none()) {
            self.inspect(id);
        }
    }

    /// Stops the timers, and returns the unsampled time of each thread name.
    pub(super) fn finish(&mut self) -> HashMap<String, Nanos> {
        self.read_clocks();
        for id in Vec::from_iter(self.threads.keys().copied()) {
            self.remove(id);
        }
        std::mem::take(&mut self.unsampled)
    }

    fn read_clocks(&mut self) {
        let (mut ended, mut behind) = (Vec::new(), Vec::new());
        for (&id, thread) in &mut self.threads {
            match id.cpu_time() {
                Some(time) if time == thread.last => {}
                Some(time) if time > thread.last => {
                    thread.last = time;
                    let unsampled = thread.unsampled(self.collection.samples_of(id));
                    behind.extend(unsampled.map(|_| id));
                }
                // A clock that has gone back is that of a new thread with the same id.
                _ => ended.push(id),
            }
        }
        ended.into_iter().for_each(|id| self.remove(id));
        behind.into_iter().for_each(|id| self.inspect(id));
    }

    fn add(&mut self, id: ThreadId, at_start: bool) {
        let is_new = !self.threads.contains_key(&id);
        let Some(last) = is_new.then(|| id.cpu_time()).flatten() else {
            return;
        };
        // All of a new thread's time counts. But a listing can miss an old one while others exit.
        let is_old = at_start || last > clock::now().since(self.started);
        let thread = Thread {
            first: if is_old { last } else { Nanos(0) },
            last,
            earlier_samples: self.collection.samples_of(id),
            name: None,
            timer: None,
        };
        self.threads.insert(id, thread);
        if self.threads.len() <= EAGER_THREADS {
            self.inspect(id);
        }
    }

    /// Learns the thread's name, and gives it a timer unless it blocks the signal. One that does may
    /// be waiting for signals, and must not get ours.
    fn inspect(&mut self, id: ThreadId) {
        let Some(thread) = self.threads.get_mut(&id) else {
            return;
        };
        let status = id.status();
        if thread.timer.is_none() && !status.as_ref().is_some_and(|it| it.blocks_signal) {
            // At a random phase, a thread that runs for less than a period has its fair chance.
            let first = Nanos(1 + mix(mix(clock::now().0)) % PERIOD.0);
            thread.timer = Timer::start(id, self.collection.tag, first, PERIOD).ok();
            self.refused |= thread.timer.is_none() && id.cpu_time().is_some();
        }
        thread.name = status.map(|status| status.name).or(thread.name.take());
    }

    fn remove(&mut self, id: ThreadId) {
        if let Some(thread) = self.threads.remove(&id)
            && let Some(time) = thread.unsampled(self.collection.samples_of(id))
            && let Some(name) = thread.name
        {
            self.unsampled.entry(name).or_default().0 += time.0;
        }
    }
}
