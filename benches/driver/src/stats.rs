//! Medians, ratios, and how far each can be trusted.
//!
//! Run times are skewed and have outliers, so nothing here assumes a distribution.

/// Fewer samples get no interval. The range of five holds the true median 94% of the time.
pub const FEWEST_SAMPLES: usize = 5;

const RESAMPLINGS: u64 = 1000;

/// A figure and its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub interval: Option<(f64, f64)>,
}

impl Estimate {
    /// Whether the noise leaves room for the true figure to be `other`. `None` without an interval.
    pub fn could_be(&self, other: f64) -> Option<bool> {
        self.interval
            .map(|(low, high)| (low..=high).contains(&other))
    }
}

/// The median of some samples, between the two order statistics that the sign test gives.
pub fn median(samples: &[f64]) -> Estimate {
    let mut sorted = samples.to_vec();
    let value = sort_for_median(&mut sorted);
    let count = sorted.len();
    let interval = (count >= FEWEST_SAMPLES).then(|| {
        let outside = samples_outside_interval(count);
        (sorted[outside], sorted[count - 1 - outside])
    });
    Estimate { value, interval }
}

/// The greatest k for which at most k heads in `count` tosses has a chance of 2.5% or less.
fn samples_outside_interval(count: usize) -> usize {
    // In logarithms, since 2^-count can underflow.
    let mut log_chance = count as f64 * 0.5_f64.ln();
    let mut tail = 0.0;
    for heads in 0..count {
        tail += log_chance.exp();
        if tail > 0.025 {
            return heads.saturating_sub(1);
        }
        log_chance += ((count - heads) as f64 / (heads + 1) as f64).ln();
    }
    0
}

fn sort_for_median(samples: &mut [f64]) -> f64 {
    samples.sort_unstable_by(f64::total_cmp);
    samples[(samples.len() - 1) / 2].midpoint(samples[samples.len() / 2])
}

/// The rounds as they were measured, or one of the bootstrap's redrawings of them.
pub struct Draw {
    resampling: Option<u64>,
    fewest_samples: usize,
}

impl Draw {
    /// The median of `samples` in this draw. Series with the same `pairing` draw the same rounds.
    pub fn median(&mut self, samples: &[f64], pairing: usize) -> f64 {
        self.fewest_samples = self.fewest_samples.min(samples.len());
        let Some(resampling) = self.resampling else {
            return sort_for_median(&mut samples.to_vec());
        };
        let mut rng = fastrand::Rng::with_seed(resampling << 32 | pairing as u64);
        let drawn = samples.iter().map(|_| rng.u64(..samples.len() as u64));
        sort_for_median(&mut Vec::from_iter(drawn.map(|i| samples[i as usize])))
    }
}

/// Any figure made of medians, with its percentile-bootstrap interval. The draws are seeded, so a
/// saved result always gives the same report.
pub fn bootstrap(figure: impl Fn(&mut Draw) -> f64) -> Estimate {
    let mut draw = Draw {
        resampling: None,
        fewest_samples: usize::MAX,
    };
    let value = figure(&mut draw);
    let interval = (draw.fewest_samples >= FEWEST_SAMPLES).then(|| {
        let mut figures = Vec::from_iter((0..RESAMPLINGS).map(|resampling| {
            draw.resampling = Some(resampling);
            figure(&mut draw)
        }));
        figures.sort_unstable_by(f64::total_cmp);
        let outside = figures.len() / 40;
        let (low, high) = (figures[outside], figures[figures.len() - 1 - outside]);
        (low.min(value), high.max(value))
    });
    Estimate { value, interval }
}

/// Two contenders' samples from the same rounds of one row.
pub type Pair<'a> = (&'a [f64], &'a [f64]);

/// The first divided by the second, round by round. Runs made side by side share the machine's
/// mood, so the median of these is much steadier than the ratio of the two medians.
pub fn round_ratios((first, second): Pair<'_>) -> Vec<f64> {
    (first.iter().zip(second))
        .map(|(&first, &second)| ratio(first, second))
        .collect()
}

/// The geometric mean, over the rows, of each row's median ratio.
pub fn mean_ratio(rows: &[Pair<'_>]) -> Estimate {
    let ratios = Vec::from_iter(rows.iter().copied().map(round_ratios));
    match &ratios[..] {
        [only] => median(only),
        _ => bootstrap(|draw| {
            let rows = ratios.iter().enumerate();
            geometric_mean(rows.map(|(row, ratios)| draw.median(ratios, row)))
        }),
    }
}

/// Zero to zero counts as equal.
pub fn ratio(first: f64, second: f64) -> f64 {
    if first == second { 1.0 } else { first / second }
}

pub fn geometric_mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    match values.len() {
        // Exactly, so that a figure equal to its goal meets it.
        1 => values.sum(),
        count => (values.map(f64::ln).sum::<f64>() / count as f64).exp(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_medians_interval_is_the_sign_tests() {
        let of = |count: u32| median(&Vec::from_iter((1..=count).rev().map(f64::from)));
        assert_eq!((of(4).value, of(4).interval), (2.5, None));
        assert_eq!(of(5).interval, Some((1.0, 5.0)));
        assert_eq!((of(15).value, of(15).interval), (8.0, Some((4.0, 12.0))));
        assert_eq!(of(100).interval, Some((40.0, 61.0)));
        assert_eq!(of(2000).interval, Some((956.0, 1045.0)));
    }

    #[test]
    fn drift_that_both_share_does_not_hide_a_difference() {
        let slow = [100.0, 180.0, 120.0, 250.0, 140.0, 90.0, 200.0];
        let ratio = mean_ratio(&[(&slow.map(|time| time * 0.95), &slow)]);
        assert!((ratio.value - 0.95).abs() < 1e-9);
        assert_eq!(ratio.could_be(1.0), Some(false));
    }

    #[test]
    fn rows_are_averaged_geometrically() {
        let ratio = mean_ratio(&[(&[1.0], &[2.0]), (&[80.0], &[10.0])]);
        assert!((ratio.value - 2.0).abs() < 1e-9);
        assert_eq!(ratio.interval, None);
    }

    #[test]
    fn equal_contenders_tie_in_about_95_percent_of_sessions() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (rows, rounds) in [(1, FEWEST_SAMPLES), (1, 15), (3, FEWEST_SAMPLES), (3, 15)] {
            let mut noisy = |_| Vec::from_iter((0..rounds).map(|_| 1.0 + rng.f64().powi(3)));
            let sessions = (0..100).map(|_| {
                let series = Vec::from_iter((0..2 * rows).map(&mut noisy));
                let pairs = series.chunks(2).map(|pair| (&pair[0][..], &pair[1][..]));
                mean_ratio(&Vec::from_iter(pairs))
            });
            let ties = sessions.filter(|r| r.could_be(1.0) == Some(true)).count();
            assert!(ties >= 90, "{ties} ties on {rows} rows of {rounds} rounds");
        }
    }
}
