//! What the locks do to the process as a whole.

use super::*;
use spanlock::{Mutex, RawMutex, settings};
use std::thread;

#[test]
fn an_unfinished_wait_counts_once_and_the_holder_catches_up() {
    static LOCK: Mutex<()> = Mutex::from_raw(RawMutex::named("unfinished"), ());
    let _turn = turn();
    let guard = LOCK.lock();
    let waiter = thread::spawn(|| {
        let start = Instant::now();
        drop(LOCK.lock());
        start.elapsed()
    });
    eventually(|| total(Kind::Block, "unfinished") >= Duration::from_millis(100));
    let so_far = total(Kind::Block, "unfinished");
    assert_eq!(total(Kind::Mutex, "unfinished"), Duration::ZERO);
    drop(guard);
    let waited = waiter.join().unwrap();
    let (block, mutex) = (
        total(Kind::Block, "unfinished"),
        total(Kind::Mutex, "unfinished"),
    );
    assert!(
        so_far <= block && block <= waited,
        "{so_far:?} {block:?} {waited:?}"
    );
    // Only the first moments of the wait, and the handoff, are sampled.
    assert!(
        mutex.abs_diff(block) < Duration::from_millis(1),
        "{mutex:?} {block:?}"
    );
}

#[test]
fn recording_can_be_turned_off_and_on() {
    static LOCK: Mutex<()> = Mutex::from_raw(RawMutex::named("switched"), ());
    const WAIT: Duration = Duration::from_millis(20);
    let _turn = turn();
    let totals_after_a_wait = |recording| {
        settings::set_lock_profile(recording);
        thread::scope(|scope| {
            let _guard = LOCK.lock();
            scope.spawn(|| drop(LOCK.lock()));
            until_waiting("switched", 1);
            thread::sleep(WAIT);
        });
        [Kind::Mutex, Kind::Block].map(|kind| total(kind, "switched"))
    };
    assert_eq!(totals_after_a_wait(false), [Duration::ZERO; 2]);
    let recorded = totals_after_a_wait(true);
    assert!(recorded.iter().all(|&total| total >= WAIT), "{recorded:?}");
    assert_eq!(totals_after_a_wait(false), recorded);
}

#[test]
fn a_million_contended_locks_leave_memory_flat() {
    let _turn = turn();
    // Each lock gets an address of its own, in memory that is resident from the start.
    let mut places: Vec<Option<Mutex<()>>> = (0..1_000_000).map(|_| Some(Mutex::new(()))).collect();
    let contend = |places: &mut [Option<Mutex<()>>]| {
        for place in places {
            let lock = place.insert(Mutex::from_raw(RawMutex::named("million"), ()));
            // The wait goes through the queue, and leaves the holder a charge to collect.
            let guard = lock.lock();
            assert!(lock.try_lock_for(Duration::ZERO).is_none());
            drop(guard);
            *place = None;
        }
    };
    let contend_on_two_threads = |places: &mut [Option<Mutex<()>>]| {
        let halves = places.chunks_mut(places.len() / 2);
        thread::scope(|scope| halves.for_each(|half| _ = scope.spawn(|| contend(half))));
    };
    let (first, rest) = places.split_at_mut(50_000);
    contend_on_two_threads(first);
    let before = (spanlock::stats().profiler, resident_bytes());
    contend_on_two_threads(rest);
    let after = (spanlock::stats().profiler, resident_bytes());
    assert!(after.0 <= before.0 + (128 << 10), "{before:?} {after:?}");
    assert!(after.1 <= before.1 + (6 << 20), "{before:?} {after:?}");
    assert!(total(Kind::Mutex, "million") > Duration::from_millis(100));
}
