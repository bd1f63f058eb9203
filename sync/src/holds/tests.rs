//! The work of the lists does not grow with the number of threads.

use super::*;
use crate::state::Mode::Exclusive;
use std::sync::mpsc;
use std::thread;

/// How many holders `work` looks at.
fn visits(work: impl FnOnce()) -> usize {
    let before = pool::VISITS.with(Cell::get);
    work();
    pool::VISITS.with(Cell::get) - before
}

fn is_listed(key: Key) -> bool {
    (Holder::all().flat_map(Holder::holds)).any(|(held, _)| held == key)
}

#[test]
fn first_locks_and_sent_guards_cost_the_same_among_many_threads() {
    const THREADS: usize = 1_000;
    // No real lock lies this low. Other tests' threads add to the counts.
    let key = |number: usize| Key::new(8 + 8 * number, Exclusive);
    let (done, is_done) = mpsc::channel();
    let start = |number| {
        let (done, (go, turns)) = (done.clone(), mpsc::channel::<()>());
        let lock = move || {
            for () in turns {
                done.send(visits(|| add(key(number), None))).unwrap();
            }
        };
        let small = thread::Builder::new().stack_size(64 << 10);
        small.spawn(lock).unwrap();
        go
    };
    let threads = Vec::from_iter((0..THREADS).map(start));
    let (mut locking, mut unlocking) = (0, 0);
    for number in (0..THREADS).chain((0..THREADS).rev()) {
        threads[number].send(()).unwrap();
        locking += is_done.recv().unwrap();
        unlocking += visits(|| remove(key(number)));
    }
    assert!(!(0..THREADS).step_by(100).map(key).any(is_listed));
    assert!(locking < 20 * THREADS, "{locking}");
    assert!(unlocking < 100 * THREADS, "{unlocking}");

    // Most of these are in no slot.
    let keys = move || (THREADS..2 * THREADS).map(key);
    let sender = thread::spawn(move || keys().for_each(|key| add(key, None)));
    sender.join().unwrap();
    let unlocking = visits(|| keys().for_each(remove));
    assert!(!keys().take(SLOTS).any(is_listed));
    assert!(unlocking < 100 * THREADS, "{unlocking}");
}

#[test]
fn threads_whose_guards_were_sent_do_not_displace_one_that_leaked_its_own() {
    let [leaked, sent] = [1, 2].map(|number| Key::new((1 << 15) + 8 * number, Exclusive));
    let lock_and_exit = |key| thread::spawn(move || add(key, None)).join().unwrap();
    lock_and_exit(leaked);
    for _ in 0..2 * pool::MAX_ABANDONED {
        lock_and_exit(sent);
        remove(sent);
    }
    assert!(is_listed(leaked) && !is_listed(sent));
}
