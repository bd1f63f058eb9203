//! What only the stand-in for parking_lot 0.12 has.

use lock_api_0_4 as lock_api;
use parking_lot_0_12 as parking_lot;

include!("common.rs");

methods! {
    impl[] Condvar {
        const fn new() -> Condvar;
        fn notify_one(this: &Condvar) -> bool;
        fn notify_all(this: &Condvar) -> usize;
        fn wait<T>(this: &Condvar, guard: &mut MutexGuard<'_, T>) where { T: ?Sized };
        fn wait_until<T>(this: &Condvar, guard: &mut MutexGuard<'_, T>, deadline: Instant)
            -> WaitTimeoutResult where { T: ?Sized };
        fn wait_for<T>(this: &Condvar, guard: &mut MutexGuard<'_, T>, timeout: Duration)
            -> WaitTimeoutResult where { T: ?Sized };
        fn wait_while<T, F>(this: &Condvar, guard: &mut MutexGuard<'_, T>, condition: F)
            where { T: ?Sized, F: FnMut(&mut T) -> bool };
        fn wait_while_until<T, F>(this: &Condvar, guard: &mut MutexGuard<'_, T>, condition: F, deadline: Instant)
            -> WaitTimeoutResult where { T: ?Sized, F: FnMut(&mut T) -> bool };
        fn wait_while_for<T, F>(this: &Condvar, guard: &mut MutexGuard<'_, T>, condition: F, timeout: Duration)
            -> WaitTimeoutResult where { T: ?Sized, F: FnMut(&mut T) -> bool };
    }

    impl[] WaitTimeoutResult {
        fn timed_out(this: WaitTimeoutResult) -> bool;
    }
}

traits! {
    [] RawMutex: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe,
        lock_api::RawMutex<GuardMarker = GuardMarker>, lock_api::RawMutexFair,
        lock_api::RawMutexTimed<Duration = Duration, Instant = Instant>;

    [] RawFairMutex: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe,
        lock_api::RawMutex<GuardMarker = GuardMarker>, lock_api::RawMutexFair,
        lock_api::RawMutexTimed<Duration = Duration, Instant = Instant>;

    [] RawRwLock: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe,
        lock_api::RawRwLock<GuardMarker = GuardMarker>, lock_api::RawRwLockFair,
        lock_api::RawRwLockDowngrade,
        lock_api::RawRwLockTimed<Duration = Duration, Instant = Instant>,
        lock_api::RawRwLockRecursive, lock_api::RawRwLockRecursiveTimed, lock_api::RawRwLockUpgrade,
        lock_api::RawRwLockUpgradeFair, lock_api::RawRwLockUpgradeDowngrade,
        lock_api::RawRwLockUpgradeTimed;

    [] RawThreadId: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, lock_api::GetThreadId;

    [] Condvar: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Default, Debug;

    [] WaitTimeoutResult: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug,
        PartialEq, Eq;
}

const fn const_mutex<T>(value: T) -> Mutex<T> {
    parking_lot::const_mutex::<T>(value)
}

const fn const_fair_mutex<T>(value: T) -> FairMutex<T> {
    parking_lot::const_fair_mutex::<T>(value)
}

const fn const_reentrant_mutex<T>(value: T) -> ReentrantMutex<T> {
    parking_lot::const_reentrant_mutex::<T>(value)
}

const fn const_rwlock<T>(value: T) -> RwLock<T> {
    parking_lot::const_rwlock::<T>(value)
}
