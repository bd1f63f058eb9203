// Included by behaviour.rs, which supplies `locks`.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;

use locks::*;
use tokio::task::{JoinSet, yield_now};

fn poll<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

#[tokio::test]
async fn mapped_mutex_guards_hold_the_lock_until_dropped() {
    static LOCK: Mutex<(u8, [u8; 2])> = Mutex::const_new((0, [0; 2]));
    let guard = MutexGuard::try_map(LOCK.lock().await, |_| None::<&mut u8>).unwrap_err();
    assert!(std::ptr::eq(MutexGuard::mutex(&guard), &LOCK));
    let array = MutexGuard::map(guard, |value| &mut value.1);
    let mut byte = MappedMutexGuard::try_map(array, |array| array.last_mut()).unwrap();
    *byte = 9;
    let error: tokio::sync::TryLockError = LOCK.try_lock().unwrap_err();
    assert_eq!(error.to_string(), "operation would block");
    assert_eq!(format!("{byte} {LOCK:?}"), "9 Mutex { data: <locked> }");
    drop(byte);
    assert_eq!(format!("{LOCK:?}"), "Mutex { data: (0, [0, 9]) }");
}

#[tokio::test]
async fn owned_mutex_guards_keep_an_unsized_lock_alive() {
    let lock: Arc<Mutex<[u8]>> = Arc::new(Mutex::from([1, 2, 3]));
    let weak = Arc::downgrade(&lock);
    let guard = lock.lock_owned().await;
    assert!(
        OwnedMutexGuard::mutex(&guard)
            .clone()
            .try_lock_owned()
            .is_err()
    );
    let tail = OwnedMutexGuard::map(guard, |all| &mut all[1..]);
    let last = OwnedMappedMutexGuard::map(tail, |tail| &mut tail[1]);
    assert_eq!((*last, weak.strong_count()), (3, 1));
    drop(last);
    assert_eq!(weak.strong_count(), 0);
}

#[tokio::test]
async fn a_downgrade_admits_readers_and_no_writer() {
    let lock = Arc::new(RwLock::<(u8, u8)>::default());
    let mut writer = lock.write().await;
    writer.1 = 5;
    let (mut reader, mut next_writer) = (pin!(lock.read()), pin!(lock.clone().write_owned()));
    assert!(poll(reader.as_mut()).is_pending() && poll(next_writer.as_mut()).is_pending());
    let writer = RwLockWriteGuard::try_downgrade_map(writer, |_| None::<&u8>).unwrap_err();
    assert!(poll(reader.as_mut()).is_pending());
    let part = RwLockReadGuard::map(writer.downgrade(), |value| &value.1);
    assert_eq!((*part, reader.await.1), (5, 5));
    assert!(poll(next_writer.as_mut()).is_pending() && lock.try_read().is_err());
    drop(part);

    let part = OwnedRwLockWriteGuard::downgrade_map(next_writer.await, |value| &value.1);
    assert!(Arc::ptr_eq(OwnedRwLockReadGuard::rwlock(&part), &lock));
    assert!(lock.clone().try_read_owned().is_ok() && lock.try_write().is_err());
    drop(part);
    assert!(lock.try_write().is_ok());
}

#[tokio::test]
async fn mapped_write_guards_exclude_readers() {
    let lock = Arc::new(RwLock::new((1, 2)));
    let whole = RwLockWriteGuard::into_mapped(lock.write().await);
    *RwLockMappedWriteGuard::map(whole, |value| &mut value.0) = 3;
    let whole = OwnedRwLockWriteGuard::into_mapped(lock.clone().try_write_owned().unwrap());
    let mut part = OwnedRwLockMappedWriteGuard::map(whole, |value| &mut value.1);
    *part = 4;
    assert_eq!(format!("{lock:?}"), "RwLock { data: <locked> }");
    drop(part);
    let mut lock = Arc::into_inner(lock).unwrap();
    lock.get_mut().0 += 10;
    assert_eq!(lock.into_inner(), (13, 4));
}

#[test]
fn the_reader_limit_holds() {
    static LOCK: RwLock<()> = RwLock::const_with_max_readers((), 2);
    let readers = (LOCK.try_read().unwrap(), LOCK.try_read().unwrap());
    assert!(LOCK.try_read().is_err());
    drop(readers);
    let reader = LOCK.try_write().unwrap().downgrade();
    assert!(LOCK.try_read().is_ok());
    drop(reader);
}

#[test]
#[should_panic = "a RwLock may not be created with 0 readers"]
fn a_lock_for_no_readers_is_refused() {
    RwLock::with_max_readers((), 0);
}

#[tokio::test]
async fn permits_split_merge_and_are_forgotten() {
    let semaphore = Arc::new(Semaphore::new(10));
    let mut six = semaphore.clone().acquire_many_owned(6).await.unwrap();
    assert!(six.split(7).is_none());
    let two = six.split(2).unwrap();
    assert_eq!((six.num_permits(), two.num_permits()), (4, 2));
    two.forget();
    six.merge(semaphore.clone().try_acquire_owned().unwrap());
    assert_eq!(
        (six.num_permits(), six.semaphore().available_permits()),
        (5, 3)
    );
    assert_eq!(
        semaphore.try_acquire_many(4).unwrap_err(),
        TryAcquireError::NoPermits
    );
    drop(six);
    assert_eq!(semaphore.forget_permits(20), 8);
    assert_eq!(semaphore.acquire_many(0).await.unwrap().num_permits(), 0);
}

#[test]
#[should_panic = "merging permits from different semaphore instances"]
fn permits_of_two_semaphores_do_not_merge() {
    let (one, other) = (Semaphore::new(1), Semaphore::const_new(1));
    one.try_acquire()
        .unwrap()
        .merge(other.try_acquire().unwrap());
}

#[test]
fn closing_fails_waiters_and_later_callers() {
    let semaphore = Semaphore::new(0);
    thread::scope(|scope| {
        let blocked = scope.spawn(|| semaphore.blocking_acquire().is_err());
        let mut waiter = pin!(semaphore.acquire());
        assert!(poll(waiter.as_mut()).is_pending());
        semaphore.close();
        assert!(matches!(poll(waiter), Poll::Ready(Err(_))) && blocked.join().unwrap());
    });
    assert!(semaphore.is_closed());
    assert_eq!(
        semaphore.try_acquire().unwrap_err(),
        TryAcquireError::Closed
    );
}

#[tokio::test]
#[should_panic = "Cannot block the current thread from within a runtime"]
async fn blocking_in_a_task_panics_even_on_a_free_lock() {
    drop(Mutex::new(()).blocking_lock());
}

#[tokio::test]
async fn a_task_that_only_locks_still_lets_others_run() {
    let done = Arc::new(AtomicBool::new(false));
    let set = done.clone();
    tokio::spawn(async move { set.store(true, SeqCst) });
    let lock = Mutex::new(0);
    while !done.load(SeqCst) {
        let mut turns = lock.lock().await;
        *turns += 1;
        assert!(*turns < 10_000, "the other task starves");
    }
}

/// Runs a closure when woken.
struct OnWake<F>(F);

impl<F: Fn()> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

#[test]
fn only_the_latest_waker_is_woken_and_it_may_use_the_lock() {
    static LOCK: Semaphore = Semaphore::const_new(1);
    static WOKEN: AtomicUsize = AtomicUsize::new(0);
    let holder = LOCK.try_acquire().unwrap();
    let mut waiter = pin!(LOCK.acquire());
    for mark in [1, 10] {
        let waker = Waker::from(Arc::new(OnWake(move || {
            WOKEN.fetch_add(mark, SeqCst);
            LOCK.add_permits(1);
            drop(LOCK.try_acquire().unwrap());
        })));
        assert!(
            waiter
                .as_mut()
                .poll(&mut Context::from_waker(&waker))
                .is_pending()
        );
    }
    drop(holder);
    assert_eq!(WOKEN.load(SeqCst), 10);
    assert!(poll(waiter).is_ready());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn exclusion_survives_cancellation_migration_and_blocking_callers() {
    let lock = Arc::new(RwLock::new((0, 0)));
    let mut tasks = JoinSet::new();
    for seed in 0..16 {
        let lock = lock.clone();
        tasks.spawn(async move {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut written = 0;
            for _ in 0..300 {
                if random.bool() {
                    let value = lock.read().await;
                    yield_now().await;
                    assert_eq!(value.0, value.1);
                } else if random.bool() {
                    let mut given_up = pin!(lock.write());
                    drop(poll_fn(|context| Poll::Ready(given_up.as_mut().poll(context))).await);
                    yield_now().await;
                } else {
                    let mut value = lock.clone().write_owned().await;
                    value.0 += 1;
                    yield_now().await;
                    value.1 += 1;
                    written += 1;
                }
            }
            written
        });
    }
    let blocking = lock.clone();
    tasks.spawn_blocking(move || {
        for _ in 0..300 {
            let mut value = blocking.blocking_write();
            *value = (value.0 + 1, value.1 + 1);
        }
        300
    });
    let written = tasks.join_all().await.into_iter().sum();
    assert_eq!(*lock.try_write().unwrap(), (written, written));
}
