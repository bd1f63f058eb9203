//! Stands in for parking_lot 0.13 through `[patch.crates-io]`, so that the locks of every crate
//! that uses it show in spanlock's profiles and live view.

mod condvar;
#[path = "../../shared.rs"]
mod shared;
mod version;

pub use condvar::RawCondvar;
pub use lock_api::WaitTimeoutResult;
pub use shared::*;
pub use version::RawThreadId;

/// A reader-writer lock whose readers may lock it again while a writer waits.
pub type RecursiveRwLock<T> = lock_api::RwLock<RawRwLockRecursive, T>;
/// Holds a [`RecursiveRwLock`] for reading.
pub type RecursiveRwLockReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, RawRwLockRecursive, T>;
/// Holds a [`RecursiveRwLock`] for writing.
pub type RecursiveRwLockWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, RawRwLockRecursive, T>;
/// Holds a [`RecursiveRwLock`] for reading, with the right to upgrade.
pub type RecursiveRwLockUpgradableReadGuard<'a, T> =
    lock_api::RwLockUpgradableReadGuard<'a, RawRwLockRecursive, T>;
/// A [`RecursiveRwLockReadGuard`] narrowed to a part of the value.
pub type MappedRecursiveRwLockReadGuard<'a, T> =
    lock_api::MappedRwLockReadGuard<'a, RawRwLockRecursive, T>;
/// A [`RecursiveRwLockWriteGuard`] narrowed to a part of the value.
pub type MappedRecursiveRwLockWriteGuard<'a, T> =
    lock_api::MappedRwLockWriteGuard<'a, RawRwLockRecursive, T>;

/// The raw lock of a [`RecursiveRwLock`].
pub type RawRwLockRecursive = RawRwLock<true>;

/// A condition variable for a [`Mutex`].
pub type Condvar = lock_api::Condvar<RawCondvar>;
