//! loom models of the accounts.

use super::accounts::{self, Doubt, Sleeper};
use loom::cell::UnsafeCell;
use loom::thread;
use spanlock_base::clock::Nanos;
use spanlock_profiler::sleeps::ForeignLock::StdMutex;
use std::rc::Rc;

const LOCK: usize = 0x1000;
const OTHER: usize = 0x2000;

fn model(test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.check(move || {
        // loom makes a static at its first use, which must not be one thread's of several.
        assert!(accounts::end_hold(LOCK, at(0)).is_none() && !accounts::may_have_sleepers(LOCK));
        test();
        assert!(!accounts::may_have_sleepers(LOCK));
    });
}

fn at(time: u64) -> Nanos {
    Nanos(time << 10)
}

/// Waits from `from` to `to`, and returns what no holder was charged.
fn wait(lock: usize, from: u64, to: u64) -> u64 {
    let sleeper = Sleeper::join((lock, lock), (StdMutex, Doubt::NONE), at(from)).unwrap();
    sleeper.leave(at(to), false).delay.0 >> 10
}

#[test]
fn all_waiting_is_charged_once_while_entries_open_and_close() {
    for second in [|| wait(LOCK, 10, 50), || wait(OTHER, 10, 50)] {
        model(move || {
            let second = thread::spawn(second);
            let holder = thread::spawn(|| accounts::end_hold(LOCK, at(20)).delay.0 >> 10);
            let first = wait(LOCK, 0, 30);
            assert_eq!(first + second.join().unwrap() + holder.join().unwrap(), 70);
        });
    }
}

#[test]
fn a_waker_reads_a_lock_only_while_a_sleeper_keeps_it_alive() {
    for (futex, wakers) in [(LOCK, 2), (OTHER, 1)] {
        model(move || {
            let memory = Rc::new(UnsafeCell::new(()));
            let sleeper = Sleeper::join((LOCK, futex), (StdMutex, Doubt(1)), at(0)).unwrap();
            let wakers = Vec::from_iter((0..wakers).map(|_| {
                let memory = Rc::clone(&memory);
                let confirm = move |_, _| memory.with(|_| Some(StdMutex));
                let charge = |(_, lock)| accounts::end_hold(lock, at(10));
                thread::spawn(move || accounts::waking(futex, confirm).map(charge))
            }));
            let rest = sleeper.leave(at(20), false);
            memory.with_mut(|_| ());
            let charges = wakers
                .into_iter()
                .map(|waker| waker.join().unwrap().map_or(0, |it| it.delay.0));
            assert_eq!(rest.delay.0 + charges.sum::<u64>(), at(20).0);
            let next = Sleeper::join((LOCK, futex), (StdMutex, Doubt(1)), at(30)).unwrap();
            assert_eq!(next.verdict(), None);
            assert_eq!(next.leave(at(31), false).delay, at(1));
        });
    }
}
