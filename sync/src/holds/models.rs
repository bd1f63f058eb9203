//! loom models of the lists and their pool.

use super::*;
use crate::state::Mode::{Exclusive, Shared};
use loom::thread;

fn model(body: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(move || {
        // Making a global orders threads in a way that a real static does not, so do it first.
        Holder::all().count();
        unlisted::remove(key(1));
        body();
    });
}

fn key(lock: usize) -> Key {
    Key::new(8 * lock, Exclusive)
}

fn exit_thread() {
    at_exit(std::ptr::null_mut());
}

fn listed() -> Vec<Key> {
    let holds = Holder::all().flat_map(Holder::holds);
    let mut keys = Vec::from_iter(holds.map(|(key, _)| key));
    keys.sort_by_key(|key| key.address());
    keys
}

#[test]
fn the_view_sees_each_hold_with_its_line() {
    model(|| {
        let line = Some(std::panic::Location::caller());
        let threads = [2, 4].map(|lock| {
            thread::spawn(move || {
                add(Key::new(8 * lock, Shared), line);
                add(key(lock + 1), line);
                remove(Key::new(8 * lock, Shared));
                exit_thread();
            })
        });
        let mut holds = Holder::all().flat_map(Holder::holds);
        assert!(holds.next().is_none_or(|(_, seen)| seen == line));
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        assert_eq!(listed(), [key(3), key(5)]);
    });
}

#[test]
fn no_two_threads_get_one_holder() {
    model(|| {
        let [first, second] = [(); 2].map(|()| pool::take().unwrap());
        [first, second].into_iter().for_each(|holder| {
            holder.adopt();
            pool::give_back(holder, holder.owner());
        });
        // The top of the stack leaves and comes back, with another holder under it.
        let other = thread::spawn(|| {
            let [returned, kept] = [(); 2].map(|()| pool::take().unwrap());
            returned.adopt();
            pool::give_back(returned, returned.owner());
            kept
        });
        let (own, kept) = (pool::take().unwrap(), other.join().unwrap());
        let mut taken = [own, kept, pool::take().unwrap()].map(std::ptr::from_ref);
        taken.sort_unstable();
        assert!(taken[0] != taken[1] && taken[1] != taken[2]);
    });
}

#[test]
fn a_hold_can_be_ended_by_another_thread() {
    model(|| {
        add(key(1), None);
        let receiver = thread::spawn(|| remove(key(1)));
        add(key(2), None);
        receiver.join().unwrap();
        assert_eq!(listed(), [key(2)]);
    });
}

#[test]
fn a_hold_that_begins_while_a_search_passes_can_still_be_found() {
    model(|| {
        Holder::current();
        let search = thread::spawn(|| pool::search_active(|_| None::<()>));
        add(key(1), None);
        search.join().unwrap();
        thread::spawn(|| remove(key(1))).join().unwrap();
        assert_eq!(listed(), []);
    });
}

#[test]
fn a_hold_can_be_ended_while_its_thread_exits() {
    model(|| {
        (1..=3).for_each(|lock| add(key(lock), None));
        let receiver = thread::spawn(|| [1, 3].map(key).map(remove));
        exit_thread();
        receiver.join().unwrap();
        assert_eq!(listed(), [key(2)]);
        assert!(!unlisted::remove(key(3)));
    });
}

/// The holder of a thread that is gone, and held `locks`.
fn left_behind(locks: &[usize]) -> &'static Holder {
    let holder = pool::take().unwrap();
    holder.adopt();
    assert!(locks.iter().all(|&lock| holder.list(key(lock), None)));
    holder
}

/// Gives both back at once, and checks that the pool then has two empty holders to hand out.
fn give_back_together(holders: [&'static Holder; 2]) {
    let owned = holders.map(|holder| (holder, holder.owner()));
    let threads =
        owned.map(|(holder, owner)| thread::spawn(move || pool::give_back(holder, owner)));
    threads
        .into_iter()
        .for_each(|thread| thread.join().unwrap());
    let [first, second] = [(); 2].map(|()| pool::take().unwrap());
    assert!(!std::ptr::eq(first, second) && first.is_empty() && second.is_empty());
}

#[test]
fn a_holder_that_two_threads_reclaim_is_freed_once() {
    model(|| give_back_together([left_behind(&[]); 2]));
}

#[test]
fn threads_that_exit_together_with_holds_displace_one_holder_each() {
    model(|| {
        for holder in [left_behind(&[1]), left_behind(&[2])] {
            pool::give_back(holder, holder.owner());
        }
        give_back_together([left_behind(&[3]), left_behind(&[4])]);
        assert_eq!(listed(), [key(3), key(4)]);
        assert!(unlisted::remove(key(1)) && unlisted::remove(key(2)));
    });
}
