// What both stand-ins have. Each includes this file under its own `parking_lot` and `lock_api`.

use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::{Duration, Instant};

use parking_lot::*;

#[cfg(not(feature = "send_guard"))]
type GuardMarker = lock_api::GuardNoSend;
#[cfg(feature = "send_guard")]
type GuardMarker = lock_api::GuardSend;

const _: RawThreadId = RawThreadId;

same_types! {
    [] parking_lot::lock_api::GuardSend = lock_api::GuardSend;
    [T: ?Sized] Mutex<T> = lock_api::Mutex<RawMutex, T>;
    ['a, T: ?Sized] MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawMutex, T>;
    ['a, T: ?Sized] MappedMutexGuard<'a, T> = lock_api::MappedMutexGuard<'a, RawMutex, T>;
    [T: ?Sized] FairMutex<T> = lock_api::Mutex<RawFairMutex, T>;
    ['a, T: ?Sized] FairMutexGuard<'a, T> = lock_api::MutexGuard<'a, RawFairMutex, T>;
    ['a, T: ?Sized] MappedFairMutexGuard<'a, T> = lock_api::MappedMutexGuard<'a, RawFairMutex, T>;
    [T: ?Sized] ReentrantMutex<T> = lock_api::ReentrantMutex<RawMutex, RawThreadId, T>;
    ['a, T: ?Sized] ReentrantMutexGuard<'a, T> =
        lock_api::ReentrantMutexGuard<'a, RawMutex, RawThreadId, T>;
    ['a, T: ?Sized] MappedReentrantMutexGuard<'a, T> =
        lock_api::MappedReentrantMutexGuard<'a, RawMutex, RawThreadId, T>;
    [T: ?Sized] RwLock<T> = lock_api::RwLock<RawRwLock, T>;
    ['a, T: ?Sized] RwLockReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, RawRwLock, T>;
    ['a, T: ?Sized] RwLockWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, RawRwLock, T>;
    ['a, T: ?Sized] RwLockUpgradableReadGuard<'a, T> =
        lock_api::RwLockUpgradableReadGuard<'a, RawRwLock, T>;
    ['a, T: ?Sized] MappedRwLockReadGuard<'a, T> =
        lock_api::MappedRwLockReadGuard<'a, RawRwLock, T>;
    ['a, T: ?Sized] MappedRwLockWriteGuard<'a, T> =
        lock_api::MappedRwLockWriteGuard<'a, RawRwLock, T>;
}

#[cfg(feature = "arc_lock")]
same_types! {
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
    [] Once: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Default, Debug;

    [] OnceState: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq;
}

fn variants(state: OnceState) {
    match state {
        OnceState::New | OnceState::Poisoned | OnceState::InProgress | OnceState::Done => {}
    }
}

#[cfg(feature = "serde")]
traits! {
    [T: serde_core::Serialize] Mutex<T>: serde_core::Serialize;
    [T: serde_core::Serialize] RwLock<T>: serde_core::Serialize;
    [T: serde_core::de::DeserializeOwned] Mutex<T>: serde_core::de::DeserializeOwned;
    [T: serde_core::de::DeserializeOwned] RwLock<T>: serde_core::de::DeserializeOwned;
}

#[cfg(feature = "owning_ref")]
traits! {
    [T] MutexGuard<'_, T>: owning_ref::StableAddress;
    [T] RwLockReadGuard<'_, T>: owning_ref::StableAddress;
}

#[cfg(feature = "deadlock_detection")]
fn deadlocks() {
    fn shareable(_: &(impl Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static)) {}
    fn printable(_: &(impl Clone + Debug)) {}

    let cycles: Vec<Vec<_>> = deadlock::check_deadlock();
    let thread = &cycles[0][0];
    let _: std::thread::ThreadId = thread.thread_id();
    shareable(thread);
    shareable(thread.backtrace());
    printable(thread.backtrace());
}
