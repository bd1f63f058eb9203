//! The async locks beside `dlopen` and `fork`.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Waker};
use std::thread;

use spanlock::tokio::{Mutex, RwLock, Semaphore};

use crate::{child, loader};

#[test]
fn trying_a_lock_does_not_need_the_loaders_lock() {
    assert!(loader::finishes_during_dlopen(|| {
        assert!(Mutex::new(()).try_lock().is_ok() && RwLock::new(()).try_read().is_ok());
        let semaphore = Semaphore::new(2);
        assert!(semaphore.try_acquire_many(2).unwrap().split(1).is_some());
    }));
}

fn start(future: std::pin::Pin<&mut impl Future>) {
    assert!(
        future
            .poll(&mut Context::from_waker(Waker::noop()))
            .is_pending()
    );
}

#[test]
fn a_forked_child_sees_its_own_waits_and_none_of_the_parents() {
    static BUSY: Mutex<()> = Mutex::named("the parent's", ());
    static SHARED: Mutex<()> = Mutex::named("shared with the child", ());
    static DONE: AtomicBool = AtomicBool::new(false);

    let _held = (BUSY.try_lock().unwrap(), SHARED.try_lock().unwrap());
    let mut waiter = pin!(SHARED.lock());
    start(waiter.as_mut());
    let contend = thread::spawn(|| {
        while !DONE.load(Relaxed) {
            start(pin!(BUSY.lock()));
            let brief = Mutex::new(());
            let _guard = brief.try_lock();
            start(pin!(brief.lock()));
        }
    });
    for _ in 0..50 {
        child::in_a_child(|| {
            assert!(spanlock::live_locks().longest_wait().is_zero());
            let mut own = pin!(SHARED.lock());
            start(own.as_mut());
            assert!(format!("{:?}", spanlock::live_locks()).contains("waiters: 1,"));
        });
    }
    DONE.store(true, Relaxed);
    contend.join().unwrap();
}
