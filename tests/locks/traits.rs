//! The `poison` types have the traits of std's.

use std::cell::Cell;
use std::marker::{PhantomData, PhantomPinned};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;

/// Its inherent constants exist where `T` has the trait, and then hide [`Lacks`]'s.
struct Probe<T: ?Sized>(PhantomData<T>);

macro_rules! probes {
    ($($bound:ident $name:ident),*) => {
        trait Lacks {
            $(const $name: &str = "";)*
        }

        $(impl<T: ?Sized + $bound> Probe<T> {
            const $name: &str = stringify!($bound);
        })*

        macro_rules! traits_of {
            ($type:ty) => { [$(Probe::<$type>::$name),*] };
        }
    };
}

probes!(Send SEND, Sync SYNC, Unpin UNPIN, UnwindSafe UNWIND, RefUnwindSafe REF_UNWIND);

impl<T: ?Sized> Lacks for Probe<T> {}

macro_rules! same {
    ($($type:ty),*) => {$({
        let ours = { use spanlock::poison::*; traits_of!($type) };
        let stds = { use std::sync::*; traits_of!($type) };
        assert_eq!(ours[..3], stds[..3], stringify!($type));
        // A read guard is unwind-safe whatever its value, which std's is not.
        assert!(stds.iter().all(|name| name.is_empty() || ours.contains(name)), stringify!($type));
    })*};
}

macro_rules! same_for_data {
    ($($t:ty),*) => {$(
        same!(Mutex<$t>, MutexGuard<'_, $t>, RwLock<$t>, RwLockReadGuard<'_, $t>, RwLockWriteGuard<'_, $t>);
    )*};
}

#[test]
fn auto_traits_are_stds() {
    type OnlySync = std::sync::MutexGuard<'static, u8>;
    assert_eq!(
        traits_of!(Cell<u8>),
        ["Send", "", "Unpin", "UnwindSafe", ""]
    );
    same!(Condvar, WaitTimeoutResult);
    same_for_data!(
        u8,
        [u8],
        Cell<u8>,
        OnlySync,
        Rc<u8>,
        PhantomPinned,
        &mut u8,
        dyn Send,
        dyn Sync
    );
}

#[cfg(feature = "serde")]
#[test]
fn a_lock_is_serialized_as_its_value() {
    macro_rules! round_trip {
        ($($lock:ty),*) => {$(
            let lock: $lock = serde_json::from_str("[1, 2]").unwrap();
            assert_eq!(serde_json::to_string(&lock).unwrap(), "[1,2]");
            assert!(serde_json::from_str::<$lock>("true").is_err());
        )*};
    }
    use spanlock::*;
    type T = Vec<u8>;
    round_trip!(
        Mutex<T>,
        FairMutex<T>,
        ReentrantMutex<T>,
        RwLock<T>,
        RecursiveRwLock<T>
    );
    round_trip!(poison::Mutex<T>, poison::RwLock<T>);
}

#[cfg(feature = "serde")]
#[test]
fn a_poisoned_lock_fails_to_serialize_as_stds_does() {
    macro_rules! error {
        ($lock:ty, $take:ident) => {{
            let lock = <$lock>::new(1);
            let poison = || {
                let _guard = lock.$take();
                std::panic::resume_unwind(Box::new(()))
            };
            assert!(std::panic::catch_unwind(poison).is_err());
            serde_json::to_string(&lock).unwrap_err().to_string()
        }};
    }
    use {spanlock::poison, std::sync};
    assert_eq!(
        error!(poison::Mutex<u8>, lock),
        error!(sync::Mutex<u8>, lock)
    );
    assert_eq!(
        error!(poison::RwLock<u8>, write),
        error!(sync::RwLock<u8>, write)
    );
}
