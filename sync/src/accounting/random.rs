//! The random numbers that sampling needs.

use crate::recorder;
use std::cell::Cell;

/// `dividend / divisor`, rounded up or down at random so that it is right on average.
pub(super) fn divide_fairly(dividend: u128, divisor: u64) -> u64 {
    let quotient = (dividend + u128::from(random_below(divisor))) / u128::from(divisor);
    quotient.try_into().unwrap_or(u64::MAX)
}

local! {
    static SEED: Cell<u64> = Cell::new(0);
}

/// Uniform in `0..limit`, or zero if that is empty.
pub(crate) fn random_below(limit: u64) -> u64 {
    SEED.with(|seed| {
        if seed.get() == 0 {
            seed.set(recorder::seed());
        }
        let mut random = fastrand::Rng::with_seed(seed.get());
        let value = random.u64(..limit.max(1));
        seed.set(random.get_seed());
        value
    })
}
