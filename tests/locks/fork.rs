//! The locks across a fork, with and without profiling.

use super::*;
use spanlock::{Condvar, Mutex, RawMutex};
use std::thread;

#[test]
fn the_child_of_a_fork_forgets_the_parents_waiters() {
    static LOCK: Mutex<u32> = Mutex::from_raw(RawMutex::named("forked"), 0);
    static CHANGED: Condvar = Condvar::new();
    crate::isolation::isolated(|| {
        let guard = LOCK.lock();
        let waiters = [(); 3].map(|()| {
            let named = thread::Builder::new().name("forked".to_owned());
            named.spawn(|| drop(LOCK.lock())).unwrap()
        });
        until_waiting("forked", 3);
        // SAFETY: the child uses only our locks, the allocator and new threads, and ends with `_exit`.
        let child = unsafe { libc::fork() };
        if child == 0 {
            // SAFETY: this ends a child that hangs.
            unsafe { libc::alarm(300) };
            // A fair unlock would pass the lock to a thread that does not exist here.
            spanlock::MutexGuard::unlock_fair(guard);
            let count = || {
                let mut guard = LOCK.lock();
                thread::sleep(Duration::from_millis(2));
                *guard += 1;
                CHANGED.notify_all();
            };
            let mut guard = LOCK.lock();
            (0..3).for_each(|_| _ = thread::spawn(count));
            let timed_out = LOCK.try_lock_for(Duration::from_millis(5)).is_none();
            CHANGED.wait_while(&mut guard, |count| *count < 3);
            // SAFETY: the child must not run the test harness's exit code.
            unsafe { libc::_exit(i32::from(*guard != 3 || !timed_out)) };
        }
        drop(guard);
        waiters
            .into_iter()
            .for_each(|waiter| waiter.join().unwrap());
        let mut status = -1;
        // SAFETY: `status` is a valid place for the result.
        assert_eq!(unsafe { libc::waitpid(child, &raw mut status, 0) }, child);
        assert_eq!(status, 0);
    });
}
