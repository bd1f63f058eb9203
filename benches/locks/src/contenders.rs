//! One interface to every contender's locks. Each guards a counter.

use std::ops::{Deref, DerefMut};

pub trait Mutex: Default + Sync {
    fn lock(&self) -> impl DerefMut<Target = u64>;
}

pub trait RwLock: Default + Sync {
    fn read(&self) -> impl Deref<Target = u64>;
    fn write(&self) -> impl DerefMut<Target = u64>;
}

macro_rules! contender {
    ($($library:ident)::+ $(, $unwrap:ident)?) => {
        impl Mutex for $($library)::+::Mutex<u64> {
            #[inline(always)]
            fn lock(&self) -> impl DerefMut<Target = u64> {
                self.lock()$(.$unwrap())?
            }
        }

        impl RwLock for $($library)::+::RwLock<u64> {
            #[inline(always)]
            fn read(&self) -> impl Deref<Target = u64> {
                self.read()$(.$unwrap())?
            }

            #[inline(always)]
            fn write(&self) -> impl DerefMut<Target = u64> {
                self.write()$(.$unwrap())?
            }
        }
    };
}

contender!(spanlock);
contender!(parking_lot);
contender!(std::sync, unwrap);

/// Keeps a lock's cache line to itself.
#[derive(Default)]
#[repr(align(128))]
pub struct Alone<T>(pub T);
