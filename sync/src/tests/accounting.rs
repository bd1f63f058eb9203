//! Who is charged what, to the nanosecond.

use super::*;
use crate::accounting::{Label, LockType, report};
use crate::queue::{QueueGuard, Waiter};
use crate::recorder::{self, HANDOFF};
use crate::{
    Condvar, Mutex, RawMutex, RwLock, RwLockUpgradableReadGuard as Upgradable, RwLockWriteGuard,
};

#[test]
fn one_hold_with_five_waiters_is_charged_for_all_five() {
    let (world, lock) = (World::still(), forever(Mutex::new(())));
    let holder = Actor::start(&world, "holder", || lock.lock()).holding();
    let names = ["a", "b", "c", "d", "e"];
    let waiters = names.map(|name| Actor::start(&world, name, || drop(lock.lock())));
    until_parked(lock, 5);
    world.advance(SECOND);
    holder.finish();
    waiters.into_iter().for_each(Actor::finish);
    assert_eq!(world.mutex().delays(), [("holder", 5 * SECOND)]);
    assert_eq!(world.mutex().count("holder"), 1);
    assert_eq!(world.block().delays(), names.map(|name| (name, SECOND)));
}

#[test]
fn each_hold_is_charged_for_those_queued_behind_it() {
    let (world, lock) = (World::still(), forever(Mutex::new(())));
    let holds = [("a", 1), ("b", 5), ("c", 2), ("d", 3), ("e", 4)];
    let mut actors = Vec::new();
    for (queued, (name, _)) in holds.into_iter().enumerate() {
        actors.push(Actor::start(&world, name, || lock.lock()));
        eventually(|| lock.is_locked());
        until_parked(lock, queued);
    }
    for (actor, (_, units)) in actors.into_iter().zip(holds) {
        let actor = actor.holding();
        world.advance(units * MS);
        actor.finish();
    }
    let charged = holds.map(|(name, _)| world.mutex().delay(name) / MS);
    assert_eq!(charged, [4, 15, 4, 3, 0]);
    assert_eq!(world.mutex().total(), 26 * MS);
    assert_eq!(
        holds.map(|(name, _)| world.block().delay(name) / MS),
        [0, 1, 6, 8, 11]
    );
}

#[test]
fn a_slow_reader_is_blamed_for_the_writer_and_the_readers_behind_it() {
    let (world, lock) = (World::still(), forever(RwLock::new(())));
    let slow = Actor::start(&world, "slow", || lock.read()).holding();
    let quick = Actor::start(&world, "quick", || lock.read()).holding();
    let writer = Actor::start(&world, "writer", || drop(lock.write()));
    until_parked(lock, 1);
    world.advance(MS);
    quick.finish();
    let late = [(); 2].map(|()| Actor::start(&world, "late", || drop(lock.read())));
    until_parked(lock, 3);
    world.advance(10 * MS);
    [slow, writer]
        .into_iter()
        .chain(late)
        .for_each(Actor::finish);
    assert_eq!(world.mutex().delays(), [("slow", 31 * MS)]);
    assert_eq!(
        world.block().delays(),
        [("late", 20 * MS), ("writer", 11 * MS)]
    );
}

#[test]
fn readers_alone_record_nothing() {
    let (world, lock) = (World::new(MS, 0), forever(RwLock::new(())));
    let read = || (0..20_000).for_each(|_| drop(lock.read()));
    [(); 4]
        .map(|()| Actor::start(&world, "reader", read))
        .into_iter()
        .for_each(Actor::finish);
    assert_eq!((world.mutex().total(), world.block().total()), (0, 0));
}

#[test]
fn waiting_on_a_condvar_is_not_contention_but_taking_the_mutex_back_is() {
    let (world, lock, wake) = (
        World::still(),
        forever(Mutex::new(())),
        forever(Condvar::new()),
    );
    let workers = [(); 3].map(|()| Actor::start(&world, "worker", || wake.wait(&mut lock.lock())));
    until_parked(wake, 3);
    world.advance(60 * SECOND);
    let guard = lock.lock();
    assert_eq!(wake.notify_all(), 3);
    until_parked(lock, 3);
    world.advance(MS);
    drop(guard);
    workers.into_iter().for_each(Actor::finish);
    assert_eq!(world.mutex().delays(), [("test", 3 * MS)]);
    assert_eq!(world.block().delays(), [("worker", 3 * MS)]);
}

#[test]
fn a_notification_just_before_the_unlock_is_no_contention() {
    let (world, lock, wake) = (
        World::still(),
        forever(Mutex::new(())),
        forever(Condvar::new()),
    );
    let worker = Actor::start(&world, "worker", || wake.wait(&mut lock.lock()));
    until_parked(wake, 1);
    let guard = lock.lock();
    assert!(wake.notify_one());
    until_parked(lock, 1);
    world.advance(US);
    drop(guard);
    worker.finish();
    assert_eq!((world.mutex().total(), world.block().total()), (0, 0));
}

#[test]
fn a_wait_that_times_out_is_counted_and_the_lock_still_works() {
    let (world, lock) = (World::still(), forever(Mutex::new(())));
    let holder = Actor::start(&world, "holder", || lock.lock()).holding();
    // The deadline is in real time. In the world's, the wait takes 7 ms, all in its first pause.
    let (clock, mut step) = (world.clone(), 7 * MS);
    recorder::set_script(move |_| clock.advance(std::mem::take(&mut step)));
    assert!(lock.try_lock_for(Duration::from_millis(20)).is_none());
    assert_eq!(world.block().delays(), [("test", 7 * MS)]);
    world.advance(SECOND);
    holder.finish();
    assert_eq!(world.mutex().delays(), [("holder", 7 * MS)]);
    assert!(lock.try_lock().is_some());
}

#[test]
fn time_in_which_the_lock_is_free_goes_to_handoff() {
    let (world, lock) = (World::new(0, 0), forever(Mutex::new(())));
    // This thread is both holder and waiter: it unlocks while it pauses, and is slow to come back.
    let (clock, mut guard) = (world.clone(), Some(lock.lock()));
    recorder::set_script(move |_| {
        clock.enter("holder");
        clock.advance(300 * US);
        guard.take();
        clock.advance(200 * US);
        clock.enter("waiter");
    });
    drop(lock.lock());
    assert_eq!(
        world.mutex().delays(),
        [(HANDOFF, 200 * US), ("holder", 300 * US)]
    );
    assert_eq!(world.block().delays(), [("waiter", 500 * US)]);
}

#[test]
fn a_downgrade_ends_the_writers_hold() {
    let (world, lock) = (World::still(), forever(RwLock::new(())));
    let guard = lock.write();
    let reader = Actor::start(&world, "reader", || lock.read());
    until_parked(lock, 1);
    world.advance(3 * MS);
    let guard = RwLockWriteGuard::downgrade(guard);
    let reader = reader.holding();
    drop(guard);
    reader.finish();
    assert_eq!(world.mutex().delays(), [("test", 3 * MS)]);
}

#[test]
fn an_upgrade_blames_the_readers_only_from_when_it_waits_for_them() {
    let (world, lock) = (World::still(), forever(RwLock::new(())));
    let reader = Actor::start(&world, "reader", || lock.read()).holding();
    let ((ready, is_ready), (go, gone)) = (mpsc::channel(), mpsc::channel::<()>());
    let upgrader = Actor::start(&world, "upgrader", move || {
        let guard = lock.upgradable_read();
        ready.send(()).unwrap();
        let _ = gone.recv();
        drop(Upgradable::upgrade(guard));
    });
    is_ready.recv().unwrap();
    let writer = Actor::start(&world, "writer", || drop(lock.write()));
    until_parked(lock, 1);
    world.advance(10 * MS);
    drop(go);
    until_parked(lock, 2);
    world.advance(MS);
    [reader, upgrader, writer]
        .into_iter()
        .for_each(Actor::finish);
    assert_eq!(
        world.mutex().delays(),
        [("reader", 2 * MS), ("upgrader", 10 * MS)]
    );
}

#[test]
fn a_name_labels_both_profiles() {
    static LOCK: Mutex<()> = Mutex::from_raw(RawMutex::named("caché"), ());
    let (world, guard) = (World::still(), LOCK.lock());
    let waiter = Actor::start(&world, "waiter", || LOCK.lock());
    until_parked(&LOCK, 1);
    world.advance(MS);
    drop(guard);
    waiter.finish();
    assert_eq!(
        [world.mutex().labels(), world.block().labels()],
        [[Some("caché")]; 2]
    );
}

#[test]
fn a_wait_is_in_both_profiles_or_neither_however_the_switch_moves() {
    let (world, lock) = (World::still(), forever(Mutex::new(())));
    let guard = lock.lock();
    world.set_recording(false);
    let early = Actor::start(&world, "early", || drop(lock.lock()));
    until_parked(lock, 1);
    world.advance(MS);
    world.set_recording(true);
    let late = Actor::start(&world, "late", || drop(lock.lock()));
    until_parked(lock, 2);
    world.advance(MS);
    world.set_recording(false);
    world.advance(MS);
    drop(guard);
    [early, late].into_iter().for_each(Actor::finish);
    assert_eq!(world.block().delays(), [("late", 2 * MS)]);
    assert_eq!(world.mutex().delays(), [("test", 2 * MS)]);
}

/// As for a lock that is seen only by the futex calls on its address.
#[test]
fn a_lock_with_no_word_of_ours_is_accounted_for_by_the_same_rule() {
    let (world, address) = (World::still(), std::ptr::from_ref(forever(0_u32)).addr());
    let label = Label {
        name: None,
        lock_type: LockType::Mutex,
    };
    let event = |after, stack, change: &mut dyn FnMut(&mut QueueGuard)| {
        world.advance(after);
        world.enter(stack);
        let mut queue = QueueGuard::lock(address);
        queue.account.advance(recorder::now());
        change(&mut queue);
        report::charges(label, queue.unlock());
    };
    let [first, second] =
        [(); 2].map(|()| forever(Waiter::new(address, None, recorder::now(), true)));
    // SAFETY: the waiters are never moved or freed.
    let push = |queue: &mut QueueGuard, waiter| _ = unsafe { queue.push(waiter) };
    let take_lock = &mut |queue: &mut QueueGuard| {
        let head = queue.head().unwrap();
        queue.remove(head);
        queue.open_hold();
    };
    event(0, "first", &mut |queue| {
        push(queue, first);
        queue.open_hold();
    });
    event(MS, "second", &mut |queue| push(queue, second));
    event(2 * MS, "holder", &mut QueueGuard::close_hold);
    event(MS, "first", take_lock);
    event(7 * MS, "first", &mut QueueGuard::close_hold);
    event(MS, "second", take_lock);
    let expected = [(HANDOFF, 3 * MS), ("first", 7 * MS), ("holder", 5 * MS)];
    assert_eq!(world.mutex().delays(), expected);
}
