//! One wait for a std mutex and one for a pthread mutex, in code that names nothing of spanlock's.

use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use spanlock as _;

static STD: Mutex<()> = Mutex::new(());
static mut PTHREAD: libc::pthread_mutex_t = libc::PTHREAD_MUTEX_INITIALIZER;

pub fn run() {
    hold_std();
    hold_pthread();
}

/// Returns when a new thread has slept in `wait` for a while.
fn keep_waiting(wait: fn()) -> JoinHandle<()> {
    static ID: AtomicI32 = AtomicI32::new(0);
    ID.store(0, Relaxed);
    let waiter = thread::spawn(move || {
        // SAFETY: the call has no preconditions.
        ID.store(unsafe { libc::gettid() }, Relaxed);
        wait();
    });
    let stat = || std::fs::read_to_string(format!("/proc/self/task/{}/stat", ID.load(Relaxed)));
    while !stat().is_ok_and(|stat| stat.contains(") S ")) {
        thread::sleep(Duration::from_millis(1));
    }
    thread::sleep(Duration::from_millis(50));
    waiter
}

#[inline(never)]
fn hold_std() {
    let guard = STD.lock().unwrap();
    let waiter = keep_waiting(wait_for_std);
    drop(guard);
    waiter.join().unwrap();
}

#[inline(never)]
fn wait_for_std() {
    drop(STD.lock().unwrap());
    black_box(());
}

#[inline(never)]
fn hold_pthread() {
    // SAFETY: the mutex is initialized, and this thread unlocks what it has locked.
    let waiter = unsafe {
        assert_eq!(libc::pthread_mutex_lock(&raw mut PTHREAD), 0);
        let waiter = keep_waiting(wait_for_pthread);
        assert_eq!(libc::pthread_mutex_unlock(&raw mut PTHREAD), 0);
        waiter
    };
    waiter.join().unwrap();
}

#[inline(never)]
fn wait_for_pthread() {
    // SAFETY: as above.
    unsafe {
        assert_eq!(libc::pthread_mutex_lock(&raw mut PTHREAD), 0);
        assert_eq!(libc::pthread_mutex_unlock(&raw mut PTHREAD), 0);
    }
}
