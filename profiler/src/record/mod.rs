//! The recorder. Nothing here allocates, takes a lock or panics, not even to be read.

pub mod contention;
#[cfg(all(native, feature = "cpu"))]
pub(crate) mod cpu;
pub mod heap;
#[cfg(native)]
pub(crate) mod probe;
mod sampling;
#[cfg(native)]
pub(crate) mod signal;
pub mod sleeps;
pub(crate) mod tables;
pub(crate) mod thread;

pub use crate::os::words::resident_bytes;
