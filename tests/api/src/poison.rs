//! The locks under std's names.

use std::fmt::{Debug, Display};
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use spanlock::poison::*;

same_types! {
    [T] LockResult<T> = std::sync::LockResult<T>;
    [T] PoisonError<T> = std::sync::PoisonError<T>;
    [T] TryLockError<T> = std::sync::TryLockError<T>;
    [T] TryLockResult<T> = std::sync::TryLockResult<T>;
}

methods! {
    impl[] Condvar {
        const fn new() -> Condvar;
        fn wait<'a, T>(this: &Condvar, guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>>;
        fn wait_while<'a, T, F>(this: &Condvar, guard: MutexGuard<'a, T>, condition: F)
            -> LockResult<MutexGuard<'a, T>> where { F: FnMut(&mut T) -> bool };
        fn wait_timeout<'a, T>(this: &Condvar, guard: MutexGuard<'a, T>, timeout: Duration)
            -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)>;
        fn wait_timeout_ms<'a, T>(this: &Condvar, guard: MutexGuard<'a, T>, ms: u32)
            -> LockResult<(MutexGuard<'a, T>, bool)>;
        fn wait_timeout_while<'a, T, F>(this: &Condvar, guard: MutexGuard<'a, T>, timeout: Duration, condition: F)
            -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)>
            where { F: FnMut(&mut T) -> bool };
        fn notify_one(this: &Condvar);
        fn notify_all(this: &Condvar);
    }

    impl[] WaitTimeoutResult {
        fn timed_out(this: &WaitTimeoutResult) -> bool;
    }

    impl[T] Mutex<T> {
        const fn new(value: T) -> Mutex<T>;
        const fn named(name: &'static str, value: T) -> Mutex<T>;
        fn into_inner(this: Mutex<T>) -> LockResult<T>;
    }

    impl[T: ?Sized] Mutex<T> {
        fn is_poisoned(this: &Mutex<T>) -> bool;
        fn clear_poison(this: &Mutex<T>);
        fn get_mut(this: &mut Mutex<T>) -> LockResult<&mut T>;
        fn lock(this: &Mutex<T>) -> LockResult<MutexGuard<'_, T>>;
        fn try_lock(this: &Mutex<T>) -> TryLockResult<MutexGuard<'_, T>>;
    }

    impl[T] RwLock<T> {
        const fn new(value: T) -> RwLock<T>;
        const fn named(name: &'static str, value: T) -> RwLock<T>;
        fn into_inner(this: RwLock<T>) -> LockResult<T>;
    }

    impl[T: ?Sized] RwLock<T> {
        fn is_poisoned(this: &RwLock<T>) -> bool;
        fn clear_poison(this: &RwLock<T>);
        fn get_mut(this: &mut RwLock<T>) -> LockResult<&mut T>;
        fn read(this: &RwLock<T>) -> LockResult<RwLockReadGuard<'_, T>>;
        fn try_read(this: &RwLock<T>) -> TryLockResult<RwLockReadGuard<'_, T>>;
        fn write(this: &RwLock<T>) -> LockResult<RwLockWriteGuard<'_, T>>;
        fn try_write(this: &RwLock<T>) -> TryLockResult<RwLockWriteGuard<'_, T>>;
    }

    impl['a, T: ?Sized] RwLockWriteGuard<'a, T> {
        fn downgrade(guard: RwLockWriteGuard<'a, T>) -> RwLockReadGuard<'a, T>;
    }
}

traits! {
    [] Condvar: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Default, Debug;

    [] WaitTimeoutResult: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug,
        PartialEq, Eq;

    [T: ?Sized + Send] Mutex<T>: Send, Sync;
    [T: ?Sized + Unpin] Mutex<T>: Unpin;
    [T: ?Sized] Mutex<T>: UnwindSafe, RefUnwindSafe;
    [T: Default] Mutex<T>: Default;
    [T] Mutex<T>: From<T>;
    [T: ?Sized + Debug] Mutex<T>: Debug;

    [T: ?Sized + Sync] MutexGuard<'_, T>: Sync;
    [T: ?Sized] MutexGuard<'_, T>: Unpin, Deref<Target = T>, UnwindSafe, RefUnwindSafe, DerefMut;
    [T: ?Sized + Debug] MutexGuard<'_, T>: Debug;
    [T: ?Sized + Display] MutexGuard<'_, T>: Display;

    [T: ?Sized + Send] RwLock<T>: Send;
    [T: ?Sized + Send + Sync] RwLock<T>: Sync;
    [T: ?Sized + Unpin] RwLock<T>: Unpin;
    [T: ?Sized] RwLock<T>: UnwindSafe, RefUnwindSafe;
    [T: Default] RwLock<T>: Default;
    [T] RwLock<T>: From<T>;
    [T: ?Sized + Debug] RwLock<T>: Debug;

    [T: ?Sized + Sync] RwLockReadGuard<'_, T>: Sync;
    [T: ?Sized] RwLockReadGuard<'_, T>: Unpin, Deref<Target = T>, UnwindSafe, RefUnwindSafe;
    [T: ?Sized + Debug] RwLockReadGuard<'_, T>: Debug;
    [T: ?Sized + Display] RwLockReadGuard<'_, T>: Display;

    [T: ?Sized + Sync] RwLockWriteGuard<'_, T>: Sync;
    [T: ?Sized] RwLockWriteGuard<'_, T>: Unpin, Deref<Target = T>, UnwindSafe, RefUnwindSafe,
        DerefMut;
    [T: ?Sized + Debug] RwLockWriteGuard<'_, T>: Debug;
    [T: ?Sized + Display] RwLockWriteGuard<'_, T>: Display;
}

covariant!(MutexGuard, RwLockReadGuard, RwLockWriteGuard);
