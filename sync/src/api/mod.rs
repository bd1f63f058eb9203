//! The locks under the names that applications know.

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

use lock_api::GuardNoSend;
use std::time::{Duration, Instant};

/// None if the timeout is too long to represent, which comes to the same as having none.
fn deadline_after(timeout: Duration) -> Option<Instant> {
    Instant::now().checked_add(timeout)
}

#[inline]
fn guard_if(locked: bool) -> Option<GuardNoSend> {
    locked.then(GuardNoSend::new)
}
