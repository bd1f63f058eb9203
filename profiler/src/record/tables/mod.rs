//! The recorder's memory: bounded, mapped as it is needed, and lock-free.
//!
//! Every structure starts as zeros, so a `static` one costs nothing until it is used. A thread that
//! stops halfway through an operation, as all but one do at a `fork`, wastes a slot and no more.

pub(crate) mod blocks;
pub(crate) mod open;
pub(crate) mod peak;
#[cfg(any(native, spanlock_loom))]
pub(crate) mod rcu;
mod segments;
pub(crate) mod table;

spanlock_base::shim!();
