//! The locks under the names that applications know.

mod common;
mod condvar;
mod mutex;
mod once;
pub mod poison;
mod rwlock;

pub use condvar::*;
pub use lock_api::{
    self, ArcMutexGuard, ArcReentrantMutexGuard, ArcRwLockReadGuard, ArcRwLockUpgradableReadGuard,
    ArcRwLockWriteGuard, WaitTimeoutResult,
};
pub use mutex::*;
pub use once::*;
pub use rwlock::*;
