//! Which events are kept, and what each stands for. Numbers in, numbers out.
//!
//! The logarithm and the exponential are computed here because std's come from libm, which would
//! then be loaded into every program, and count towards its resident memory.

use std::f64::consts::LN_2;

use spanlock_base::clock::Nanos;

use crate::wait::Weight;

/// Object counts are kept in units of 1/256, since a sampled block stands for a fraction of them.
pub(crate) const OBJECT: u64 = 256;

/// What a sampled block stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockWeight {
    /// In units of 1/[`OBJECT`].
    pub(crate) objects: u64,
    pub(crate) bytes: u64,
}

/// Keeps a wait shorter than `threshold` with probability `delay / threshold`, and weighs it by the
/// inverse. `random` is uniform.
#[inline]
pub(crate) fn weigh_wait(
    delay: Nanos,
    threshold: Nanos,
    random: impl FnOnce() -> u64,
) -> Option<Weight> {
    if delay >= threshold {
        return Some(Weight { count: 1, delay });
    }
    let draw = ((u128::from(random()) * u128::from(threshold.0)) >> 64) as u64;
    if draw >= delay.0 {
        return None;
    }
    // The draw is now uniform below `delay`, which rounds the count up just as often as it should.
    let count = threshold.0 / delay.0 + u64::from(draw < threshold.0 % delay.0);
    Some(Weight {
        count,
        delay: threshold,
    })
}

/// Picks among one thread's short waits for events. It lays them end to end, cuts that line into
/// strata, and keeps the wait that covers a random point in each. So the thread's total is right to
/// within a stratum, where independent draws would be off by the square root of their number.
#[derive(Clone, Copy)]
pub(crate) struct Strata {
    /// The waiting until the next point, or zero before the first is drawn.
    ahead: u64,
    /// From that point to the end of its stratum.
    rest: u64,
    /// The length of that stratum.
    stratum: Nanos,
}

impl Strata {
    pub(crate) const NEW: Strata = Strata {
        ahead: 0,
        rest: 0,
        stratum: Nanos(0),
    };

    /// Passes a wait that covers no point, and says whether it was one. No wait as long as a stratum is.
    #[inline]
    pub(crate) fn skips(&mut self, delay: Nanos, stratum: Nanos) -> bool {
        let skips = delay.0 < self.ahead && delay < stratum && stratum == self.stratum;
        if skips {
            self.ahead -= delay.0;
        }
        skips
    }

    /// Passes a wait that is shorter than `stratum`. `random` is uniform.
    pub(crate) fn weigh(
        &mut self,
        delay: Nanos,
        stratum: Nanos,
        mut random: impl FnMut() -> u64,
    ) -> Option<Weight> {
        let mut below = |limit: u64| ((u128::from(random()) * u128::from(limit)) >> 64) as u64;
        if stratum != self.stratum {
            *self = Strata {
                stratum,
                ..Strata::NEW
            };
        }
        let (mut left, mut covered) = (delay.0, 0u64);
        while left >= self.ahead {
            left -= self.ahead;
            covered = covered.saturating_add(if self.ahead == 0 { 0 } else { stratum.0 });
            let point = 1 + below(stratum.0);
            self.ahead = self.rest.saturating_add(point);
            self.rest = stratum.0.saturating_sub(point);
        }
        self.ahead -= left;
        (covered != 0).then(|| Weight {
            count: covered.saturating_add(below(delay.0)) / delay.0.max(1),
            delay: Nanos(covered),
        })
    }
}

/// The bytes to let pass before the next sample: exponentially distributed, with mean `interval`.
pub(crate) fn distance(interval: usize, random: u64) -> usize {
    if interval == 1 {
        return 0;
    }
    let uniform = ((random >> 11) + 1) as f64 / (1u64 << 53) as f64;
    ((-ln(uniform) * interval as f64) as usize).min(isize::MAX as usize)
}

/// Weighs a block by the inverse of its chance to be sampled, `1 - e^(-size / interval)`.
pub(crate) fn weigh_block(size: usize, interval: usize) -> BlockWeight {
    if interval == 1 || size == 0 {
        return BlockWeight {
            objects: OBJECT,
            bytes: size as u64,
        };
    }
    let scale = 1.0 / one_minus_exp_of_minus(size as f64 / interval as f64);
    BlockWeight {
        objects: (scale * OBJECT as f64 + 0.5) as u64,
        bytes: (scale * size as f64 + 0.5) as u64,
    }
}

/// The `bytes` label of a block: its size rounded up to a multiple of 8 and to one of four steps in
/// each doubling. A site with blocks of every size then needs few entries.
pub(crate) fn size_label(size: usize) -> u64 {
    let size = size as u64;
    let step = if size <= 128 {
        8
    } else {
        1 << (size.ilog2() - 2)
    };
    size.checked_next_multiple_of(step).unwrap_or(size)
}

/// For a positive normal number; the error is below 10^-6.
fn ln(value: f64) -> f64 {
    let bits = value.to_bits();
    let exponent = (bits >> 52) as i64 - 1023;
    let mantissa = f64::from_bits(bits & ((1 << 52) - 1) | 1023 << 52);
    // ln m = 2 artanh z, and z is at most 1/3.
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    let series = [1.0 / 11.0, 1.0 / 9.0, 1.0 / 7.0, 1.0 / 5.0, 1.0 / 3.0, 1.0];
    exponent as f64 * LN_2 + 2.0 * z * series.iter().fold(0.0, |sum, term| sum * z * z + term)
}

/// `1 - e^-x` for a positive `x`, with a relative error below 10^-6.
fn one_minus_exp_of_minus(mut x: f64) -> f64 {
    if x > 40.0 {
        return 1.0;
    }
    let mut halvings = 0;
    while x > 1.0 / 64.0 {
        x /= 2.0;
        halvings += 1;
    }
    let small = x * (1.0 - x * (0.5 - x * (1.0 / 6.0)));
    (0..halvings).fold(small, |chance, _| chance * (2.0 - chance))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Evenly spread values, which give a mean with none of the noise of random ones.
    fn spread(count: u64) -> impl Iterator<Item = u64> {
        (0..count).map(move |step| step * (u64::MAX / count) + u64::MAX / count / 2)
    }

    fn assert_near(actual: f64, expected: f64, tolerance: f64) {
        assert!(
            (actual / expected - 1.0).abs() <= tolerance,
            "{actual} is not {expected}"
        );
    }

    #[test]
    fn the_approximations_agree_with_libm() {
        for step in 0..400 {
            let x = 1e-12 * 1.09f64.powi(step);
            assert_near(one_minus_exp_of_minus(x), -(-x).exp_m1(), 1e-6);
            assert!((ln(x) - x.ln()).abs() < 1e-6, "{x}");
        }
    }

    #[test]
    fn sampled_waits_are_unbiased_in_both_columns() {
        for delay in [1, 7, 2_000, 30_000, 49_999, 50_000, 40_000_000] {
            let kept = spread(50_000)
                .filter_map(|random| weigh_wait(Nanos(delay), Nanos(50_000), || random));
            let (count, total) = kept.fold((0, 0), |sum, weight| {
                (sum.0 + weight.count, sum.1 + weight.delay.0)
            });
            assert_eq!((count, total), (50_000, 50_000 * delay));
        }
        assert_eq!(weigh_wait(Nanos(0), Nanos(50_000), || 0), None);
    }

    #[test]
    fn strata_keep_the_total_of_short_waits_and_each_ones_share() {
        let (mut strata, mut totals, mut seed) = (Strata::NEW, [Weight::default(); 2], 0);
        let mut random = || {
            seed += 1;
            crate::hash::mix(crate::hash::mix(seed))
        };
        // The two take turns, in a period that divides the stratum.
        for turn in 0..400_000 {
            let (delay, total) = (Nanos([100, 400][turn % 2]), &mut totals[turn % 2]);
            if !strata.skips(delay, Nanos(5_000))
                && let Some(weight) = strata.weigh(delay, Nanos(5_000), &mut random)
            {
                total.count += weight.count;
                total.delay.0 += weight.delay.0;
            }
        }
        assert!((totals[0].delay.0 + totals[1].delay.0).abs_diff(100_000_000) <= 5_000);
        assert_near(totals[0].delay.0 as f64, 20e6, 0.05);
        for total in totals {
            assert_near(total.count as f64, 200_000.0, 0.05);
        }
    }

    #[test]
    fn a_shorter_stratum_applies_at_once() {
        let (mut strata, late) = (Strata::NEW, || u64::MAX);
        assert_eq!(strata.weigh(Nanos(1), Nanos(1 << 40), late), None);
        assert!(!strata.skips(Nanos(60), Nanos(100)));
        let weights = [(); 2].map(|()| strata.weigh(Nanos(60), Nanos(100), late));
        assert_eq!(
            weights.map(|it| it.map(|it| it.delay)),
            [None, Some(Nanos(100))]
        );
    }

    #[test]
    fn sampled_blocks_are_unbiased_at_every_size() {
        for interval in [1, 2, 4096] {
            for size in [1, 24, 4096, 10_000, 1 << 30] {
                let chance = spread(200_000)
                    .filter(|&random| size > distance(interval, random))
                    .count() as f64
                    / 2e5;
                let weight = weigh_block(size, interval);
                assert_near(chance * weight.objects as f64, OBJECT as f64, 0.02);
                // Whole bytes are coarse for a block of one.
                assert_near(
                    chance * weight.bytes as f64,
                    size as f64,
                    if size == 1 { 0.2 } else { 0.02 },
                );
            }
        }
    }

    #[test]
    fn extremes_do_not_overflow() {
        assert_eq!(distance(usize::MAX, 0), isize::MAX as usize);
        assert_eq!(distance(1 << 20, u64::MAX), 0);
        assert_eq!(
            [1, 128, 129, 4096, 4097].map(size_label),
            [8, 128, 160, 4096, 5120]
        );
        assert!(size_label(usize::MAX) >= usize::MAX as u64);
    }
}
