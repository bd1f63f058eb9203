//! Waits that have not ended.

use std::thread;

use crate::decode::{self, Sample};
use crate::locks::{CMutex, CRwLock, for_each_lock, leaf};
use crate::{HOLD, Kind, asleep_in, eventually, turn};
use spanlock_sync::live::{Sight, Who, waited_locks};

macro_rules! tests {
    ($label:literal, $type:ty, |$lock:ident| $hold:expr, $wait:expr) => {
        #[inline(never)]
        fn waiter($lock: &$type) {
            drop($wait);
            // Otherwise the compiler merges the waiters of two modules.
            std::hint::black_box(module_path!());
        }

        #[test]
        fn a_waiter_is_listed_and_counted_while_it_waits() {
            let (_turn, $lock) = (crate::turn(), <$type>::default());
            std::thread::scope(|scope| {
                let _guard = $hold;
                super::check(
                    $label,
                    module_path!(),
                    crate::asleep_in(scope, || waiter(&$lock)),
                );
            });
        }
    };
}

for_each_lock!(tests);

fn check(label: &str, module: &str, waiter: i32) {
    thread::sleep(HOLD);
    let is_waiter = |who: &Who| matches!(who, Who::Thread { id, .. } if *id == waiter as u64);
    let locks = waited_locks();
    let mut waited = locks
        .iter()
        .filter(|lock| lock.waiters.iter().any(|it| is_waiter(&it.who)));
    let lock = waited.next().unwrap();
    assert_eq!((lock.kind, waited.count()), (label, 0));
    assert!(lock.waiters[0].waited.unwrap() >= HOLD);
    assert_ne!(lock.sight, Sight::Probable);

    let (block, function) = (decode::take(Kind::Block), format!("{module}::waiter"));
    let samples = block
        .of_lock(label)
        .filter(|sample| leaf(sample) == function);
    assert!(samples.map(Sample::delay).sum::<std::time::Duration>() >= HOLD);
}

#[test]
fn the_text_says_when_a_holder_cannot_be_known() {
    let (_turn, lock) = (turn(), std::sync::Mutex::new(()));
    thread::scope(|scope| {
        let _guard = lock.lock();
        asleep_in(scope, || drop(lock.lock()));
        thread::sleep(HOLD);
        let view = spanlock::live_locks();
        let text = view.to_string();
        let heading = format!(
            "std::sync::Mutex {:p}\n  no holder is known: this kind",
            &lock
        );
        assert!(text.contains(&heading), "{text}");
        assert!(view.longest_wait() >= HOLD && !view.has_deadlock());
    });
}

#[test]
#[cfg(target_env = "gnu")]
fn the_holder_of_a_pthread_lock_is_shown_where_it_is_now() {
    #[inline(never)]
    fn stuck_elsewhere(messages: std::sync::mpsc::Receiver<()>) {
        messages.recv().unwrap_err();
    }
    let (_turn, lock) = (turn(), CMutex::default());
    thread::scope(|scope| {
        let (_sender, messages) = std::sync::mpsc::channel();
        let holder = asleep_in(scope, || {
            let _guard = lock.lock();
            stuck_elsewhere(messages);
        });
        asleep_in(scope, || drop(lock.lock()));
        let text = spanlock::live_locks().to_string();
        let (_, listed) = text
            .split_once(&format!("pthread_mutex {:p}", &lock))
            .unwrap();
        let (held, _) = listed.split_once("1 waiting to lock").unwrap();
        assert!(held.contains(&format!("({holder})")), "{text}");
        assert!(held.contains("stuck_elsewhere"), "{text}");
    });
}

#[test]
#[cfg(target_env = "gnu")]
fn a_cycle_through_pthread_locks_and_ours_is_a_deadlock() {
    let _turn = turn();
    // Its threads end only with the process.
    crate::isolation::isolated(|| {
        let locks = Box::leak(Box::<(CMutex, CRwLock, spanlock::Mutex<()>)>::default());
        let (mutex, rwlock, ours) = &*locks;
        let all_hold = &*Box::leak(Box::new(std::sync::Barrier::new(3)));
        assert!(!spanlock::live_locks().has_deadlock());
        thread::spawn(|| drop((mutex.lock(), all_hold.wait(), rwlock.read())));
        thread::spawn(|| drop((rwlock.write(), all_hold.wait(), ours.lock())));
        thread::spawn(|| drop((ours.lock(), all_hold.wait(), mutex.lock())));
        eventually(|| spanlock::live_locks().has_deadlock());
    });
}
