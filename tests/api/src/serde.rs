//! The locks with the feature `serde`.

use serde_core::Serialize;
use serde_core::de::DeserializeOwned;
use spanlock::{FairMutex, Mutex, RecursiveRwLock, ReentrantMutex, RwLock, poison};

macro_rules! both_ways {
    ($($lock:ty),*) => {$(
        traits! {
            [T: ?Sized + Serialize] $lock: Serialize;
            [T: DeserializeOwned] $lock: DeserializeOwned;
        }
    )*};
}

both_ways!(
    Mutex<T>,
    FairMutex<T>,
    ReentrantMutex<T>,
    RwLock<T>,
    RecursiveRwLock<T>
);
both_ways!(poison::Mutex<T>, poison::RwLock<T>);
