//! Numbers in words.

use crate::results::{Metric, Unit};
use crate::stats::Estimate;

/// Three significant digits, in the unit that suits them.
pub fn quantity(number: f64, unit: Unit) -> String {
    let (step, names): (f64, &[&str]) = match unit {
        Unit::Ns => (1000.0, &["ns", "µs", "ms", "s"]),
        Unit::Bytes => (1024.0, &["B", "KiB", "MiB", "GiB"]),
        Unit::PerSecond => (1000.0, &["/s", "k/s", "M/s", "G/s"]),
        Unit::Count => (1000.0, &["", "k", "M", "G"]),
        Unit::Percent => return format!("{number:.1}%"),
    };
    let (mut number, mut name) = (number, 0);
    while number >= step - 0.5 && name + 1 < names.len() {
        number /= step;
        name += 1;
    }
    let decimals = usize::from(number < 99.95) + usize::from(number < 9.995);
    let text = format!("{number:.decimals$} {}", names[name]);
    text.trim_end().to_owned()
}

/// With the longer arm of its interval: `183 ms ±4%`, or in points, `97.0% ±0.3`. An arm as long as
/// the figure itself is given by its end.
pub fn estimate(estimate: Estimate, unit: Unit) -> String {
    let Estimate { value, interval } = estimate;
    let figure = quantity(value, unit);
    let Some((low, high)) = interval else {
        return figure;
    };
    let arm = (value - low).max(high - value);
    match unit {
        Unit::Percent => format!("{figure} ±{arm:.1}"),
        _ if arm < value => format!("{figure} ±{:.0}%", 100.0 * arm / value),
        _ => format!("{figure} (to {})", quantity(high, unit)),
    }
}

/// Two decimals, or more for a ratio that they would round away.
pub fn factor(ratio: f64) -> String {
    let decimals = if ratio < 0.095 { 3 } else { 2 };
    format!("{ratio:.decimals$}")
}

/// `0.93 (0.90–0.97)`.
pub fn ratio(ratio: Estimate) -> String {
    match ratio.interval {
        Some((low, high)) => format!("{} ({}–{})", factor(ratio.value), factor(low), factor(high)),
        None => factor(ratio.value),
    }
}

/// How the first side of a ratio fared. `?` means too few rounds to tell.
pub fn verdict(ratio: Estimate, unit: Unit) -> &'static str {
    match ratio.could_be(1.0) {
        _ if unit == Unit::Percent => "",
        None => "?",
        Some(true) => "tie",
        Some(false) if (ratio.value > 1.0) == (unit == Unit::PerSecond) => "win",
        Some(false) => "loss",
    }
}

pub fn name(metric: &Metric) -> String {
    metric.name.replace('_', " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quantity_has_three_digits_and_a_fitting_unit() {
        assert_eq!(quantity(2.904, Unit::Ns), "2.90 ns");
        assert_eq!(quantity(999_700.0, Unit::Ns), "1.00 ms");
        assert_eq!(quantity(33_554_432.0, Unit::Bytes), "32.0 MiB");
        assert_eq!(quantity(1.234e8, Unit::PerSecond), "123 M/s");
    }

    #[test]
    fn an_interval_is_shown_by_its_longer_arm() {
        let show = |low, high| {
            let (value, interval) = (200.0, Some((low, high)));
            estimate(Estimate { value, interval }, Unit::Ns)
        };
        assert_eq!(show(180.0, 204.0), "200 ns ±10%");
        assert_eq!(show(180.0, 4000.0), "200 ns (to 4.00 µs)");
    }

    #[test]
    fn a_difference_within_the_noise_is_a_tie() {
        let judge = |interval, unit| {
            verdict(
                Estimate {
                    value: 0.8,
                    interval,
                },
                unit,
            )
        };
        assert_eq!(judge(Some((0.6, 1.01)), Unit::Ns), "tie");
        assert_eq!(judge(Some((0.7, 0.9)), Unit::Ns), "win");
        assert_eq!(judge(Some((0.7, 0.9)), Unit::PerSecond), "loss");
        assert_eq!(judge(None, Unit::Ns), "?");
    }
}
