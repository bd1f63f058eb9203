//! Other libraries' locks, seen through `all-locks`: each version that the docs name. These check only what
//! a busy machine cannot change, and the harness measures the rest.
//!
//! Run them with `--release` too, where the locks' frames are inlined and their layouts may differ.

#![cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]

mod blame;
#[path = "../support/child.rs"]
mod child;
#[path = "../support/decode.rs"]
mod decode;
mod events;
#[path = "../support/isolation.rs"]
mod isolation;
mod live;
mod locks;
mod lookalikes;

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use decode::{Decoded, Sample};
use spanlock::profile::{self, Kind};

/// Longer than any wait that is only sampled, or that a reader leaves in doubt.
const HOLD: Duration = Duration::from_millis(30);

/// The profiles belong to the whole process, so tests take turns, on a lock whose waits they can tell.
fn turn() -> spanlock::MutexGuard<'static, ()> {
    static TURN: spanlock::Mutex<()> =
        spanlock::Mutex::from_raw(spanlock::RawMutex::named(TURNS), ());
    TURN.lock()
}

const TURNS: &str = "turns";

#[track_caller]
fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 120, "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Starts a thread, and returns its id once `work` has put it to sleep on a futex.
fn asleep_in<'scope>(scope: &'scope Scope<'scope, '_>, work: impl FnOnce() + Send + 'scope) -> i32 {
    let id = std::sync::Arc::new(AtomicI32::new(0));
    let theirs = id.clone();
    scope.spawn(move || {
        // SAFETY: the call has no preconditions.
        theirs.store(unsafe { libc::gettid() }, Relaxed);
        work();
    });
    eventually(|| is_asleep(id.load(Relaxed)));
    id.load(Relaxed)
}

fn is_asleep(thread: i32) -> bool {
    let call = std::fs::read_to_string(format!("/proc/self/task/{thread}/syscall"));
    call.is_ok_and(|call| call.starts_with(&format!("{} ", libc::SYS_futex)))
}

/// What `work` adds to `mutex`, `block` and `wait`, apart from the waiting of other tests for their turns.
fn profiles_of(work: impl FnOnce()) -> [Decoded; 3] {
    let before = [Kind::Mutex, Kind::Block, Kind::Wait].map(|kind| (kind, profile::snapshot(kind)));
    work();
    let added = before.map(|(kind, before)| profile::snapshot(kind).since(&before));
    added.map(|profile| {
        let mut profile = Decoded::of(&profile);
        // The test runner has locks of its own.
        let is_ours = |sample: &Sample| {
            sample.frames.len() == 1
                || sample
                    .frames
                    .iter()
                    .any(|frame| frame.contains("foreign::"))
        };
        (profile.samples).retain(|sample| sample.lock.as_deref() != Some(TURNS) && is_ours(sample));
        profile
    })
}

fn delay_at(profile: &Decoded, leaf: &str) -> Duration {
    profile.at(leaf).map(Sample::delay).sum()
}
