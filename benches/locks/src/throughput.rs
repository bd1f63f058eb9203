//! How many critical sections a number of threads get through on one lock in a fixed time.

use crate::contenders::{Alone, Mutex, RwLock};
use bench_worker::{Latencies, Report, Value};
use std::hint::black_box;
use std::str::FromStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

/// The steps of [`work`] that a thread does with the lock, and then without it.
#[derive(Clone, Copy)]
pub struct Shape {
    inside: u32,
    outside: u32,
}

impl FromStr for Shape {
    type Err = ();

    /// A name from suite.toml or, to try others by hand, `INSIDE-OUTSIDE`.
    fn from_str(name: &str) -> Result<Shape, ()> {
        let (inside, outside) = match name {
            "hot" => (0, 0),
            "short" => (50, 50),
            "long" => (10_000, 10_000),
            _ => {
                let (inside, outside) = name.split_once('-').ok_or(())?;
                (
                    inside.parse().map_err(drop)?,
                    outside.parse().map_err(drop)?,
                )
            }
        };
        Ok(Shape { inside, outside })
    }
}

/// One run of all threads on one lock.
#[derive(Clone, Copy)]
pub struct Race {
    pub shape: Shape,
    pub length: Duration,
    pub threads: usize,
    /// Whether to time sections too, from the call that locks to the end of the unlock.
    pub timed: bool,
}

/// Short sections are timed at random, about one in this many steps, so that the clock adds little to them.
const STEPS_PER_TIMING: u32 = 4_000;
/// What a section costs beside its work, in steps.
const LOCKING_STEPS: u32 = 20;

/// A chain of dependent arithmetic, at about a nanosecond a step.
#[inline(always)]
pub fn work(steps: u32, seed: u64) {
    if steps != 0 {
        chain(steps, seed);
    }
}

/// One copy for all contenders, so that none gets a luckier alignment.
#[inline(never)]
fn chain(steps: u32, seed: u64) {
    let step = |value: u64, _| value.wrapping_mul(0x2545_f491_4f6c_dd1d).rotate_left(17);
    black_box((0..steps).fold(black_box(seed), step));
}

pub fn mutex<M: Mutex>(race: Race) -> Report {
    let lock = Alone::<M>::default();
    let (report, writes) = run(race, |_| {
        let mut counter = lock.0.lock();
        *counter += 1;
        work(race.shape.inside, *counter);
        true
    });
    assert_eq!(*lock.0.lock(), writes, "the mutex let two threads in");
    report
}

/// One operation in ten is a write.
pub fn rwlock<R: RwLock>(race: Race) -> Report {
    let lock = Alone::<R>::default();
    let (report, writes) = run(race, |random| {
        let writing = random.u32(..) < u32::MAX / 10;
        if writing {
            let mut counter = lock.0.write();
            *counter += 1;
            work(race.shape.inside, *counter);
        } else {
            let counter = lock.0.read();
            work(race.shape.inside, black_box(*counter));
        }
        writing
    });
    assert_eq!(*lock.0.read(), writes, "the lock let two writers in");
    report
}

/// Repeats `section`, which says whether it wrote, on every thread. Also returns the writes.
fn run(race: Race, section: impl Fn(&mut fastrand::Rng) -> bool + Sync) -> (Report, u64) {
    let Race {
        shape,
        length,
        threads,
        timed,
    } = race;
    let period = STEPS_PER_TIMING / (shape.inside + shape.outside + LOCKING_STEPS);
    let (ready, stop) = (Barrier::new(threads + 1), Alone(AtomicBool::new(false)));
    let start = OnceLock::new();
    let contend = |seed: usize| {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let (mut sections, mut writes) = (0u64, 0u64);
        let (mut times, mut next_timed) = (Vec::new(), if timed { 0 } else { u64::MAX });
        ready.wait();
        start.get_or_init(Instant::now);
        loop {
            let began = (sections == next_timed).then(Instant::now);
            writes += u64::from(section(&mut random));
            if let Some(began) = began {
                times.push(began.elapsed());
                next_timed += u64::from(random.u32(1..=(2 * period).max(1)));
            }
            sections += 1;
            work(shape.outside, sections);
            if stop.0.load(Relaxed) {
                return (sections, writes, Instant::now(), times);
            }
        }
    };
    let results: Vec<_> = thread::scope(|scope| {
        let spawn = |seed| scope.spawn(move || contend(seed));
        let threads: Vec<_> = (0..threads).map(spawn).collect();
        ready.wait();
        thread::sleep(length);
        stop.0.store(true, Relaxed);
        threads
            .into_iter()
            .map(|thread| thread.join().expect("a thread panicked"))
            .collect()
    });
    let sections: u64 = results.iter().map(|result| result.0).sum();
    let end = results
        .iter()
        .map(|result| result.2)
        .max()
        .expect("no threads");
    let rate = sections as f64 / (end - *start.wait()).as_secs_f64();
    let report = Report::new(0).with("throughput", Value::PerSecond(rate));
    let writes = results.iter().map(|result| result.1).sum();
    let times = Vec::from_iter(results.into_iter().flat_map(|result| result.3));
    (Latencies::from(times).add_to(report), writes)
}
