//! One suite, run on std's locks and on ours.

macro_rules! suite {
    ($name:ident, $($library:ident)::+) => {
        mod $name {
            use std::panic::catch_unwind;
            use std::sync::Arc;
            use std::thread;
            use std::time::Duration;
            use $($library)::+::{Condvar, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard, TryLockError};

            fn panic_holding<G>(take: impl FnOnce() -> G + std::panic::UnwindSafe) {
                let result = catch_unwind(|| {
                    let _guard = take();
                    panic!("on purpose");
                });
                assert!(result.is_err());
            }

            #[test]
            fn a_panic_poisons_a_mutex_until_it_is_cleared() {
                let mut lock = Mutex::new(1);
                panic_holding(|| lock.lock());
                assert_eq!(*lock.lock().unwrap_err().into_inner(), 1);
                assert!(matches!(lock.try_lock(), Err(TryLockError::Poisoned(_))));
                assert!(lock.is_poisoned() && lock.get_mut().is_err());
                assert_eq!(format!("{lock:?}"), "Mutex { data: 1, poisoned: true, .. }");
                lock.clear_poison();
                let guard = lock.lock().unwrap();
                assert!(matches!(lock.try_lock(), Err(TryLockError::WouldBlock)));
                assert_eq!(format!("{guard} {guard:?}"), "1 1");
                drop(guard);
                assert_eq!(lock.into_inner().unwrap(), 1);
            }

            #[test]
            fn a_lock_taken_during_a_panic_is_not_poisoned() {
                struct Tidy<'a>(&'a Mutex<u32>);
                impl Drop for Tidy<'_> {
                    fn drop(&mut self) {
                        *self.0.lock().unwrap() += 1;
                    }
                }
                let lock = Mutex::default();
                panic_holding(|| Tidy(&lock));
                assert_eq!(lock.into_inner().unwrap(), 1);
            }

            #[test]
            fn only_a_writer_poisons_an_rwlock() {
                let lock = RwLock::from(1);
                panic_holding(|| lock.read());
                panic_holding(|| RwLockWriteGuard::downgrade(lock.write().unwrap()));
                assert!(!lock.is_poisoned());
                panic_holding(|| lock.write());
                assert!(lock.read().is_err() && lock.write().is_err());
                assert!(matches!(lock.try_read(), Err(TryLockError::Poisoned(_))));
                assert!(matches!(lock.try_write(), Err(TryLockError::Poisoned(_))));
                assert!(lock.into_inner().is_err());
            }

            #[test]
            fn a_condvar_reports_timeouts_and_poison() {
                let (lock, wake, moment) = (Mutex::new(false), Condvar::new(), Duration::from_millis(2));
                let guard = lock.lock().unwrap();
                let (guard, result) = wake.wait_timeout_while(guard, moment, |_| true).unwrap();
                assert!(result.timed_out());
                let (guard, result) = wake.wait_timeout_while(guard, Duration::MAX, |_| false).unwrap();
                assert!(!result.timed_out());
                thread::scope(|scope| {
                    scope.spawn(|| {
                        panic_holding(|| lock.lock().map(|mut guard| (*guard = true, guard)));
                        wake.notify_all();
                    });
                    let error = wake.wait_while(guard, |done| !*done).unwrap_err();
                    assert!(wake.wait_timeout(error.into_inner(), moment).is_err());
                });
            }

            #[test]
            fn values_may_be_unsized_and_read_guards_are_covariant() {
                fn shorten<'a>(guard: RwLockReadGuard<'a, &'static str>) -> RwLockReadGuard<'a, &'a str> {
                    guard
                }
                let bytes: Arc<Mutex<[u8]>> = Arc::new(Mutex::new([1, 2]));
                assert_eq!(bytes.lock().unwrap().len(), 2);
                assert_eq!(*shorten(RwLock::new("text").read().unwrap()), "text");
            }
        }
    };
}

suite!(reference, std::sync);
suite!(ours, crate::poison);
