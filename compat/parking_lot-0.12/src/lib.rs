//! Stands in for parking_lot 0.12 through `[patch.crates-io]`, so that the locks of every crate
//! that uses it show in spanlock's profiles and live view.

mod condvar;
mod recursive;
#[path = "../../shared.rs"]
mod shared;
mod version;

pub use condvar::{Condvar, WaitTimeoutResult};
pub use shared::*;
pub use version::RawThreadId;

/// The raw lock of a [`RwLock`]. Unlike 0.13's it has no parameter, which `RawRwLock::INIT` would need.
pub type RawRwLock = shared::RawRwLock<false>;

/// The same as `Mutex::new`.
pub const fn const_mutex<T>(value: T) -> Mutex<T> {
    Mutex::new(value)
}

/// The same as `FairMutex::new`.
pub const fn const_fair_mutex<T>(value: T) -> FairMutex<T> {
    FairMutex::new(value)
}

/// The same as `ReentrantMutex::new`.
pub const fn const_reentrant_mutex<T>(value: T) -> ReentrantMutex<T> {
    ReentrantMutex::new(value)
}

/// The same as `RwLock::new`.
pub const fn const_rwlock<T>(value: T) -> RwLock<T> {
    RwLock::new(value)
}
