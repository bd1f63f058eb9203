//! Where the two versions differ, and what they do together.

use std::thread;
use std::time::Duration;

#[test]
fn a_recursive_read_passes_a_waiting_writer_in_0_12() {
    static LOCK: v12::RwLock<u8> = v12::const_rwlock(0);
    let outer = LOCK.read();
    let writer = thread::spawn(|| *LOCK.write() = 1);
    while LOCK.try_read().is_some() {
        thread::yield_now();
    }
    assert!(LOCK.try_read_recursive().is_some());
    assert!(LOCK.try_read_recursive_for(Duration::ZERO).is_some());
    let inner = LOCK.read_recursive();
    drop(outer);
    assert_eq!(*inner, 0);
    drop(inner);
    writer.join().unwrap();
    assert_eq!(*LOCK.read(), 1);
}

#[test]
fn a_recursive_lock_lets_its_reader_in_again_in_0_13() {
    static LOCK: v13::RecursiveRwLock<u8> = v13::RecursiveRwLock::new(0);
    let outer = LOCK.read();
    let writer = thread::spawn(|| *LOCK.write() = 1);
    for _ in 0..20 {
        thread::sleep(Duration::from_millis(1));
        assert_eq!(LOCK.try_read().as_deref(), Some(&0));
    }
    drop(outer);
    writer.join().unwrap();
}

#[test]
fn only_0_13_asks_the_condition_again_after_a_timeout() {
    let first_time_only = |asked: &mut bool| !std::mem::replace(asked, true);
    let (old, new) = (v12::const_mutex(false), v13::Mutex::new(false));
    let old = v12::Condvar::new().wait_while_for(&mut old.lock(), first_time_only, Duration::ZERO);
    let new = v13::Condvar::new().wait_while_for(&mut new.lock(), first_time_only, Duration::ZERO);
    assert_eq!((old.timed_out(), new.timed_out()), (true, false));
}

#[cfg(feature = "deadlock_detection")]
#[test]
fn deadlocks_are_reported_once_each_and_mere_waits_never() {
    use std::collections::HashSet;
    use std::sync::Barrier;
    use std::time::Instant;

    static OLD: v12::Mutex<()> = v12::Mutex::new(());
    static NEW: v13::RwLock<()> = v13::RwLock::new(());
    static ALONE: v13::Mutex<()> = v13::Mutex::new(());
    static BOTH_HELD: Barrier = Barrier::new(3);

    fn old_then_new() {
        let _guards = (OLD.lock(), BOTH_HELD.wait(), NEW.write());
    }

    extern "C" fn relock_without_std(_: *mut libc::c_void) -> *mut libc::c_void {
        static FOREIGN: v12::Mutex<()> = v12::Mutex::new(());
        let _guards = (FOREIGN.lock(), FOREIGN.lock());
        unreachable!()
    }

    let (attributes, argument) = (std::ptr::null(), std::ptr::null_mut());
    // SAFETY: the thread uses only a static.
    unsafe { libc::pthread_create(&mut 0, attributes, relock_without_std, argument) };
    let pair = [
        thread::spawn(old_then_new),
        thread::spawn(|| drop((NEW.read(), BOTH_HELD.wait(), OLD.lock()))),
    ];
    BOTH_HELD.wait();
    let alone = thread::spawn(|| drop((ALONE.lock(), ALONE.lock())));
    let _bystander = thread::spawn(|| drop(OLD.lock()));

    let (mut found, deadline) = (Vec::new(), Instant::now() + Duration::from_secs(120));
    while found.len() < 3 {
        assert!(
            Instant::now() < deadline,
            "found {} of 3 deadlocks",
            found.len()
        );
        found.extend(v12::deadlock::check_deadlock());
        thread::sleep(Duration::from_millis(5));
    }
    assert!(v13::deadlock::check_deadlock().is_empty());

    found.sort_by_key(|group| (group.len(), group[0].thread_id() != alone.thread().id()));
    let ids = |index: usize| -> HashSet<_> {
        found[index]
            .iter()
            .map(|thread| thread.thread_id())
            .collect()
    };
    assert_eq!(HashSet::from([alone.thread().id()]), ids(0));
    assert_eq!(
        HashSet::from(pair.map(|handle| handle.thread().id())),
        ids(2)
    );
    assert!(ids(1).len() == 1 && ids(1).is_disjoint(&(&ids(0) | &ids(2))));
    let stacks = found[2]
        .iter()
        .map(|thread| format!("{:?}", thread.backtrace()));
    let stacks = stacks.collect::<String>();
    assert!(stacks.contains("old_then_new"), "{stacks}");
}

#[test]
fn a_threads_first_lock_does_not_need_the_loaders_lock() {
    assert!(crate::loader::finishes_during_dlopen(|| {
        drop(v13::Mutex::new(()).lock());
        drop(v12::RwLock::new(()).read_recursive());
    }));
}
