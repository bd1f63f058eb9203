//! The locks with the real clock, profiler and allocator. Exact accounts are tested in sync/, on a
//! clock that the test controls; these check only what a busy machine cannot change.
//!
//! Run them with `--release` too: only then can the compiler take a holder's frame away.

#![cfg(all(target_os = "linux", feature = "profile"))]

mod process;
mod stacks;

use pprof::protos::Message;
use spanlock::profile::{self, Kind};
use std::io::Read;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

#[global_allocator]
static ALLOCATOR: spanlock::Allocator = spanlock::Allocator::new();

/// The settings and the memory in use belong to the whole process, so tests take turns.
fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    spanlock::settings::set_lock_profile(true);
    spanlock::settings::set_lock_threshold(Duration::from_micros(50));
    turn
}

#[track_caller]
fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(300),
            "it never happened"
        );
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Waits until the live view shows `count` waiters on the lock called `name`.
#[track_caller]
fn until_waiting(name: &str, count: usize) {
    eventually(|| {
        let locks = spanlock_sync::live::waited_locks();
        locks
            .iter()
            .any(|lock| lock.name == Some(name) && lock.waiters.len() == count)
    });
}

#[derive(Debug)]
struct Sample {
    /// Leaf first.
    functions: Vec<String>,
    lock: Option<String>,
    delay: Duration,
}

/// A profile as an independent decoder reads it.
fn samples(kind: Kind) -> Vec<Sample> {
    let (mut packed, mut bytes) = (Vec::new(), Vec::new());
    profile::snapshot(kind).write_pprof(&mut packed).unwrap();
    flate2::read::GzDecoder::new(&packed[..])
        .read_to_end(&mut bytes)
        .unwrap();
    let profile = pprof::protos::Profile::parse_from_bytes(&bytes).unwrap();
    let text = |index: i64| profile.string_table[index as usize].clone();
    let lines = |id: &u64| {
        &profile
            .location
            .iter()
            .find(|at| at.id == *id)
            .unwrap()
            .line
    };
    let name = |id| {
        text(
            profile
                .function
                .iter()
                .find(|function| function.id == id)
                .unwrap()
                .name,
        )
    };
    let samples = profile.sample.iter().map(|sample| Sample {
        functions: sample
            .location_id
            .iter()
            .flat_map(lines)
            .map(|line| name(line.function_id))
            .collect(),
        lock: sample
            .label
            .iter()
            .find(|label| text(label.key) == "lock")
            .map(|label| text(label.str)),
        delay: Duration::from_nanos(sample.value[1] as u64),
    });
    samples.collect()
}

fn samples_of(kind: Kind, lock: &str) -> Vec<Sample> {
    samples(kind)
        .into_iter()
        .filter(|sample| sample.lock.as_deref() == Some(lock))
        .collect()
}

fn total(kind: Kind, lock: &str) -> Duration {
    samples_of(kind, lock)
        .iter()
        .map(|sample| sample.delay)
        .sum()
}
