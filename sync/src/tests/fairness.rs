//! No waiter starves.

use super::*;
use crate::policy::STARVATION_THRESHOLD;
use crate::{Mutex, MutexGuard, RwLock, recorder};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Relocks with `barge`, a hold of `length` at a time, until `wait` has got in. Returns how long
/// that took, on a machine so slow that a waiter never wakes in time to win a race.
fn time_to_get_in<L: Sync, G>(
    lock: &'static L,
    length: u64,
    barge: impl Fn(&'static L) -> Option<G>,
    wait: fn(&'static L, &dyn Fn()),
) -> u64 {
    let (world, served) = (World::still(), forever(AtomicBool::new(false)));
    let mut guard = barge(lock);
    let waiter = Actor::start(&world, "waiter", move || {
        wait(lock, &|| served.store(true, Relaxed))
    });
    let mut waited = 0;
    while guard.is_some() && !served.load(Relaxed) {
        until_parked(lock, 1);
        world.advance(length);
        waited += length;
        assert!(waited <= 50 * MS, "the waiter is starving");
        drop(guard);
        guard = barge(lock);
    }
    drop(guard);
    waiter.finish();
    waited
}

#[test]
fn a_waiter_gets_past_a_thread_that_relocks_in_a_loop() {
    for length in [MS, 100 * US] {
        let wait = |lock: &Mutex<()>, served: &dyn Fn()| drop((lock.lock(), served()));
        let waited = time_to_get_in(
            forever(Mutex::new(())),
            length,
            |lock| lock.try_lock(),
            wait,
        );
        assert!(waited <= STARVATION_THRESHOLD.0);
    }
}

#[test]
fn a_reader_gets_past_a_writer_that_relocks_in_a_loop() {
    let wait = |lock: &RwLock<()>, served: &dyn Fn()| drop((lock.read(), served()));
    let waited = time_to_get_in(forever(RwLock::new(())), MS, |lock| lock.try_write(), wait);
    assert!(waited <= STARVATION_THRESHOLD.0);
}

#[test]
fn a_writer_gets_past_readers_that_relock_in_a_loop() {
    let wait = |lock: &RwLock<()>, served: &dyn Fn()| drop((lock.write(), served()));
    let lock = forever(RwLock::new(()));
    assert!(time_to_get_in(lock, MS, |lock| lock.try_read(), wait) <= STARVATION_THRESHOLD.0);
    assert!(
        time_to_get_in(lock, MS, |lock| lock.try_upgradable_read(), wait) <= STARVATION_THRESHOLD.0
    );
}

#[test]
fn a_release_to_a_starving_waiter_or_a_fair_one_never_leaves_the_lock_free() {
    for (waited, unlock) in [
        (STARVATION_THRESHOLD.0, drop as fn(_)),
        (0, MutexGuard::unlock_fair),
    ] {
        let (world, lock) = (World::still(), forever(Mutex::new(())));
        let guard = lock.lock();
        let waiter = Actor::start(&world, "waiter", || lock.lock());
        until_parked(lock, 1);
        world.advance(waited);
        unlock(guard);
        assert!(lock.try_lock().is_none());
        waiter.finish();
        assert!(!lock.is_locked());
    }
}

#[test]
fn a_waiter_whose_yields_are_slow_soon_parks_instead() {
    let (world, lock) = (World::new(0, 0), forever(Mutex::new(())));
    let (guard, clock) = (lock.lock(), world.clone());
    let waiter = Actor::start(&world, "waiter", move || {
        recorder::set_script(move |until| {
            if until.since(recorder::now()).0 == recorder::YIELD {
                clock.advance(3 * MS);
            }
        });
        lock.lock()
    });
    until_parked(lock, 1);
    assert_eq!(recorder::now().0, 6 * MS);
    drop(guard);
    waiter.finish();
}

#[test]
fn readers_that_slept_behind_a_writer_all_get_in_together() {
    let (world, lock) = (World::still(), forever(RwLock::new(())));
    let guard = lock.write();
    let readers = [(); 5].map(|()| Actor::start(&world, "reader", || lock.read()));
    until_parked(lock, 5);
    drop(guard);
    readers
        .map(Actor::holding)
        .into_iter()
        .for_each(Actor::finish);
}
