//! The feature `tokio`.

use std::fmt::{Debug, Display};
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use spanlock::tokio::*;

const _: usize = Semaphore::MAX_PERMITS;

same_types! {
    [] AcquireError = tokio::sync::AcquireError;
    [] TryAcquireError = tokio::sync::TryAcquireError;
    [] TryLockError = tokio::sync::TryLockError;
    [T: ?Sized] OwnedMappedMutexGuard<T> = OwnedMappedMutexGuard<T, T>;
    [T: ?Sized] OwnedRwLockMappedWriteGuard<T> = OwnedRwLockMappedWriteGuard<T, T>;
    [T: ?Sized] OwnedRwLockReadGuard<T> = OwnedRwLockReadGuard<T, T>;
}

methods! {
    impl[T] Mutex<T> {
        fn new(value: T) -> Mutex<T>;
        const fn const_new(value: T) -> Mutex<T>;
        const fn named(name: &'static str, value: T) -> Mutex<T>;
        fn into_inner(this: Mutex<T>) -> T;
    }

    impl[T: ?Sized] Mutex<T> {
        fn lock(this: &Mutex<T>) -> impl Future<Output = MutexGuard<'_, T>>;
        fn lock_owned(this: Arc<Mutex<T>>) -> impl Future<Output = OwnedMutexGuard<T>>;
        fn blocking_lock(this: &Mutex<T>) -> MutexGuard<'_, T>;
        fn blocking_lock_owned(this: Arc<Mutex<T>>) -> OwnedMutexGuard<T>;
        fn try_lock(this: &Mutex<T>) -> Result<MutexGuard<'_, T>, TryLockError>;
        fn try_lock_owned(this: Arc<Mutex<T>>) -> Result<OwnedMutexGuard<T>, TryLockError>;
        fn get_mut(this: &mut Mutex<T>) -> &mut T;
    }

    impl['a, T: ?Sized] MappedMutexGuard<'a, T> {
        fn map<U, F>(this: MappedMutexGuard<'a, T>, f: F) -> MappedMutexGuard<'a, U>
            where { U: ?Sized, F: FnOnce(&mut T) -> &mut U };
        fn try_map<U, F>(this: MappedMutexGuard<'a, T>, f: F)
            -> Result<MappedMutexGuard<'a, U>, MappedMutexGuard<'a, T>>
            where { U: ?Sized, F: FnOnce(&mut T) -> Option<&mut U> };
    }

    impl['a, T: ?Sized] MutexGuard<'a, T> {
        fn map<U, F>(this: MutexGuard<'a, T>, f: F) -> MappedMutexGuard<'a, U>
            where { U: ?Sized, F: FnOnce(&mut T) -> &mut U };
        fn try_map<U, F>(this: MutexGuard<'a, T>, f: F)
            -> Result<MappedMutexGuard<'a, U>, MutexGuard<'a, T>>
            where { U: ?Sized, F: FnOnce(&mut T) -> Option<&mut U> };
        fn mutex(this: &MutexGuard<'a, T>) -> &'a Mutex<T>;
    }

    impl[T: ?Sized, U: ?Sized] OwnedMappedMutexGuard<T, U> {
        fn map<S, F>(this: OwnedMappedMutexGuard<T, U>, f: F) -> OwnedMappedMutexGuard<T, S>
            where { S: ?Sized, F: FnOnce(&mut U) -> &mut S };
        fn try_map<S, F>(this: OwnedMappedMutexGuard<T, U>, f: F)
            -> Result<OwnedMappedMutexGuard<T, S>, OwnedMappedMutexGuard<T, U>>
            where { S: ?Sized, F: FnOnce(&mut U) -> Option<&mut S> };
    }

    impl[T: ?Sized] OwnedMutexGuard<T> {
        fn map<U, F>(this: OwnedMutexGuard<T>, f: F) -> OwnedMappedMutexGuard<T, U>
            where { U: ?Sized, F: FnOnce(&mut T) -> &mut U };
        fn try_map<U, F>(this: OwnedMutexGuard<T>, f: F)
            -> Result<OwnedMappedMutexGuard<T, U>, OwnedMutexGuard<T>>
            where { U: ?Sized, F: FnOnce(&mut T) -> Option<&mut U> };
        fn mutex(this: &OwnedMutexGuard<T>) -> &Arc<Mutex<T>>;
    }

    impl[T] RwLock<T> {
        fn new(value: T) -> RwLock<T>;
        fn with_max_readers(value: T, max_readers: u32) -> RwLock<T>;
        const fn const_new(value: T) -> RwLock<T>;
        const fn const_with_max_readers(value: T, max_readers: u32) -> RwLock<T>;
        const fn named(name: &'static str, value: T) -> RwLock<T>;
        fn into_inner(this: RwLock<T>) -> T;
    }

    impl[T: ?Sized] RwLock<T> {
        fn read(this: &RwLock<T>) -> impl Future<Output = RwLockReadGuard<'_, T>>;
        fn read_owned(this: Arc<RwLock<T>>) -> impl Future<Output = OwnedRwLockReadGuard<T>>;
        fn blocking_read(this: &RwLock<T>) -> RwLockReadGuard<'_, T>;
        fn blocking_read_owned(this: Arc<RwLock<T>>) -> OwnedRwLockReadGuard<T>;
        fn try_read(this: &RwLock<T>) -> Result<RwLockReadGuard<'_, T>, TryLockError>;
        fn try_read_owned(this: Arc<RwLock<T>>) -> Result<OwnedRwLockReadGuard<T>, TryLockError>;
        fn write(this: &RwLock<T>) -> impl Future<Output = RwLockWriteGuard<'_, T>>;
        fn write_owned(this: Arc<RwLock<T>>) -> impl Future<Output = OwnedRwLockWriteGuard<T>>;
        fn blocking_write(this: &RwLock<T>) -> RwLockWriteGuard<'_, T>;
        fn blocking_write_owned(this: Arc<RwLock<T>>) -> OwnedRwLockWriteGuard<T>;
        fn try_write(this: &RwLock<T>) -> Result<RwLockWriteGuard<'_, T>, TryLockError>;
        fn try_write_owned(this: Arc<RwLock<T>>) -> Result<OwnedRwLockWriteGuard<T>, TryLockError>;
        fn get_mut(this: &mut RwLock<T>) -> &mut T;
    }

    impl[T: ?Sized, U: ?Sized] OwnedRwLockMappedWriteGuard<T, U> {
        fn map<F, V>(this: OwnedRwLockMappedWriteGuard<T, U>, f: F)
            -> OwnedRwLockMappedWriteGuard<T, V> where { F: FnOnce(&mut U) -> &mut V, V: ?Sized };
        fn try_map<F, V>(this: OwnedRwLockMappedWriteGuard<T, U>, f: F)
            -> Result<OwnedRwLockMappedWriteGuard<T, V>, OwnedRwLockMappedWriteGuard<T, U>>
            where { F: FnOnce(&mut U) -> Option<&mut V>, V: ?Sized };
        fn rwlock(this: &OwnedRwLockMappedWriteGuard<T, U>) -> &Arc<RwLock<T>>;
    }

    impl[T: ?Sized, U: ?Sized] OwnedRwLockReadGuard<T, U> {
        fn map<F, V>(this: OwnedRwLockReadGuard<T, U>, f: F) -> OwnedRwLockReadGuard<T, V>
            where { F: FnOnce(&U) -> &V, V: ?Sized };
        fn try_map<F, V>(this: OwnedRwLockReadGuard<T, U>, f: F)
            -> Result<OwnedRwLockReadGuard<T, V>, OwnedRwLockReadGuard<T, U>>
            where { F: FnOnce(&U) -> Option<&V>, V: ?Sized };
        fn rwlock(this: &OwnedRwLockReadGuard<T, U>) -> &Arc<RwLock<T>>;
    }

    impl[T: ?Sized] OwnedRwLockWriteGuard<T> {
        fn map<F, U>(this: OwnedRwLockWriteGuard<T>, f: F) -> OwnedRwLockMappedWriteGuard<T, U>
            where { F: FnOnce(&mut T) -> &mut U, U: ?Sized };
        fn try_map<F, U>(this: OwnedRwLockWriteGuard<T>, f: F)
            -> Result<OwnedRwLockMappedWriteGuard<T, U>, OwnedRwLockWriteGuard<T>>
            where { F: FnOnce(&mut T) -> Option<&mut U>, U: ?Sized };
        fn downgrade_map<F, U>(this: OwnedRwLockWriteGuard<T>, f: F) -> OwnedRwLockReadGuard<T, U>
            where { F: FnOnce(&T) -> &U, U: ?Sized };
        fn try_downgrade_map<F, U>(this: OwnedRwLockWriteGuard<T>, f: F)
            -> Result<OwnedRwLockReadGuard<T, U>, OwnedRwLockWriteGuard<T>>
            where { F: FnOnce(&T) -> Option<&U>, U: ?Sized };
        fn into_mapped(this: OwnedRwLockWriteGuard<T>) -> OwnedRwLockMappedWriteGuard<T>;
        fn downgrade(this: OwnedRwLockWriteGuard<T>) -> OwnedRwLockReadGuard<T>;
        fn rwlock(this: &OwnedRwLockWriteGuard<T>) -> &Arc<RwLock<T>>;
    }

    impl['a, T: ?Sized] RwLockMappedWriteGuard<'a, T> {
        fn map<F, U>(this: RwLockMappedWriteGuard<'a, T>, f: F) -> RwLockMappedWriteGuard<'a, U>
            where { F: FnOnce(&mut T) -> &mut U, U: ?Sized };
        fn try_map<F, U>(this: RwLockMappedWriteGuard<'a, T>, f: F)
            -> Result<RwLockMappedWriteGuard<'a, U>, RwLockMappedWriteGuard<'a, T>>
            where { F: FnOnce(&mut T) -> Option<&mut U>, U: ?Sized };
    }

    impl['a, T: ?Sized] RwLockReadGuard<'a, T> {
        fn map<F, U>(this: RwLockReadGuard<'a, T>, f: F) -> RwLockReadGuard<'a, U>
            where { F: FnOnce(&T) -> &U, U: ?Sized };
        fn try_map<F, U>(this: RwLockReadGuard<'a, T>, f: F)
            -> Result<RwLockReadGuard<'a, U>, RwLockReadGuard<'a, T>>
            where { F: FnOnce(&T) -> Option<&U>, U: ?Sized };
    }

    impl['a, T: ?Sized] RwLockWriteGuard<'a, T> {
        fn map<F, U>(this: RwLockWriteGuard<'a, T>, f: F) -> RwLockMappedWriteGuard<'a, U>
            where { F: FnOnce(&mut T) -> &mut U, U: ?Sized };
        fn try_map<F, U>(this: RwLockWriteGuard<'a, T>, f: F)
            -> Result<RwLockMappedWriteGuard<'a, U>, RwLockWriteGuard<'a, T>>
            where { F: FnOnce(&mut T) -> Option<&mut U>, U: ?Sized };
        fn downgrade_map<F, U>(this: RwLockWriteGuard<'a, T>, f: F) -> RwLockReadGuard<'a, U>
            where { F: FnOnce(&T) -> &U, U: ?Sized };
        fn try_downgrade_map<F, U>(this: RwLockWriteGuard<'a, T>, f: F)
            -> Result<RwLockReadGuard<'a, U>, RwLockWriteGuard<'a, T>>
            where { F: FnOnce(&T) -> Option<&U>, U: ?Sized };
        fn into_mapped(this: RwLockWriteGuard<'a, T>) -> RwLockMappedWriteGuard<'a, T>;
        fn downgrade(this: RwLockWriteGuard<'a, T>) -> RwLockReadGuard<'a, T>;
    }

    impl[] OwnedSemaphorePermit {
        fn forget(this: OwnedSemaphorePermit);
        fn merge(this: &mut OwnedSemaphorePermit, other: OwnedSemaphorePermit);
        fn split(this: &mut OwnedSemaphorePermit, n: usize) -> Option<OwnedSemaphorePermit>;
        fn semaphore(this: &OwnedSemaphorePermit) -> &Arc<Semaphore>;
        fn num_permits(this: &OwnedSemaphorePermit) -> usize;
    }

    impl[] Semaphore {
        fn new(permits: usize) -> Semaphore;
        const fn const_new(permits: usize) -> Semaphore;
        const fn named(name: &'static str, permits: usize) -> Semaphore;
        fn available_permits(this: &Semaphore) -> usize;
        fn add_permits(this: &Semaphore, n: usize);
        fn forget_permits(this: &Semaphore, n: usize) -> usize;
        fn close(this: &Semaphore);
        fn is_closed(this: &Semaphore) -> bool;
        fn acquire(this: &Semaphore)
            -> impl Future<Output = Result<SemaphorePermit<'_>, AcquireError>>;
        fn acquire_many(this: &Semaphore, n: u32)
            -> impl Future<Output = Result<SemaphorePermit<'_>, AcquireError>>;
        fn try_acquire(this: &Semaphore) -> Result<SemaphorePermit<'_>, TryAcquireError>;
        fn try_acquire_many(this: &Semaphore, n: u32)
            -> Result<SemaphorePermit<'_>, TryAcquireError>;
        fn blocking_acquire(this: &Semaphore) -> Result<SemaphorePermit<'_>, AcquireError>;
        fn blocking_acquire_many(this: &Semaphore, n: u32)
            -> Result<SemaphorePermit<'_>, AcquireError>;
        fn acquire_owned(this: Arc<Semaphore>)
            -> impl Future<Output = Result<OwnedSemaphorePermit, AcquireError>>;
        fn acquire_many_owned(this: Arc<Semaphore>, n: u32)
            -> impl Future<Output = Result<OwnedSemaphorePermit, AcquireError>>;
        fn try_acquire_owned(this: Arc<Semaphore>) -> Result<OwnedSemaphorePermit, TryAcquireError>;
        fn try_acquire_many_owned(this: Arc<Semaphore>, n: u32)
            -> Result<OwnedSemaphorePermit, TryAcquireError>;
        fn blocking_acquire_owned(this: Arc<Semaphore>)
            -> Result<OwnedSemaphorePermit, AcquireError>;
        fn blocking_acquire_many_owned(this: Arc<Semaphore>, n: u32)
            -> Result<OwnedSemaphorePermit, AcquireError>;
    }

    impl['a] SemaphorePermit<'a> {
        fn forget(this: SemaphorePermit<'a>);
        fn merge(this: &mut SemaphorePermit<'a>, other: SemaphorePermit<'a>);
        fn split(this: &mut SemaphorePermit<'a>, n: usize) -> Option<SemaphorePermit<'a>>;
        fn semaphore<'b>(this: &'b SemaphorePermit<'a>) -> &'b Semaphore;
        fn num_permits(this: &SemaphorePermit<'a>) -> usize;
    }
}

traits! {
    [T: ?Sized + Send] Mutex<T>: Send, Sync;
    [T: ?Sized + Unpin] Mutex<T>: Unpin;
    [T: ?Sized + UnwindSafe] Mutex<T>: UnwindSafe;
    [T] Mutex<T>: From<T>;
    [T: Default] Mutex<T>: Default;
    [T: ?Sized + Debug] Mutex<T>: Debug;

    [T: ?Sized] MappedMutexGuard<'_, T>: Unpin, Deref<Target = T>, DerefMut;
    [T: ?Sized + RefUnwindSafe] MappedMutexGuard<'_, T>: RefUnwindSafe;
    [T: ?Sized + Debug] MappedMutexGuard<'_, T>: Debug;
    [T: ?Sized + Display] MappedMutexGuard<'_, T>: Display;
    [T: ?Sized + Send] MappedMutexGuard<'_, T>: Send;
    [T: ?Sized + Sync] MappedMutexGuard<'_, T>: Sync;

    [T: ?Sized] MutexGuard<'_, T>: Unpin, Deref<Target = T>, DerefMut;
    [T: ?Sized + Debug] MutexGuard<'_, T>: Debug;
    [T: ?Sized + Display] MutexGuard<'_, T>: Display;
    [T: ?Sized + Send] MutexGuard<'_, T>: Send;
    [T: ?Sized + Send + Sync] MutexGuard<'_, T>: Sync;

    [T: ?Sized, U: ?Sized] OwnedMappedMutexGuard<T, U>: Unpin, Deref<Target = U>, DerefMut;
    [T: ?Sized, U: ?Sized + Debug] OwnedMappedMutexGuard<T, U>: Debug;
    [T: ?Sized, U: ?Sized + Display] OwnedMappedMutexGuard<T, U>: Display;
    [T: ?Sized + Send, U: ?Sized + Send] OwnedMappedMutexGuard<T, U>: Send;
    [T: ?Sized + Send + Sync, U: ?Sized + Send + Sync] OwnedMappedMutexGuard<T, U>: Sync;

    [T: ?Sized] OwnedMutexGuard<T>: Unpin, Deref<Target = T>, DerefMut;
    [T: ?Sized + Debug] OwnedMutexGuard<T>: Debug;
    [T: ?Sized + Display] OwnedMutexGuard<T>: Display;
    [T: ?Sized + Send] OwnedMutexGuard<T>: Send;
    [T: ?Sized + Send + Sync] OwnedMutexGuard<T>: Sync;

    [T: ?Sized + Send] RwLock<T>: Send;
    [T: ?Sized + Unpin] RwLock<T>: Unpin;
    [T: ?Sized + UnwindSafe] RwLock<T>: UnwindSafe;
    [T: ?Sized + Send + Sync] RwLock<T>: Sync;
    [T] RwLock<T>: From<T>;
    [T: Default] RwLock<T>: Default;
    [T: ?Sized + Debug] RwLock<T>: Debug;

    [T: ?Sized, U: ?Sized] OwnedRwLockMappedWriteGuard<T, U>: Unpin, Deref<Target = U>, DerefMut;
    [T: ?Sized, U: ?Sized + Debug] OwnedRwLockMappedWriteGuard<T, U>: Debug;
    [T: ?Sized, U: ?Sized + Display] OwnedRwLockMappedWriteGuard<T, U>: Display;
    [T: ?Sized + Send + Sync, U: ?Sized + Send + Sync] OwnedRwLockMappedWriteGuard<T, U>: Send,
        Sync;

    [T: ?Sized, U: ?Sized] OwnedRwLockReadGuard<T, U>: Unpin, Deref<Target = U>;
    [T: ?Sized, U: ?Sized + Debug] OwnedRwLockReadGuard<T, U>: Debug;
    [T: ?Sized, U: ?Sized + Display] OwnedRwLockReadGuard<T, U>: Display;
    [T: ?Sized + Send + Sync, U: ?Sized + Sync] OwnedRwLockReadGuard<T, U>: Send;
    [T: ?Sized + Send + Sync, U: ?Sized + Send + Sync] OwnedRwLockReadGuard<T, U>: Sync;

    [T: ?Sized] OwnedRwLockWriteGuard<T>: Unpin, Deref<Target = T>, DerefMut;
    [T: ?Sized + Debug] OwnedRwLockWriteGuard<T>: Debug;
    [T: ?Sized + Display] OwnedRwLockWriteGuard<T>: Display;
    [T: ?Sized + Send + Sync] OwnedRwLockWriteGuard<T>: Send, Sync;

    [T: ?Sized] RwLockMappedWriteGuard<'_, T>: Unpin, Deref<Target = T>, DerefMut;
    [T: ?Sized + RefUnwindSafe] RwLockMappedWriteGuard<'_, T>: RefUnwindSafe;
    [T: ?Sized + Debug] RwLockMappedWriteGuard<'_, T>: Debug;
    [T: ?Sized + Display] RwLockMappedWriteGuard<'_, T>: Display;
    [T: ?Sized + Send + Sync] RwLockMappedWriteGuard<'_, T>: Send, Sync;

    [T: ?Sized] RwLockReadGuard<'_, T>: Unpin, Deref<Target = T>;
    [T: ?Sized + RefUnwindSafe] RwLockReadGuard<'_, T>: UnwindSafe, RefUnwindSafe;
    [T: ?Sized + Debug] RwLockReadGuard<'_, T>: Debug;
    [T: ?Sized + Display] RwLockReadGuard<'_, T>: Display;
    [T: ?Sized + Sync] RwLockReadGuard<'_, T>: Send;
    [T: ?Sized + Send + Sync] RwLockReadGuard<'_, T>: Sync;

    [T: ?Sized] RwLockWriteGuard<'_, T>: Unpin, Deref<Target = T>, DerefMut;
    [T: ?Sized + RefUnwindSafe] RwLockWriteGuard<'_, T>: RefUnwindSafe;
    [T: ?Sized + Debug] RwLockWriteGuard<'_, T>: Debug;
    [T: ?Sized + Display] RwLockWriteGuard<'_, T>: Display;
    [T: ?Sized + Send + Sync] RwLockWriteGuard<'_, T>: Send, Sync;

    [] OwnedSemaphorePermit: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug;

    [] Semaphore: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug;

    [] SemaphorePermit<'_>: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Debug;
}

covariant!(MutexGuard, MappedMutexGuard);
covariant!(RwLockReadGuard, RwLockWriteGuard, RwLockMappedWriteGuard);

/// A future's auto traits are in no signature.
fn futures<T: ?Sized + Send, U: ?Sized + Send + Sync>(
    mutex: Arc<Mutex<T>>,
    rwlock: Arc<RwLock<U>>,
    semaphore: Arc<Semaphore>,
) {
    fn shareable(_: impl Send + Sync) {}

    shareable((mutex.lock(), mutex.clone().lock_owned()));
    shareable((rwlock.read(), rwlock.clone().read_owned()));
    shareable((rwlock.write(), rwlock.clone().write_owned()));
    shareable((semaphore.acquire(), semaphore.clone().acquire_owned()));
    shareable((
        semaphore.acquire_many(2),
        semaphore.clone().acquire_many_owned(2),
    ));
}
