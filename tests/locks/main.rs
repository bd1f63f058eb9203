//! The locks with the real clock, profiler and allocator. Exact accounts are tested in sync/, on a
//! clock that the test controls; these check only what a busy machine cannot change.
//!
//! Run them with `--release` too: only then can the compiler take a holder's frame away.

#![cfg(target_os = "linux")]

#[cfg(feature = "profile")]
#[path = "../support/child.rs"]
mod child;
#[cfg(feature = "profile")]
#[path = "../support/decode.rs"]
mod decode;
mod fork;
#[path = "../support/isolation.rs"]
mod isolation;
#[cfg(not(target_feature = "crt-static"))]
#[path = "../support/loader.rs"]
mod loader;
#[cfg(feature = "profile")]
mod process;
#[cfg(feature = "profile")]
mod stacks;
mod threads;
mod traits;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
#[cfg(feature = "profile")]
use {decode::Sample, spanlock::profile::Kind};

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
#[cfg(feature = "profile")]
#[track_caller]
fn until_waiting(name: &str, count: usize) {
    eventually(|| {
        let locks = spanlock_sync::live::waited_locks();
        locks
            .iter()
            .any(|lock| lock.name == Some(name) && lock.waiters.len() == count)
    });
}

/// There is no live view, so this waits until `count` threads called `name` are asleep.
#[cfg(not(feature = "profile"))]
#[track_caller]
fn until_waiting(name: &str, count: usize) {
    eventually(|| {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let states = tasks.flat_map(|task| std::fs::read_to_string(task.path().join("stat")));
        states
            .filter(|state| state.contains(&format!("({name}) S ")))
            .count()
            == count
    });
}

#[cfg(feature = "profile")]
fn total(kind: Kind, lock: &str) -> Duration {
    decode::take(kind).of_lock(lock).map(Sample::delay).sum()
}

fn resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"))
        .unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}
