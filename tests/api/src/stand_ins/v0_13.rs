//! What only the stand-in for parking_lot 0.13 has.

use lock_api_0_5 as lock_api;
use parking_lot_0_13 as parking_lot;

include!("common.rs");

same_types! {
    [] WaitTimeoutResult = lock_api::WaitTimeoutResult;
    [] RawRwLock = RawRwLock<false>;
    [T: ?Sized] RecursiveRwLock<T> = lock_api::RwLock<RawRwLockRecursive, T>;
    ['a, T: ?Sized] RecursiveRwLockReadGuard<'a, T> =
        lock_api::RwLockReadGuard<'a, RawRwLockRecursive, T>;
    ['a, T: ?Sized] RecursiveRwLockWriteGuard<'a, T> =
        lock_api::RwLockWriteGuard<'a, RawRwLockRecursive, T>;
    ['a, T: ?Sized] RecursiveRwLockUpgradableReadGuard<'a, T> =
        lock_api::RwLockUpgradableReadGuard<'a, RawRwLockRecursive, T>;
    ['a, T: ?Sized] MappedRecursiveRwLockReadGuard<'a, T> =
        lock_api::MappedRwLockReadGuard<'a, RawRwLockRecursive, T>;
    ['a, T: ?Sized] MappedRecursiveRwLockWriteGuard<'a, T> =
        lock_api::MappedRwLockWriteGuard<'a, RawRwLockRecursive, T>;
    [] RawRwLockRecursive = RawRwLock<true>;
    [] Condvar = lock_api::Condvar<RawCondvar>;
}

traits! {
    [] RawMutex: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe,
        lock_api::RawMutex<Guard = GuardMarker>, lock_api::RawMutexFair,
        lock_api::RawMutexTimed<Duration = Duration, Instant = Instant>;

    [] RawFairMutex: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe,
        lock_api::RawMutex<Guard = GuardMarker>, lock_api::RawMutexFair,
        lock_api::RawMutexTimed<Duration = Duration, Instant = Instant>;

    [const RECURSIVE: bool] RawRwLock<RECURSIVE>: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe,
        lock_api::RawRwLock<SharedGuard = GuardMarker, ExclusiveGuard = GuardMarker>,
        lock_api::RawRwLockFair, lock_api::RawRwLockDowngrade,
        lock_api::RawRwLockTimed<Duration = Duration, Instant = Instant>,
        lock_api::RawRwLockUpgrade<UpgradableGuard = GuardMarker>, lock_api::RawRwLockUpgradeFair,
        lock_api::RawRwLockUpgradeDowngrade, lock_api::RawRwLockUpgradeTimed;

    [] RawCondvar: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe,
        lock_api::RawCondvar<RawMutex = RawMutex>, lock_api::RawCondvarTimed;

    [] RawThreadId: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, lock_api::GetThreadId;
}
