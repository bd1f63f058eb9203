//! As serde has it for std's locks: a lock stands for its value, and a poisoned one is an error.

use super::{Mutex, RwLock};
use serde_core::ser::Error;
use serde_core::{Deserialize, Deserializer, Serialize, Serializer};

macro_rules! as_its_value {
    ($lock:ident, $read:ident) => {
        impl<T: ?Sized + Serialize> Serialize for $lock<T> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let poisoned = |_| S::Error::custom("lock poison error while serializing");
                T::serialize(&*self.$read().map_err(poisoned)?, serializer)
            }
        }

        impl<'de, T: Deserialize<'de>> Deserialize<'de> for $lock<T> {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                T::deserialize(deserializer).map(Self::new)
            }
        }
    };
}

as_its_value!(Mutex, lock);
as_its_value!(RwLock, read);
