//! Every type and future is `Send`, `Sync` and `Unpin` exactly when tokio's is.

use std::cell::Cell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::{Arc, MutexGuard as OnlySync};

/// Its inherent methods exist where `T` has the trait, and then hide [`Lacks`]'s.
struct Probe<T>(PhantomData<T>);

trait Lacks {
    fn send(&self) -> bool {
        false
    }

    fn sync(&self) -> bool {
        false
    }

    fn unpin(&self) -> bool {
        false
    }
}

impl<T> Lacks for Probe<T> {}

macro_rules! has {
    ($($bound:ident $method:ident),*) => {$(
        impl<T: $bound> Probe<T> {
            fn $method(&self) -> bool {
                true
            }
        }
    )*};
}

has!(Send send, Sync sync, Unpin unpin);

fn result_of<A, R>(_: impl FnOnce(A) -> R) -> Probe<R> {
    Probe(PhantomData)
}

/// Compares what `$probe` means with each of the two modules in scope.
macro_rules! same {
    ($probe:expr) => {{
        let ours = {
            use spanlock::tokio::*;
            ($probe.send(), $probe.sync(), $probe.unpin())
        };
        let theirs = {
            use tokio::sync::*;
            ($probe.send(), $probe.sync(), $probe.unpin())
        };
        assert_eq!(ours, theirs, stringify!($probe));
    }};
}

macro_rules! same_types {
    ($($type:ty),*) => {$( same!(Probe::<$type>(PhantomData)); )*};
}

macro_rules! same_for_data {
    ($($t:ty),*) => {$(
        same_types!(
            Mutex<$t>, MutexGuard<'_, $t>, OwnedMutexGuard<$t>, MappedMutexGuard<'_, $t>,
            RwLock<$t>, RwLockReadGuard<'_, $t>, RwLockWriteGuard<'_, $t>,
            RwLockMappedWriteGuard<'_, $t>, OwnedRwLockWriteGuard<$t>,
            OwnedMappedMutexGuard<$t, u8>, OwnedMappedMutexGuard<u8, $t>,
            OwnedRwLockReadGuard<$t, u8>, OwnedRwLockReadGuard<u8, $t>,
            OwnedRwLockMappedWriteGuard<$t, u8>, OwnedRwLockMappedWriteGuard<u8, $t>
        );
        same!(result_of(|lock: &'static Mutex<$t>| lock.lock()));
        same!(result_of(|lock: Arc<Mutex<$t>>| lock.lock_owned()));
        same!(result_of(|lock: &'static RwLock<$t>| lock.read()));
        same!(result_of(|lock: &'static RwLock<$t>| lock.write()));
        same!(result_of(|lock: Arc<RwLock<$t>>| lock.read_owned()));
        same!(result_of(|lock: Arc<RwLock<$t>>| lock.write_owned()));
    )*};
}

#[test]
fn the_probe_tells_types_apart() {
    let probe = Probe::<Cell<u8>>(PhantomData);
    assert_eq!(
        (probe.send(), probe.sync(), probe.unpin()),
        (true, false, true)
    );
}

#[test]
fn auto_traits_are_tokios() {
    same_for_data!(u8, Cell<u8>, OnlySync<'static, u8>, Rc<u8>);
    same_types!(Semaphore, SemaphorePermit<'_>, OwnedSemaphorePermit);
    same!(result_of(
        |semaphore: &'static Semaphore| semaphore.acquire()
    ));
    same!(result_of(
        |semaphore: Arc<Semaphore>| semaphore.acquire_many_owned(2)
    ));
}
