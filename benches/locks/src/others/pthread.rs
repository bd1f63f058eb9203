//! C's locks.

use crate::contenders::{Mutex, RwLock};
use crate::uncontended::time_of_all;
use bench_worker::{Job, Report, Value};
use libc::{pthread_mutex_t, pthread_rwlock_t};
use std::cell::UnsafeCell;
use std::ffi::{CStr, c_int, c_void};
use std::hint::black_box;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

type Function<T> = unsafe extern "C" fn(*mut T) -> c_int;

pub struct CLock<T> {
    raw: UnsafeCell<T>,
    counter: UnsafeCell<u64>,
}
pub type CMutex = CLock<pthread_mutex_t>;
pub type CRwLock = CLock<pthread_rwlock_t>;

// SAFETY: only libc touches the lock, and the lock guards the counter.
unsafe impl<T> Sync for CLock<T> {}

impl<T> CLock<T> {
    fn new(raw: T) -> Self {
        let (raw, counter) = (raw.into(), 0.into());
        CLock { raw, counter }
    }

    /// # Safety
    /// These are libc's functions for this lock. A reader does not write through the guard.
    #[inline(always)]
    unsafe fn take(&self, lock: Function<T>, unlock: Function<T>) -> Guard<'_, T> {
        // SAFETY: the lock is initialized, and borrowed while it is held.
        assert_eq!(unsafe { lock(self.raw.get()) }, 0);
        Guard(self, unlock)
    }
}

struct Guard<'a, T>(&'a CLock<T>, Function<T>);

impl<T> Deref for Guard<'_, T> {
    type Target = u64;

    fn deref(&self) -> &u64 {
        // SAFETY: this thread holds the lock.
        unsafe { &*self.0.counter.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut u64 {
        // SAFETY: this thread holds the lock, and by the promise of `take` not as a reader.
        unsafe { &mut *self.0.counter.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: this thread holds the lock.
        assert_eq!(unsafe { self.1(self.0.raw.get()) }, 0);
    }
}

impl Default for CMutex {
    fn default() -> Self {
        CLock::new(libc::PTHREAD_MUTEX_INITIALIZER)
    }
}

impl Default for CRwLock {
    fn default() -> Self {
        CLock::new(libc::PTHREAD_RWLOCK_INITIALIZER)
    }
}

impl Mutex for CMutex {
    #[inline(always)]
    fn lock(&self) -> impl DerefMut<Target = u64> {
        // SAFETY: they are the mutex's functions.
        unsafe { self.take(libc::pthread_mutex_lock, libc::pthread_mutex_unlock) }
    }
}

impl RwLock for CRwLock {
    #[inline(always)]
    fn read(&self) -> impl Deref<Target = u64> {
        // SAFETY: they are the rwlock's functions, and the result cannot be written through.
        unsafe { self.take(libc::pthread_rwlock_rdlock, libc::pthread_rwlock_unlock) }
    }

    #[inline(always)]
    fn write(&self) -> impl DerefMut<Target = u64> {
        // SAFETY: they are the rwlock's functions.
        unsafe { self.take(libc::pthread_rwlock_wrlock, libc::pthread_rwlock_unlock) }
    }
}

/// How much longer an uncontended pair takes than it does by libc's own functions, for the kind that loses
/// most. The two take turns in one process, since a difference of two runs would be mostly noise.
pub fn extra_time(job: &Job) -> Report {
    // glibc's mutexes skip their atomic instructions until there has been a second thread.
    std::thread::spawn(|| ()).join().expect("it does nothing");
    macro_rules! extra {
        ($type:ty, $lock:ident, $unlock:ident) => {
            extra(
                &<$type>::default(),
                job,
                [
                    (libc::$lock, concat!(stringify!($lock), "\0")),
                    (libc::$unlock, concat!(stringify!($unlock), "\0")),
                ],
            )
        };
    }
    let [mutex, read, write] = [
        extra!(CMutex, pthread_mutex_lock, pthread_mutex_unlock),
        extra!(CRwLock, pthread_rwlock_rdlock, pthread_rwlock_unlock),
        extra!(CRwLock, pthread_rwlock_wrlock, pthread_rwlock_unlock),
    ];
    match (mutex, read, write) {
        (Some(mutex), Some(read), Some(write)) => {
            let pairs = job.scaled(PAIRS_A_TURN);
            let each = |time| Value::time_each(time, pairs);
            (Report::new(0).with("extra", each(mutex.max(read).max(write))))
                .with("extra_mutex", each(mutex))
        }
        _ => Report::skip("libc is linked statically"),
    }
}

const TURNS: usize = 15;
const PAIRS_A_TURN: usize = 300_000;

/// The median over the turns. `functions` lock and unlock, and come with their C names.
fn extra<T>(lock: &CLock<T>, job: &Job, functions: [(Function<T>, &str); 2]) -> Option<Duration> {
    let of_libc = |name: &str| {
        let name = CStr::from_bytes_with_nul(name.as_bytes()).ok()?;
        // SAFETY: the name is a C string, and that of a function of this type.
        unsafe {
            let found = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
            std::mem::transmute::<*mut c_void, Option<Function<T>>>(found)
        }
    };
    let theirs = [of_libc(functions[0].1)?, of_libc(functions[1].1)?];
    let time = |functions: [Function<T>; 2]| {
        let [take, release] = black_box(functions);
        // SAFETY: they are this lock's functions, and nothing is written.
        let pair = || drop(unsafe { lock.take(take, release) });
        time_of_all(job.scaled(PAIRS_A_TURN), pair)
    };
    let mut turns =
        [(); TURNS].map(|()| time(functions.map(|it| it.0)).saturating_sub(time(theirs)));
    turns.sort_unstable();
    Some(turns[TURNS / 2])
}
