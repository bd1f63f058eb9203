//! The recorder's memory: bounded, mapped as it is needed, and lock-free.
//!
//! Every structure starts as zeros, so a `static` one costs nothing until it is used. A thread that
//! stops halfway through an operation, as all but one do at a `fork`, wastes a slot and no more.

pub(crate) mod blocks;
#[cfg(any(all(native, feature = "cpu"), spanlock_loom))]
pub(crate) mod gate;
pub(crate) mod open;
mod segments;
pub(crate) mod table;

/// Mixes all the bits of `value` into all the bits of the result.
#[inline]
pub(crate) fn mix(value: u64) -> u64 {
    let product = u128::from(value) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}
