//! No waiter starves.

use super::*;
use crate::accounting::{Label, LockType};
use crate::policy::Fairness::Eventual;
use crate::policy::{LONGEST_AS_HEAD, STARVATION_THRESHOLD};
use crate::queue::{NoUnwind, QueueGuard, Request, Waiter};
use crate::raw::{Word, acquire, release};
use crate::state::Mode::Exclusive;
use crate::{Mutex, MutexGuard, RwLock, recorder};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// What docs/locks.md promises the first waiter, behind holds of `length`.
fn bound(length: u64) -> u64 {
    (3 * length).clamp(STARVATION_THRESHOLD.0, LONGEST_AS_HEAD.0 + length)
}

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
    for length in [20 * MS, MS, 100 * US] {
        let wait = |lock: &Mutex<()>, served: &dyn Fn()| drop((lock.lock(), served()));
        let waited = time_to_get_in(
            forever(Mutex::new(())),
            length,
            |lock| lock.try_lock(),
            wait,
        );
        assert!(waited <= bound(length));
    }
}

#[test]
fn a_reader_gets_past_a_writer_that_relocks_in_a_loop() {
    let wait = |lock: &RwLock<()>, served: &dyn Fn()| drop((lock.read(), served()));
    let waited = time_to_get_in(forever(RwLock::new(())), MS, |lock| lock.try_write(), wait);
    assert!(waited <= bound(MS));
}

#[test]
fn a_writer_gets_past_readers_that_relock_in_a_loop() {
    let wait = |lock: &RwLock<()>, served: &dyn Fn()| drop((lock.write(), served()));
    let lock = forever(RwLock::new(()));
    assert!(time_to_get_in(lock, MS, |lock| lock.try_read(), wait) <= bound(MS));
    assert!(time_to_get_in(lock, MS, |lock| lock.try_upgradable_read(), wait) <= bound(MS));
}

#[test]
fn a_release_to_a_starving_waiter_or_a_fair_one_never_leaves_the_lock_free() {
    for (waited, unlock) in [
        (LONGEST_AS_HEAD.0, drop as fn(_)),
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
fn each_of_many_waiters_gets_past_a_thread_that_relocks_in_a_loop() {
    let (world, lock) = (World::still(), forever(Mutex::new(Vec::new())));
    let mut guard = lock.lock();
    let start = |place| {
        let waiter = Actor::start(&world, "waiter", move || {
            lock.lock().push(recorder::now().0)
        });
        until_parked(lock, place);
        waiter
    };
    let waiters = Vec::from_iter((1..=12).map(start));
    while guard.len() < waiters.len() {
        until_parked(lock, waiters.len() - guard.len());
        world.advance(MS);
        assert!(recorder::now().0 <= 50 * MS, "a waiter is starving");
        drop(guard);
        guard = lock.lock();
    }
    assert!(
        (1..)
            .zip(&*guard)
            .all(|(place, &at)| at <= place * bound(MS))
    );
    drop(guard);
    waiters.into_iter().for_each(Actor::finish);
}

/// Queues a parked waiter that never gets a CPU, however often it is woken, while `f` runs.
fn with_stalled_waiter(lock: &Word, f: impl FnOnce()) {
    let waiter = Waiter::new(lock.address(), None, recorder::now(), false);
    let mut queue = QueueGuard::lock(lock.address());
    queue.account.advance(recorder::now());
    // SAFETY: it stays here until it is removed below, by when `f` has seen to any unpark.
    let waiter = unsafe { queue.push(&waiter) };
    queue.mark_parked(waiter);
    queue.unlock_quietly();
    let no_unwind = NoUnwind;
    f();
    let mut queue = QueueGuard::lock(lock.address());
    queue.mark_awake(&waiter);
    queue.remove(waiter);
    queue.unlock_quietly();
    no_unwind.dismiss();
}

#[test]
fn a_sleeper_with_no_cpu_is_not_handed_the_lock_and_keeps_nobody_parked() {
    let (world, lock) = (World::still(), forever(Word::new(0)));
    let label = Label {
        name: None,
        lock_type: LockType::Mutex,
    };
    // SAFETY: each call follows an acquisition.
    let unlock = move || unsafe { release::convert(lock, Exclusive, None, Eventual, label) };
    assert!(acquire::try_lock(lock, Exclusive));
    with_stalled_waiter(lock, || {
        let behind = Actor::start(&world, "behind", move || {
            let request = Request {
                mode: Exclusive,
                deadline: None,
                label,
                line: None,
                thread: None,
            };
            acquire::lock_slow(lock, &request);
        });
        until_parked(lock, 2);
        world.advance(10 * MS);
        unlock();
        assert!(acquire::try_lock(lock, Exclusive), "it was handed over");
        unlock();
        behind.holding().finish();
    });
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
