//! loom models of the real protocol. Only sleeping, the clock and the profiles are stand-ins.
//!
//! Every model checks exclusion (loom watches the guarded cell), lost wake-ups (loom reports a
//! deadlock), that the lock ends up free with no queue, and that delay is conserved.

use crate::engine::condition::{Condition, Outcome};
use crate::engine::state::Mode::{self, Exclusive, Recursive, Shared, Upgradable};
use crate::engine::state::State;
use crate::engine::table::Shelf;
use crate::engine::visit::PATIENCE;
use crate::holds::{self, Holder, Key};
use crate::inner::{InnerLock, LockClass};
use crate::lock::Lock;
use crate::recorder::World;
use loom::cell::Cell;
use loom::thread;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// How the clock and the sampling behave.
#[derive(Clone, Copy)]
struct Weather {
    tick: u64,
    threshold: u64,
    recording: bool,
}

/// Waiters queue at once, and never become overdue. Holds are brisk enough to be skipped.
const BRISK: Weather = Weather {
    tick: 100,
    threshold: 0,
    recording: true,
};
/// Waiters queue at once, and are overdue as soon as they sleep.
const SLOW: Weather = Weather {
    tick: PATIENCE.0,
    threshold: 0,
    recording: true,
};
/// Waiters spin alone first, and leave tabs.
const SAMPLED: Weather = Weather {
    tick: 2_000,
    threshold: 2_000,
    recording: true,
};

/// Nothing is recorded, so `ATTEND` is set only where a sleeper needs it.
const OFF: Weather = Weather {
    recording: false,
    ..BRISK
};

struct Scene {
    lock: Lock<true>,
    condition: Condition,
    value: Cell<u32>,
    inner: InnerLock<Cell<u32>>,
}

type Part = fn(&Scene);

/// Runs each part on a thread of its own, in every order with up to `preemptions` forced switches.
/// Then runs `check`.
fn model(weather: Weather, preemptions: usize, parts: &'static [Part], check: Part) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.max_branches = 5_000;
    let contended = std::sync::Arc::new(AtomicUsize::new(0));
    let count = contended.clone();
    builder.check(move || {
        let world = World::new(weather.tick, weather.threshold);
        world.set_recording(weather.recording);
        let scene = Rc::new(Scene {
            lock: Lock::new(),
            condition: Condition::new(),
            value: Cell::new(0),
            inner: InnerLock::new(Cell::new(0)),
        });
        // Making a global orders threads in a way that a real static does not, so do it first.
        Shelf::all().for_each(drop);
        Holder::all().count();
        let spawn = |&part: &Part| {
            let (world, scene) = (world.clone(), scene.clone());
            thread::spawn(move || {
                world.enter("other");
                holds::go_unlisted();
                part(&scene);
            })
        };
        let threads: Vec<_> = parts[1..].iter().map(spawn).collect();
        holds::go_unlisted();
        parts[0](&scene);
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());

        check(&scene);
        assert_eq!(scene.lock.state(), State::FREE);
        assert!(Shelf::all().all(|shelf| shelf.nodes().next().is_none()));
        // With sampling, the two agree only on average.
        if weather.threshold == 0 {
            assert_eq!(world.mutex().total(), world.block().total());
        }
        count.fetch_add(usize::from(world.block().total() != 0), Relaxed);
    });
    assert_eq!(contended.load(Relaxed) != 0, weather.recording);
}

/// A deadline that only the model's `os` lets pass.
fn some_time() -> Option<Instant> {
    Some(Instant::now() + Duration::from_secs(3_600))
}

impl Scene {
    /// Does what a hold in `mode` allows.
    fn touch(&self, mode: Mode) {
        let value = self.value.get();
        if mode == Exclusive {
            self.value.set(value + 1);
        }
    }

    /// Uses and gives up a hold that the caller has just taken.
    fn finish(&self, mode: Mode) {
        self.touch(mode);
        // SAFETY: every caller holds the lock in `mode`.
        unsafe { self.lock.unlock(mode) };
    }

    fn visit(&self, mode: Mode) {
        self.lock.lock(mode);
        self.finish(mode);
    }

    fn visit_in_time(&self, mode: Mode) {
        if self.lock.lock_until(mode, some_time) {
            self.finish(mode);
        }
    }

    fn visit_fairly(&self, mode: Mode) {
        self.lock.lock(mode);
        self.touch(mode);
        // SAFETY: it was locked just above.
        unsafe { self.lock.unlock_fair(mode) };
    }

    fn upgrade(&self, deadline: fn() -> Option<Instant>) {
        self.lock.lock(Upgradable);
        let seen = self.value.get();
        // SAFETY: it was locked just above.
        let upgraded = unsafe { self.lock.upgrade_until(deadline) };
        assert_eq!(self.value.get(), seen, "a writer got in during an upgrade");
        self.finish(if upgraded { Exclusive } else { Upgradable });
    }

    /// Waits on the condition until the value is not zero. Returns whether it was notified.
    fn await_value(&self, deadline: Option<Instant>) -> bool {
        self.lock.lock(Exclusive);
        // SAFETY: it was locked just above.
        let wait = || unsafe { self.lock.wait_on(&self.condition, deadline, true) };
        let notified = self.value.get() == 0 && wait() == Outcome::Notified;
        assert!(!notified || self.value.get() != 0, "woken without cause");
        // SAFETY: the wait took the lock back.
        unsafe { self.lock.unlock(Exclusive) };
        notified
    }
}

const WRITE: Part = |scene| scene.visit(Exclusive);
const READ: Part = |scene| scene.visit(Shared);
const NOTHING: Part = |_| ();

fn value_is<const VALUE: u32>(scene: &Scene) {
    assert_eq!(scene.value.get(), VALUE);
}

#[test]
fn mutex_with_a_barger() {
    const TWICE: Part = |scene| (0..2).for_each(|_| scene.visit(Exclusive));
    for weather in [BRISK, SLOW, SAMPLED, OFF] {
        model(weather, 4, &[TWICE, WRITE], value_is::<3>);
    }
}

#[test]
fn mutex_with_three_threads() {
    for weather in [BRISK, SLOW, OFF] {
        model(weather, 3, &[WRITE, WRITE, WRITE], value_is::<3>);
    }
}

#[test]
fn mutex_timeout_passes_the_wake_up_on() {
    for weather in [BRISK, SLOW, OFF] {
        model(
            weather,
            3,
            &[WRITE, |scene| scene.visit_in_time(Exclusive), WRITE],
            NOTHING,
        );
    }
}

#[test]
fn fair_unlock_races_with_a_timeout() {
    const FAIR: Part = |scene| scene.visit_fairly(Exclusive);
    model(
        BRISK,
        5,
        &[FAIR, |scene| scene.visit_in_time(Exclusive)],
        NOTHING,
    );
    model(BRISK, 2, &[FAIR, READ, WRITE], value_is::<2>);
}

#[test]
fn readers_and_a_writer() {
    for weather in [BRISK, SLOW, SAMPLED, OFF] {
        model(weather, 2, &[READ, WRITE, READ], value_is::<1>);
    }
    model(BRISK, 2, &[READ, WRITE, WRITE], value_is::<2>);
}

#[test]
fn a_writer_that_gives_up_lets_readers_in() {
    const TRY_WRITE: Part = |scene| scene.visit_in_time(Exclusive);
    for weather in [BRISK, OFF] {
        model(weather, 2, &[READ, TRY_WRITE, READ], NOTHING);
        model(weather, 4, &[READ, TRY_WRITE], NOTHING);
    }
}

#[test]
fn upgrade_keeps_writers_out() {
    for weather in [BRISK, SLOW, OFF] {
        model(
            weather,
            2,
            &[|scene| scene.upgrade(|| None), READ, WRITE],
            value_is::<2>,
        );
    }
    model(
        BRISK,
        2,
        &[|scene| scene.upgrade(some_time), READ, READ],
        NOTHING,
    );
}

#[test]
fn downgrade_wakes_readers() {
    const DOWNGRADE: Part = |scene| {
        scene.lock.lock(Exclusive);
        scene.touch(Exclusive);
        // SAFETY: it was locked just above.
        unsafe { scene.lock.downgrade(Exclusive, Shared) };
        scene.finish(Shared);
    };
    for weather in [BRISK, SLOW, OFF] {
        model(weather, 2, &[DOWNGRADE, READ, WRITE], value_is::<2>);
    }
}

#[test]
fn a_recursive_read_passes_a_waiting_writer() {
    const READ_TWICE: Part = |scene| {
        scene.lock.lock(Recursive);
        scene.visit(Recursive);
        scene.finish(Recursive);
    };
    model(BRISK, 3, &[READ_TWICE, WRITE], value_is::<1>);
}

#[test]
fn condvar_loses_no_notification() {
    const AWAIT: Part = |scene| _ = scene.await_value(None);
    const NOTIFY_ALL: Part = |scene| {
        scene.visit(Exclusive);
        scene.condition.notify(usize::MAX);
    };
    model(BRISK, 4, &[AWAIT, NOTIFY_ALL], NOTHING);
    model(BRISK, 2, &[AWAIT, AWAIT, NOTIFY_ALL], NOTHING);
}

#[test]
fn condvar_counts_a_waiter_as_notified_or_timed_out_but_not_both() {
    thread_local!(static BALANCE: std::cell::Cell<isize> = const { std::cell::Cell::new(0) });
    const AWAIT: Part = |scene| {
        let notified = scene.await_value(some_time());
        BALANCE.set(BALANCE.get() - isize::from(notified));
    };
    const NOTIFY: Part = |scene| {
        scene.visit(Exclusive);
        let notified = scene.condition.notify(1);
        BALANCE.set(BALANCE.get() + notified as isize);
    };
    model(BRISK, 4, &[AWAIT, NOTIFY], |_| assert_eq!(BALANCE.get(), 0));
}

#[test]
fn inner_lock() {
    static CLASS: LockClass = LockClass {
        name: "inner",
        rank: 0,
    };
    const ADD: Part = |scene| {
        let value = scene.inner.lock(&CLASS);
        value.set(value.get() + 1);
    };
    model(BRISK, 3, &[ADD, ADD, ADD], |scene| {
        assert_eq!(scene.inner.lock(&CLASS).get(), 3)
    });
}

#[test]
fn the_view_sees_each_hold_with_its_line() {
    loom::model(|| {
        Holder::all().count();
        let line = Some(std::panic::Location::caller());
        let holder = |address| {
            thread::spawn(move || {
                holds::add(Key::new(address, Shared), line);
                holds::add(Key::new(address + 8, Exclusive), line);
                holds::remove(Key::new(address, Shared));
            })
        };
        let threads = [holder(16), holder(32)];
        let listed = || Holder::all().flat_map(Holder::holds);
        assert!(listed().take(1).all(|(_, seen)| seen == line));
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        let mut left: Vec<_> = listed().map(|(key, _)| key.address()).collect();
        left.sort_unstable();
        assert_eq!(left, [24, 40]);
    });
}

#[test]
fn a_hold_can_be_ended_by_another_thread() {
    loom::model(|| {
        let (sent, kept) = (Key::new(16, Exclusive), Key::new(32, Exclusive));
        holds::add(sent, None);
        let receiver = thread::spawn(move || holds::remove(sent));
        holds::add(kept, None);
        receiver.join().unwrap();
        assert!(
            Holder::all()
                .flat_map(Holder::holds)
                .map(|(key, _)| key)
                .eq([kept])
        );
    });
}
