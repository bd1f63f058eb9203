//! loom models of the real protocol. Only sleeping, the clock and the profiles are stand-ins.
//!
//! Every model checks exclusion (loom watches the guarded cell), lost wake-ups (loom reports a
//! deadlock), that the lock ends up free with no queue, and that delay is conserved.

#[path = "api/once.rs"]
mod once;

use crate::holds::{self, Holder};
use crate::inner::{InnerLock, LockClass};
use crate::lock::Lock;
use crate::policy::{LONGEST_AS_HEAD, STARVATION_THRESHOLD};
use crate::queue::for_each_waiter;
use crate::queue::{Condition, Outcome};
use crate::raw::{acquire, notify};
use crate::recorder::World;
use crate::state::Mode::{self, Exclusive, Recursive, Shared, Upgradable};
use crate::state::State;
use loom::cell::Cell;
use loom::thread;
use once::{Once, OnceState};
use std::cell::UnsafeCell;
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// How the clock and the sampling behave.
#[derive(Clone, Copy)]
struct Timing {
    tick: u64,
    threshold: u64,
    recording: bool,
}

/// Waiters queue at once, and never starve. Holds are short enough to be skipped.
const FAST: Timing = Timing {
    tick: 100,
    threshold: 0,
    recording: true,
};
/// Waiters queue at once, and are starving as soon as they park.
const SLOW: Timing = Timing {
    tick: LONGEST_AS_HEAD.0,
    threshold: 0,
    recording: true,
};
/// Waiters queue at once, and are starving only when they have lost to a barger.
const LOSING: Timing = Timing {
    tick: STARVATION_THRESHOLD.0,
    ..SLOW
};
/// Waiters spin first, and leave pending charges.
const SAMPLED: Timing = Timing {
    tick: 2_000,
    threshold: 2_000,
    recording: true,
};

/// Nothing is recorded, so `CONTENDED` is set only where a parked waiter needs it.
const OFF: Timing = Timing {
    recording: false,
    ..FAST
};

struct Locks {
    lock: Lock<true>,
    condition: Condition,
    value: Cell<u32>,
    inner: InnerLock<Cell<u32>>,
    once: Mortal<Once>,
}

/// Memory that a model frees and uses again. loom reports any access to the new value's atomics
/// that is not ordered after their making.
struct Mortal<T>(UnsafeCell<T>);

impl<T> Mortal<T> {
    fn get(&self) -> &T {
        // SAFETY: the model's threads take turns on one real thread, and the memory stays valid.
        unsafe { &*self.0.get() }
    }

    fn reuse(&self, value: T) {
        // SAFETY: as in `get`. That nobody uses the old value any more is what the model checks.
        unsafe { self.0.get().write(value) };
    }
}

type Body = fn(&Locks);

/// Runs each body on a thread of its own, in every order with up to `preemptions` forced switches.
/// Then runs `check`.
fn model(timing: Timing, preemptions: usize, bodies: &'static [Body], check: Body) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.max_branches = 5_000;
    let contended = std::sync::Arc::new(AtomicUsize::new(0));
    let count = contended.clone();
    builder.check(move || {
        let world = World::new(timing.tick, timing.threshold);
        world.set_recording(timing.recording);
        let locks = Rc::new(Locks {
            lock: Lock::new(),
            condition: Condition::new(),
            value: Cell::new(0),
            inner: InnerLock::new(Cell::new(0)),
            once: Mortal(Once::new().into()),
        });
        // Making a global orders threads in a way that a real static does not, so do it first.
        for_each_waiter(|_| ());
        Holder::all().count();
        let spawn = |&body: &Body| {
            let (world, locks) = (world.clone(), locks.clone());
            thread::spawn(move || {
                world.enter("other");
                holds::go_unlisted();
                body(&locks);
            })
        };
        let threads: Vec<_> = bodies[1..].iter().map(spawn).collect();
        holds::go_unlisted();
        bodies[0](&locks);
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());

        check(&locks);
        assert_eq!(locks.lock.state(), State::FREE);
        for_each_waiter(|_| panic!("a waiter was left in a queue"));
        // With sampling, the two agree only on average.
        if timing.threshold == 0 {
            assert_eq!(world.mutex().total(), world.block().total());
        }
        count.fetch_add(usize::from(world.block().total() != 0), Relaxed);
    });
    assert_eq!(
        contended.load(Relaxed) != 0,
        timing.recording && crate::PROFILED
    );
}

/// A deadline that only the model's futex lets pass.
fn some_time() -> Option<Instant> {
    Some(Instant::now() + Duration::from_secs(3_600))
}

impl Locks {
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

    fn hold(&self, mode: Mode) {
        self.lock.lock(mode);
        self.finish(mode);
    }

    fn hold_in_time(&self, mode: Mode) {
        if self.lock.lock_until(mode, some_time) {
            self.finish(mode);
        }
    }

    fn hold_fairly(&self, mode: Mode) {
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

const WRITE: Body = |locks| locks.hold(Exclusive);
const READ: Body = |locks| locks.hold(Shared);
const NOTHING: Body = |_| ();

fn value_is<const VALUE: u32>(locks: &Locks) {
    assert_eq!(locks.value.get(), VALUE);
}

#[test]
fn mutex_with_a_barger() {
    const TWICE: Body = |locks| (0..2).for_each(|_| locks.hold(Exclusive));
    for timing in [FAST, SLOW, SAMPLED, OFF] {
        model(timing, 4, &[TWICE, WRITE], value_is::<3>);
    }
}

#[test]
fn a_waiter_that_has_lost_is_handed_the_lock() {
    const THRICE: Body = |locks| (0..3).for_each(|_| locks.hold(Exclusive));
    model(LOSING, 3, &[THRICE, WRITE], value_is::<4>);
    model(LOSING, 3, &[THRICE, READ], value_is::<3>);
}

#[test]
fn a_waiter_that_backs_off_still_gets_in() {
    const BACK_OFF: Body = |locks| {
        acquire::assume_thrashing();
        locks.hold(Exclusive);
    };
    model(SAMPLED, 4, &[BACK_OFF, BACK_OFF], value_is::<2>);
    model(SAMPLED, 2, &[READ, BACK_OFF, BACK_OFF], value_is::<2>);
}

#[test]
fn mutex_with_three_threads() {
    for timing in [FAST, SLOW, OFF] {
        model(timing, 3, &[WRITE, WRITE, WRITE], value_is::<3>);
    }
}

#[test]
fn mutex_timeout_passes_the_wake_up_on() {
    for timing in [FAST, SLOW, OFF] {
        model(
            timing,
            3,
            &[WRITE, |locks| locks.hold_in_time(Exclusive), WRITE],
            NOTHING,
        );
    }
}

#[test]
fn fair_unlock_races_with_a_timeout() {
    const FAIR: Body = |locks| locks.hold_fairly(Exclusive);
    model(
        FAST,
        5,
        &[FAIR, |locks| locks.hold_in_time(Exclusive)],
        NOTHING,
    );
    model(FAST, 2, &[FAIR, READ, WRITE], value_is::<2>);
}

#[test]
fn readers_and_a_writer() {
    for timing in [FAST, SLOW, SAMPLED, OFF] {
        model(timing, 2, &[READ, WRITE, READ], value_is::<1>);
    }
    model(FAST, 2, &[READ, WRITE, WRITE], value_is::<2>);
}

#[test]
fn a_writer_that_gives_up_lets_readers_in() {
    const TRY_WRITE: Body = |locks| locks.hold_in_time(Exclusive);
    for timing in [FAST, OFF] {
        model(timing, 2, &[READ, TRY_WRITE, READ], NOTHING);
        model(timing, 4, &[READ, TRY_WRITE], NOTHING);
    }
}

#[test]
fn upgrade_keeps_writers_out() {
    for timing in [FAST, SLOW, OFF] {
        model(
            timing,
            2,
            &[|locks| locks.upgrade(|| None), READ, WRITE],
            value_is::<2>,
        );
    }
    model(
        FAST,
        2,
        &[|locks| locks.upgrade(some_time), READ, READ],
        NOTHING,
    );
}

#[test]
fn downgrade_wakes_readers() {
    const DOWNGRADE: Body = |locks| {
        locks.lock.lock(Exclusive);
        locks.touch(Exclusive);
        // SAFETY: it was locked just above.
        unsafe { locks.lock.downgrade(Exclusive, Shared) };
        locks.finish(Shared);
    };
    for timing in [FAST, SLOW, OFF] {
        model(timing, 2, &[DOWNGRADE, READ, WRITE], value_is::<2>);
    }
}

#[test]
fn a_recursive_read_passes_a_waiting_writer() {
    const READ_TWICE: Body = |locks| {
        locks.lock.lock(Recursive);
        locks.hold(Recursive);
        locks.finish(Recursive);
    };
    model(FAST, 3, &[READ_TWICE, WRITE], value_is::<1>);
}

#[test]
fn a_reader_may_enter_while_the_last_one_unlocks() {
    const PASS: Body = |locks| locks.hold(Recursive);
    for timing in [FAST, OFF] {
        model(timing, 2, &[PASS, WRITE, PASS], value_is::<1>);
    }
}

#[test]
fn condvar_loses_no_notification() {
    const AWAIT: Body = |locks| _ = locks.await_value(None);
    const NOTIFY_ALL: Body = |locks| {
        locks.hold(Exclusive);
        notify(&locks.condition, usize::MAX);
    };
    model(FAST, 4, &[AWAIT, NOTIFY_ALL], NOTHING);
    model(FAST, 2, &[AWAIT, AWAIT, NOTIFY_ALL], NOTHING);
}

#[test]
fn condvar_counts_a_waiter_as_notified_or_timed_out_but_not_both() {
    thread_local!(static BALANCE: std::cell::Cell<isize> = const { std::cell::Cell::new(0) });
    const AWAIT: Body = |locks| {
        let notified = locks.await_value(some_time());
        BALANCE.set(BALANCE.get() - isize::from(notified));
    };
    const NOTIFY: Body = |locks| {
        locks.hold(Exclusive);
        let notified = notify(&locks.condition, 1);
        BALANCE.set(BALANCE.get() + notified as isize);
    };
    model(FAST, 4, &[AWAIT, NOTIFY], |_| assert_eq!(BALANCE.get(), 0));
}

#[test]
fn a_wake_up_that_is_left_to_the_unlock_is_never_lost() {
    const AWAIT: Body = |locks| _ = locks.await_value(None);
    const AWAIT_IN_TIME: Body = |locks| _ = locks.await_value(some_time());
    const NOTIFY_HOLDING: Body = |locks| {
        locks.lock.lock(Exclusive);
        notify(&locks.condition, usize::MAX);
        locks.finish(Exclusive);
    };
    const NOTIFY_LATER: Body = |locks| {
        locks.hold(Exclusive);
        notify(&locks.condition, 1);
    };
    for timing in [SLOW, OFF] {
        model(timing, 3, &[AWAIT_IN_TIME, NOTIFY_HOLDING], NOTHING);
    }
    model(SLOW, 2, &[AWAIT, AWAIT, NOTIFY_HOLDING], NOTHING);
    // The hold that the wake-up is left to is a third thread's.
    const READ_EXCLUSIVELY: Body = |locks| {
        locks.lock.lock(Exclusive);
        // SAFETY: it was locked just above.
        unsafe { locks.lock.unlock(Exclusive) };
    };
    model(OFF, 2, &[AWAIT, NOTIFY_LATER, READ_EXCLUSIVELY], NOTHING);
}

#[test]
fn inner_lock() {
    static CLASS: LockClass = LockClass {
        name: "inner",
        rank: 0,
        global: false,
    };
    const ADD: Body = |locks| {
        let value = locks.inner.lock(&CLASS);
        value.set(value.get() + 1);
    };
    model(FAST, 3, &[ADD, ADD, ADD], |locks| {
        assert_eq!(locks.inner.lock(&CLASS).get(), 3)
    });
}

/// Takes a lock in `mode`, and has `unlock` give it up. The other thread frees the lock as
/// soon as it has had it after that.
fn freed_by_the_next_holder(mode: Mode, unlock: unsafe fn(&Lock<true>, Mode)) {
    for timing in [FAST, SLOW, SAMPLED, OFF] {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound = Some(3);
        builder.check(move || {
            let world = World::new(timing.tick, timing.threshold);
            world.set_recording(timing.recording);
            for_each_waiter(|_| ());
            Holder::all().count();
            holds::go_unlisted();
            let lock = Rc::new(Mortal(Lock::<true>::new().into()));
            lock.get().lock(mode);
            let last = lock.clone();
            let writer = thread::spawn(move || {
                world.enter("other");
                holds::go_unlisted();
                last.get().lock(Exclusive);
                // SAFETY: it was locked just above.
                unsafe { last.get().unlock(Exclusive) };
                last.reuse(Lock::new());
            });
            // SAFETY: it was locked in `mode` above.
            unsafe { unlock(lock.get(), mode) };
            writer.join().unwrap();
        });
    }
}

#[test]
fn no_unlock_touches_a_lock_that_it_has_freed() {
    for mode in [Shared, Upgradable, Exclusive] {
        freed_by_the_next_holder(mode, Lock::unlock);
        freed_by_the_next_holder(mode, Lock::unlock_fair);
    }
    // SAFETY: the caller holds the lock in `mode`, and then as a reader.
    freed_by_the_next_holder(Exclusive, |lock, mode| unsafe {
        lock.downgrade(mode, Shared);
        lock.unlock(Shared);
    });
}

const INITIALISE: Body = |locks| {
    locks.once.get().call_once(|| locks.touch(Exclusive));
    assert!(locks.once.get().is_completed());
    value_is::<1>(locks);
};

#[test]
fn once_runs_one_closure_and_shows_it_to_all() {
    const WAIT: Body = |locks| {
        locks.once.get().wait();
        assert!(locks.once.get().is_completed());
        value_is::<1>(locks);
    };
    for timing in [FAST, SLOW] {
        model(timing, 2, &[INITIALISE, INITIALISE, WAIT], NOTHING);
    }
}

#[test]
fn whoever_sees_a_once_completed_may_free_it() {
    const FREE: Body = |locks| {
        if locks.once.get().is_completed() {
            value_is::<1>(locks);
            locks.once.reuse(Once::new());
        }
    };
    const CALL: Body = |locks| locks.once.get().call_once(|| locks.touch(Exclusive));
    const CALL_AND_FREE: Body = |locks| {
        if locks.once.get().state() == OnceState::InProgress {
            locks.once.get().call_once(|| unreachable!());
            locks.once.reuse(Once::new());
        }
    };
    model(OFF, 4, &[CALL, FREE], NOTHING);
    model(OFF, 4, &[CALL, CALL_AND_FREE], NOTHING);
}
