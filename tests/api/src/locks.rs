//! The locks under parking_lot's names. Their methods are those of lock_api 0.5.

use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::{Duration, Instant};

use lock_api::GuardNoSend;
use lock_api_0_5 as lock_api;
use spanlock::*;

const _: RawThreadId = RawThreadId;

same_types! {
    [] spanlock::lock_api::GuardNoSend = GuardNoSend;
    [] WaitTimeoutResult = lock_api::WaitTimeoutResult;
    [] RawRwLock = RawRwLock<false>;
    [] Condvar = lock_api::Condvar<RawCondvar>;
    [T: ?Sized] FairMutex<T> = lock_api::Mutex<RawFairMutex, T>;
    ['a, T: ?Sized] FairMutexGuard<'a, T> = lock_api::MutexGuard<'a, RawFairMutex, T>;
    ['a, T: ?Sized] MappedFairMutexGuard<'a, T> = lock_api::MappedMutexGuard<'a, RawFairMutex, T>;
    ['a, T: ?Sized] MappedMutexGuard<'a, T> = lock_api::MappedMutexGuard<'a, RawMutex, T>;
    ['a, T: ?Sized] MappedRecursiveRwLockReadGuard<'a, T> =
        lock_api::MappedRwLockReadGuard<'a, RawRwLockRecursive, T>;
    ['a, T: ?Sized] MappedRecursiveRwLockWriteGuard<'a, T> =
        lock_api::MappedRwLockWriteGuard<'a, RawRwLockRecursive, T>;
    ['a, T: ?Sized] MappedReentrantMutexGuard<'a, T> =
        lock_api::MappedReentrantMutexGuard<'a, RawMutex, RawThreadId, T>;
    ['a, T: ?Sized] MappedRwLockReadGuard<'a, T> =
        lock_api::MappedRwLockReadGuard<'a, RawRwLock, T>;
    ['a, T: ?Sized] MappedRwLockWriteGuard<'a, T> =
        lock_api::MappedRwLockWriteGuard<'a, RawRwLock, T>;
    [T: ?Sized] Mutex<T> = lock_api::Mutex<RawMutex, T>;
    ['a, T: ?Sized] MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawMutex, T>;
    [] RawRwLockRecursive = RawRwLock<true>;
    [T: ?Sized] RecursiveRwLock<T> = lock_api::RwLock<RawRwLockRecursive, T>;
    ['a, T: ?Sized] RecursiveRwLockReadGuard<'a, T> =
        lock_api::RwLockReadGuard<'a, RawRwLockRecursive, T>;
    ['a, T: ?Sized] RecursiveRwLockUpgradableReadGuard<'a, T> =
        lock_api::RwLockUpgradableReadGuard<'a, RawRwLockRecursive, T>;
    ['a, T: ?Sized] RecursiveRwLockWriteGuard<'a, T> =
        lock_api::RwLockWriteGuard<'a, RawRwLockRecursive, T>;
    [T: ?Sized] ReentrantMutex<T> = lock_api::ReentrantMutex<RawMutex, RawThreadId, T>;
    ['a, T: ?Sized] ReentrantMutexGuard<'a, T> =
        lock_api::ReentrantMutexGuard<'a, RawMutex, RawThreadId, T>;
    [T: ?Sized] RwLock<T> = lock_api::RwLock<RawRwLock, T>;
    ['a, T: ?Sized] RwLockReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, RawRwLock, T>;
    ['a, T: ?Sized] RwLockUpgradableReadGuard<'a, T> =
        lock_api::RwLockUpgradableReadGuard<'a, RawRwLock, T>;
    ['a, T: ?Sized] RwLockWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, RawRwLock, T>;
    [R: lock_api::RawMutex, T: ?Sized] ArcMutexGuard<R, T> = lock_api::ArcMutexGuard<R, T>;
    [R: lock_api::RawMutex, G: lock_api::GetThreadId, T: ?Sized] ArcReentrantMutexGuard<R, G, T> =
        lock_api::ArcReentrantMutexGuard<R, G, T>;
    [R: lock_api::RawRwLock, T: ?Sized] ArcRwLockReadGuard<R, T> =
        lock_api::ArcRwLockReadGuard<R, T>;
    [R: lock_api::RawRwLockUpgrade, T: ?Sized] ArcRwLockUpgradableReadGuard<R, T> =
        lock_api::ArcRwLockUpgradableReadGuard<R, T>;
    [R: lock_api::RawRwLock, T: ?Sized] ArcRwLockWriteGuard<R, T> =
        lock_api::ArcRwLockWriteGuard<R, T>;
}

methods! {
    impl[] RawMutex {
        const fn named(name: &'static str) -> RawMutex;
    }

    impl[] RawFairMutex {
        const fn named(name: &'static str) -> RawFairMutex;
    }

    impl[const RECURSIVE: bool] RawRwLock<RECURSIVE> {
        const fn named(name: &'static str) -> RawRwLock<RECURSIVE>;
    }

    impl[] Once {
        const fn new() -> Once;
        const fn new_completed() -> Once;
        fn state(this: &Once) -> OnceState;
        fn is_completed(this: &Once) -> bool;
        fn call_once<F>(this: &Once, f: F) where { F: FnOnce() };
        fn call_once_force<F>(this: &Once, f: F) where { F: FnOnce(OnceState) };
        fn wait(this: &Once);
        fn wait_force(this: &Once);
    }

    impl[] OnceState {
        const fn is_poisoned(this: OnceState) -> bool;
        const fn poisoned(this: OnceState) -> bool;
        const fn is_completed(this: OnceState) -> bool;
        const fn done(this: OnceState) -> bool;
    }
}

traits! {
    [] RawMutex: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe,
        lock_api::RawMutex<Guard = GuardNoSend>, lock_api::RawMutexFair,
        lock_api::RawMutexTimed<Duration = Duration, Instant = Instant>;

    [] RawFairMutex: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe,
        lock_api::RawMutex<Guard = GuardNoSend>, lock_api::RawMutexFair,
        lock_api::RawMutexTimed<Duration = Duration, Instant = Instant>;

    [const RECURSIVE: bool] RawRwLock<RECURSIVE>: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe,
        lock_api::RawRwLock<SharedGuard = GuardNoSend, ExclusiveGuard = GuardNoSend>,
        lock_api::RawRwLockFair, lock_api::RawRwLockDowngrade,
        lock_api::RawRwLockTimed<Duration = Duration, Instant = Instant>,
        lock_api::RawRwLockUpgrade<UpgradableGuard = GuardNoSend>, lock_api::RawRwLockUpgradeFair,
        lock_api::RawRwLockUpgradeDowngrade, lock_api::RawRwLockUpgradeTimed;

    [] RawCondvar: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe,
        lock_api::RawCondvar<RawMutex = RawMutex>, lock_api::RawCondvarTimed;

    [] RawThreadId: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, lock_api::GetThreadId;

    [] Once: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Default, Debug;

    [] OnceState: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq;
}

fn variants(state: OnceState) {
    match state {
        OnceState::New | OnceState::Poisoned | OnceState::InProgress | OnceState::Done => {}
    }
}
