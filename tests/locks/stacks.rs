//! The leaf of each sample is the user's own function.

use super::*;
use spanlock::{RawFairMutex, RawMutex, RawRwLock, poison};
use std::thread;

/// Checks that `hold`, whose last act is to drop a guard, and `wait`, whose last act is to take
/// one, are both in the profiles as leaves.
macro_rules! leaves {
    ($test:ident, $type:ty = $new:expr, $hold:ident, $wait:ident) => {
        mod $test {
            use super::*;

            const NAME: &str = stringify!($test);
            static LOCK: $type = $new(NAME);

            #[inline(never)]
            fn hold(meanwhile: &dyn Fn()) {
                let _guard = LOCK.$hold();
                meanwhile();
            }

            #[inline(never)]
            fn wait() -> impl Sized {
                LOCK.$wait()
            }

            #[test]
            fn holder_and_waiter_keep_their_frames() {
                check(NAME, hold, || drop(wait()));
            }
        }
    };
}

const fn mutex(name: &'static str) -> spanlock::Mutex<()> {
    spanlock::Mutex::from_raw(RawMutex::named(name), ())
}

const fn fair(name: &'static str) -> spanlock::FairMutex<()> {
    spanlock::FairMutex::from_raw(RawFairMutex::named(name), ())
}

const fn reentrant(name: &'static str) -> spanlock::ReentrantMutex<()> {
    spanlock::ReentrantMutex::from_raw(RawMutex::named(name), spanlock::RawThreadId, ())
}

const fn rwlock(name: &'static str) -> spanlock::RwLock<()> {
    spanlock::RwLock::from_raw(RawRwLock::named(name), ())
}

const fn poisoning(name: &'static str) -> poison::Mutex<()> {
    poison::Mutex::named(name, ())
}

const fn poisoning_rwlock(name: &'static str) -> poison::RwLock<()> {
    poison::RwLock::named(name, ())
}

leaves!(plain_mutex, spanlock::Mutex<()> = mutex, lock, lock);
leaves!(fair_mutex, spanlock::FairMutex<()> = fair, lock, lock);
leaves!(reentrant_mutex, spanlock::ReentrantMutex<()> = reentrant, lock, lock);
leaves!(reader, spanlock::RwLock<()> = rwlock, read, write);
leaves!(writer, spanlock::RwLock<()> = rwlock, write, read);
leaves!(upgradable, spanlock::RwLock<()> = rwlock, upgradable_read, upgradable_read);
leaves!(poison_mutex, poison::Mutex<()> = poisoning, lock, lock);
leaves!(poison_reader, poison::RwLock<()> = poisoning_rwlock, read, write);

fn check(name: &str, hold: fn(&dyn Fn()), wait: fn()) {
    const HELD: Duration = Duration::from_millis(20);
    let _turn = turn();
    thread::scope(|scope| {
        hold(&|| {
            scope.spawn(wait);
            until_waiting(name, 1);
            thread::sleep(HELD);
        });
    });
    for (kind, function) in [(Kind::Mutex, "hold"), (Kind::Block, "wait")] {
        let (profile, leaf) = (decode::take(kind), format!("::{name}::{function}"));
        let samples: Vec<_> = profile.of_lock(name).collect();
        let own = samples
            .iter()
            .filter(|sample| sample.frames[0].ends_with(&leaf));
        assert!(
            own.map(|sample| sample.delay()).sum::<Duration>() >= HELD,
            "{samples:#?}"
        );
    }
}

#[inline(never)]
fn churn() {
    // Blocks this large come from the page heap, which all threads share.
    (0..2_000).for_each(|_| drop(std::hint::black_box(Vec::<u8>::with_capacity(300 << 10))));
}

#[test]
fn contention_inside_the_allocator_is_in_both_profiles() {
    let _turn = turn();
    spanlock::settings::set_lock_threshold(Duration::ZERO);
    let is_churn = |sample: &Sample| sample.lock.is_some() && sample.has("::churn");
    eventually(|| {
        thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(churn)));
        [Kind::Mutex, Kind::Block]
            .into_iter()
            .all(|kind| decode::take(kind).samples.iter().any(is_churn))
    });
}
