//! What code written for `parking_lot` relies on.

use super::*;
use crate::*;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

const MOMENT: Duration = Duration::from_millis(5);

fn on_another_thread<T: Send>(f: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(f).join().unwrap())
}

#[test]
fn raw_locks_fit_in_sixteen_bytes() {
    assert!(size_of::<RawMutex>() <= 16 && size_of::<RawRwLock>() <= 16);
}

#[test]
fn a_timed_lock_never_gives_up_early() {
    let (mutex, rwlock) = (Mutex::new(()), RwLock::new(()));
    let _guards = (mutex.lock(), rwlock.write());
    let attempts: [&dyn Fn() -> bool; 5] = [
        &|| mutex.try_lock_for(MOMENT).is_some(),
        &|| mutex.try_lock_until(Instant::now() + MOMENT).is_some(),
        &|| rwlock.try_read_for(MOMENT).is_some(),
        &|| rwlock.try_write_until(Instant::now() + MOMENT).is_some(),
        &|| rwlock.try_upgradable_read_for(MOMENT).is_some(),
    ];
    for attempt in attempts {
        let start = Instant::now();
        assert!(!attempt() && start.elapsed() >= MOMENT);
    }
}

#[test]
fn a_timeout_may_be_zero_or_too_long_to_represent() {
    let (world, lock) = (World::still(), forever(Mutex::new(())));
    let guard = lock.try_lock_for(Duration::ZERO).unwrap();
    assert!(lock.try_lock_for(Duration::ZERO).is_none());
    let waiter = Actor::start(&world, "waiter", || {
        lock.try_lock_for(Duration::MAX).unwrap()
    });
    until_parked(lock, 1);
    drop(guard);
    waiter.finish();
}

#[test]
fn a_panic_unlocks_and_poisons_nothing() {
    let lock = Mutex::new(1);
    let result = catch_unwind(AssertUnwindSafe(|| {
        let _guard = lock.lock();
        panic!("on purpose");
    }));
    assert!(result.is_err());
    assert_eq!(*lock.try_lock().unwrap(), 1);
}

#[test]
fn mapped_and_arc_guards_unlock() {
    let lock = Arc::new(RwLock::new((1, 2)));
    *RwLockWriteGuard::map(lock.write(), |pair| &mut pair.1) += 1;
    let guard: ArcRwLockReadGuard<RawRwLock, _> = lock.read_arc();
    assert!(lock.is_locked() && !lock.is_locked_exclusive() && *guard == (1, 3));
    drop(guard);
    assert!(!lock.is_locked());
}

#[test]
fn a_waiting_writer_bars_readers_until_it_gives_up() {
    let (world, lock) = (World::still(), forever(RwLock::new(())));
    let first = lock.read();
    assert!(lock.try_write_for(MOMENT).is_none());
    assert!(lock.try_read().is_some());
    let writer = Actor::start(&world, "writer", || lock.write());
    until_parked(lock, 1);
    assert!(lock.try_read().is_none() && !lock.is_locked_exclusive());
    drop(first);
    writer.finish();
}

#[test]
fn a_recursive_lock_lets_a_reader_past_a_waiting_writer() {
    let (world, lock) = (World::still(), forever(RecursiveRwLock::new(())));
    let first = lock.read();
    let writer = Actor::start(&world, "writer", || lock.write());
    until_parked(lock, 1);
    let mut second = lock.read();
    RecursiveRwLockReadGuard::bump(&mut second);
    drop((first, second));
    writer.finish();
}

#[test]
fn an_upgrade_that_times_out_is_still_upgradable() {
    let lock = RwLock::new(());
    let (reader, guard) = (lock.read(), lock.upgradable_read());
    let guard = RwLockUpgradableReadGuard::try_upgrade_for(guard, MOMENT).unwrap_err();
    assert!(lock.try_upgradable_read().is_none() && lock.try_read().is_some());
    drop(reader);
    let _guard = RwLockUpgradableReadGuard::try_upgrade(guard).unwrap();
    assert!(lock.is_locked_exclusive());
}

#[test]
fn a_fair_mutex_serves_in_order_and_bump_gives_way() {
    let (world, lock) = (World::still(), forever(FairMutex::new(Vec::new())));
    let mut guard = lock.lock();
    let waiters = [1, 2, 3].map(|turn| {
        let waiter = Actor::start(&world, "waiter", move || lock.lock().push(turn));
        until_parked(lock, turn);
        waiter
    });
    FairMutexGuard::bump(&mut guard);
    assert_eq!(*guard, [1, 2, 3]);
    waiters.into_iter().for_each(Actor::finish);
}

#[test]
fn a_reentrant_mutex_admits_only_its_holder() {
    let lock = ReentrantMutex::from_raw(RawMutex::named("log"), RawThreadId, Cell::new(0));
    let (outer, inner) = (lock.lock(), lock.lock());
    inner.set(1);
    drop(inner);
    assert!(on_another_thread(|| lock.try_lock().is_none()));
    drop(outer);
    assert_eq!(on_another_thread(|| lock.lock().get()), 1);
}

#[test]
fn a_condvar_counts_whom_it_wakes_and_wakes_the_oldest_first() {
    let (world, lock) = (World::still(), forever(Mutex::new(Vec::new())));
    let wake = forever(Condvar::new());
    assert_eq!((wake.notify_one(), wake.notify_all()), (false, 0));
    assert!(wake.wait_for(&mut lock.lock(), MOMENT).timed_out());
    let waiters = [1, 2, 3].map(|turn| {
        let waiter = Actor::start(&world, "waiter", move || {
            let mut guard = lock.lock();
            assert!(!wake.wait_for(&mut guard, Duration::MAX).timed_out());
            guard.push(turn);
        });
        until_parked(wake, turn);
        waiter
    });
    assert!(wake.notify_one());
    eventually(|| *lock.lock() == [1]);
    assert_eq!(wake.notify_all(), 2);
    waiters.into_iter().for_each(Actor::finish);
}

#[test]
fn a_condvar_refuses_two_mutexes_at_once_but_not_in_turn() {
    let (world, wake) = (World::still(), forever(Condvar::new()));
    let (first, second) = (forever(Mutex::new(())), Mutex::new(()));
    let waiter = Actor::start(&world, "waiter", || wake.wait(&mut first.lock()));
    until_parked(wake, 1);
    let mut guard = second.lock();
    assert!(catch_unwind(AssertUnwindSafe(|| wake.wait(&mut guard))).is_err());
    assert!(second.is_locked() && wake.notify_one());
    waiter.finish();
    assert!(wake.wait_for(&mut guard, MOMENT).timed_out());
}

#[test]
fn locks_work_in_a_thread_locals_destructor() {
    static LOCK: Mutex<u32> = Mutex::new(0);
    struct Late;
    impl Drop for Late {
        fn drop(&mut self) {
            let mut guard = LOCK.lock();
            *guard += u32::from(LOCK.try_lock_for(MOMENT).is_none());
        }
    }
    thread_local!(static FIRST: Late = const { Late });
    thread_local!(static LAST: Late = const { Late });
    let thread = thread::spawn(|| {
        FIRST.with(|_| drop(LOCK.lock()));
        LAST.with(|_| ());
    });
    thread.join().unwrap();
    assert_eq!(*LOCK.lock(), 2);
}

#[test]
fn once_runs_one_closure_and_can_recover_from_a_panic() {
    let (world, once) = (World::still(), forever(Once::new()));
    let patient = Actor::start(&world, "patient", || once.wait_force());
    until_parked(once, 1);
    assert!(catch_unwind(|| once.call_once(|| panic!("on purpose"))).is_err());
    assert!(catch_unwind(|| once.call_once(|| ())).is_err());
    assert!(catch_unwind(|| once.wait()).is_err());
    let mut seen = Vec::new();
    for _ in 0..2 {
        once.call_once_force(|before| seen.extend([before, once.state()]));
    }
    assert_eq!(seen, [OnceState::Poisoned, OnceState::InProgress]);
    patient.finish();
    assert!(once.is_completed() && Once::new_completed().is_completed());
}

#[test]
fn a_bump_lets_a_notified_waiter_in() {
    let (lock, wake) = (forever(Mutex::new(false)), forever(Condvar::new()));
    let worker = Actor::start(&World::still(), "worker", || {
        let mut done = lock.lock();
        wake.wait(&mut done);
        *done = true;
    });
    until_parked(wake, 1);
    let mut done = lock.lock();
    wake.notify_one();
    let start = Instant::now();
    while !*done {
        assert!(start.elapsed() < AGES, "it never got in");
        crate::MutexGuard::bump(&mut done);
    }
    drop(done);
    worker.finish();
}
