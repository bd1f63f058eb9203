//! The hash function of the tables, of the unwinder's cache and of the random numbers.

/// Mixes all the bits of `value` into all the bits of the result.
#[inline]
pub(crate) fn mix(value: u64) -> u64 {
    let product = u128::from(value) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}
