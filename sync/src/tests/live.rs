use super::*;
use crate::live::{Access, LockState, Party, Who, waited_locks};
use crate::{Condvar, Mutex, RawMutex, RawRwLock, RwLock, RwLockUpgradableReadGuard};
use lock_api::{GuardNoSend, RawMutex as _};

fn view(name: &str) -> Option<LockState> {
    waited_locks()
        .into_iter()
        .find(|lock| lock.name == Some(name))
}

fn mutex(name: &'static str) -> &'static Mutex<()> {
    forever(Mutex::from_raw(RawMutex::named(name), ()))
}

fn rwlock(name: &'static str) -> &'static RwLock<()> {
    forever(RwLock::from_raw(RawRwLock::named(name), ()))
}

/// Each party's thread, access and line in this file.
fn parties(parties: &[Party]) -> Vec<(&str, Access, u32)> {
    let described = parties.iter().map(|party| {
        let Who::Thread {
            name: Some(name), ..
        } = &party.who
        else {
            panic!("{party:?}")
        };
        let location = party.location.expect("a location");
        assert_eq!(location.file(), file!());
        (name.as_str(), party.access, location.line())
    });
    described.collect()
}

/// Starts an actor, and returns it with the line that it was started on.
#[track_caller]
fn act<G>(
    world: &Arc<World>,
    name: &'static str,
    take: impl FnOnce() -> G + Send + 'static,
) -> (Actor, u32) {
    (
        Actor::start(world, name, take),
        std::panic::Location::caller().line(),
    )
}

#[test]
fn a_stuck_mutex_shows_its_holder_and_its_waiters_in_order() {
    let (world, lock) = (World::still(), mutex("stuck"));
    let (holder, held_at) = act(&world, "holder", || lock.lock());
    let holder = holder.holding();
    assert!(view("stuck").is_none());
    let (first, first_at) = act(&world, "first", || drop(lock.lock()));
    until_parked(lock, 1);
    world.advance(2 * SECOND);
    let (second, second_at) = act(&world, "second", || drop(lock.try_lock_for(AGES)));
    until_parked(lock, 2);
    world.advance(SECOND);

    let LockState {
        kind,
        holders,
        waiters,
        ..
    } = view("stuck").unwrap();
    assert_eq!(kind, "Mutex");
    assert_eq!(parties(&holders), [("holder", Access::Exclusive, held_at)]);
    let expected = [
        ("first", Access::Exclusive, first_at),
        ("second", Access::Exclusive, second_at),
    ];
    assert_eq!(parties(&waiters), expected);
    let waits: Vec<_> = waiters
        .iter()
        .map(|party| (party.waited.unwrap().as_secs(), party.timed))
        .collect();
    assert_eq!(waits, [(3, false), (1, true)]);
    assert!(waiters.iter().all(|party| party.stack.is_some()));
    [holder, first, second].into_iter().for_each(Actor::finish);
    assert!(view("stuck").is_none());
}

#[test]
fn readers_are_named_and_the_upgrade_that_bars_others_comes_first() {
    let (world, lock) = (World::still(), rwlock("table"));
    let (reader, read_at) = act(&world, "reader", || lock.read());
    let reader = reader.holding();
    let ((ready, is_ready), (go, gone)) = (mpsc::channel(), mpsc::channel::<()>());
    let (upgrader, line) = act(&world, "upgrader", move || {
        let guard = lock.upgradable_read();
        let _ = (ready.send(()), gone.recv());
        drop(RwLockUpgradableReadGuard::upgrade(guard));
    });
    is_ready.recv().unwrap();
    let (writer, write_at) = act(&world, "writer", || drop(lock.write()));
    until_parked(lock, 1);
    drop(go);
    until_parked(lock, 2);

    let LockState {
        kind,
        holders,
        waiters,
        ..
    } = view("table").unwrap();
    assert_eq!(kind, "RwLock");
    let mut holders = parties(&holders);
    holders.sort_by_key(|party| party.0);
    assert_eq!(
        holders,
        [
            ("reader", Access::Shared, read_at),
            ("upgrader", Access::Upgradable, line + 1)
        ]
    );
    let expected = [
        ("upgrader", Access::Upgrade, line + 3),
        ("writer", Access::Exclusive, write_at),
    ];
    assert_eq!(parties(&waiters), expected);
    [reader, upgrader, writer]
        .into_iter()
        .for_each(Actor::finish);
}

/// Has a thread wait for `lock`, and runs `check` on the holders that the view then shows.
fn with_holders(
    world: &Arc<World>,
    lock: &'static Mutex<()>,
    name: &str,
    check: impl Fn(&[Party]),
) -> Actor {
    let waiter = Actor::start(world, "waiter", || drop(lock.lock()));
    until_parked(lock, 1);
    check(&view(name).unwrap().holders);
    waiter
}

#[test]
fn a_condvar_relocks_for_the_line_that_locked() {
    let (world, lock, wake) = (World::still(), mutex("jobs"), forever(Condvar::new()));
    let (worker, line) = act(&world, "worker", || {
        let mut guard = lock.lock();
        wake.wait(&mut guard);
        guard
    });
    until_parked(wake, 1);
    wake.notify_one();
    let worker = worker.holding();
    let expected = [("worker", Access::Exclusive, line + 1)];
    let waiter = with_holders(&world, lock, "jobs", |holders| {
        assert_eq!(parties(holders), expected)
    });
    [worker, waiter].into_iter().for_each(Actor::finish);
}

#[test]
fn a_notified_waiter_is_shown_waiting_for_its_mutex() {
    let (world, lock, wake) = (World::still(), mutex("notified"), forever(Condvar::new()));
    let (worker, line) = act(&world, "worker", || wake.wait(&mut lock.lock()));
    until_parked(wake, 1);
    let guard = lock.lock();
    wake.notify_one();
    let mut locks = crate::live::waited_locks().into_iter();
    let state = locks.find(|it| it.name == Some("notified")).unwrap();
    assert_eq!(
        parties(&state.waiters),
        [("worker", Access::Exclusive, line)]
    );
    drop(guard);
    worker.finish();
}

#[test]
fn a_thread_that_exits_with_a_lock_is_still_named_until_another_unlocks_it() {
    let (world, lock) = (World::still(), mutex("leaked"));
    let (leaker, line) = act(&world, "leaker", || std::mem::forget(lock.lock()));
    leaker.finish();
    Actor::start(&world, "next", || drop(Mutex::new(()).lock())).finish();
    let expected = [("leaker (exited)", Access::Exclusive, line)];
    let waiter = with_holders(&world, lock, "leaked", |holders| {
        assert_eq!(parties(holders), expected)
    });
    // SAFETY: the mutex is locked, and its guard is gone.
    unsafe { lock.raw().unlock(GuardNoSend::new()) };
    waiter.finish();
    let mut holds = crate::holds::Holder::all().flat_map(|holder| holder.holds());
    assert!(!holds.any(|(key, _)| key.address() == std::ptr::from_ref(lock).addr()));
}

#[test]
fn holding_more_locks_than_can_be_listed_leaves_nothing_behind() {
    let locks: Vec<_> = (0..3 * crate::holds::SLOTS)
        .map(|_| Mutex::new(()))
        .collect();
    let mut guards: Vec<_> = locks.iter().map(Mutex::lock).collect();
    let listed = || crate::holds::Holder::current().unwrap().holds().count();
    assert_eq!(listed(), crate::holds::SLOTS);
    fastrand::Rng::with_seed(1).shuffle(&mut guards);
    drop(guards);
    assert_eq!(listed(), 0);
    assert!(!locks.iter().any(Mutex::is_locked));
}

#[test]
fn of_two_reads_by_one_thread_the_older_is_the_one_that_stays() {
    let lock = RwLock::new(());
    let (_outer, line) = (lock.read(), line!());
    drop((lock.read(), lock.read()));
    let holds = crate::holds::Holder::current().unwrap().holds();
    assert!(holds.map(|(_, at)| at.unwrap().line()).eq([line]));
}

#[test]
fn a_long_queue_is_listed_whole() {
    let (world, lock) = (World::still(), mutex("crowded"));
    let guard = lock.lock();
    let waiters = [(); 70].map(|()| Actor::start(&world, "waiter", || drop(lock.lock())));
    until_parked(lock, 70);
    assert_eq!(view("crowded").unwrap().waiters.len(), 70);
    drop(guard);
    waiters.into_iter().for_each(Actor::finish);
}
