//! What a worker answers, as lines on its standard output:
//!
//! ```text
//! @checksum 00000000075bcd15
//! @metric time 183000000 ns
//! ```
//!
//! or `@skip REASON`. Other lines are the workload's own, and are ignored.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// A measured figure. Its unit says which way is better.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// Lower is better.
    Nanos(f64),
    /// Lower is better.
    Bytes(f64),
    /// Higher is better.
    PerSecond(f64),
    /// A share or an error. It names no winner.
    Percent(f64),
    /// Lower is better.
    Count(f64),
}

impl Value {
    pub fn time(duration: Duration) -> Value {
        Value::Nanos(duration.as_nanos() as f64)
    }

    /// The time of one among `operations` that took `total` together.
    pub fn time_each(total: Duration, operations: usize) -> Value {
        Value::Nanos(total.as_nanos() as f64 / operations as f64)
    }

    fn parts(self) -> (f64, &'static str) {
        match self {
            Value::Nanos(number) => (number, "ns"),
            Value::Bytes(number) => (number, "bytes"),
            Value::PerSecond(number) => (number, "per_second"),
            Value::Percent(number) => (number, "percent"),
            Value::Count(number) => (number, "count"),
        }
    }

    fn from_parts(number: &str, unit: &str) -> Option<Value> {
        let number = number.parse().ok().filter(|n: &f64| n.is_finite())?;
        [
            Value::Nanos,
            Value::Bytes,
            Value::PerSecond,
            Value::Percent,
            Value::Count,
        ]
        .map(|variant| variant(number))
        .into_iter()
        .find(|value| value.parts().1 == unit)
    }
}

/// The outcome of one job.
#[derive(Clone, Debug, PartialEq)]
pub enum Report {
    Measured {
        /// Equal for all contenders and rounds of a workload at one thread count.
        checksum: u64,
        /// The first is the workload's headline.
        metrics: Vec<(String, Value)>,
    },
    /// The job cannot run on this machine, for this reason.
    Skipped(String),
}

impl Report {
    pub fn new(checksum: u64) -> Report {
        Report::Measured {
            checksum,
            metrics: Vec::new(),
        }
    }

    pub fn skip(reason: impl Into<String>) -> Report {
        Report::Skipped(reason.into())
    }

    /// Adds a metric, unless `value` is `None`. `name` has no spaces.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Option<Value>>) -> Report {
        if let (Report::Measured { metrics, .. }, Some(value)) = (&mut self, value.into()) {
            metrics.push((name.to_owned(), value));
        }
        self
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The workload's own output may have left a line unfinished.
        writeln!(f)?;
        match self {
            Report::Skipped(reason) => writeln!(f, "@skip {}", reason.replace('\n', " ")),
            Report::Measured { checksum, metrics } => {
                writeln!(f, "@checksum {checksum:016x}")?;
                metrics.iter().try_for_each(|(name, value)| {
                    let (number, unit) = value.parts();
                    writeln!(f, "@metric {name} {number} {unit}")
                })
            }
        }
    }
}

impl FromStr for Report {
    type Err = String;

    fn from_str(output: &str) -> Result<Report, String> {
        let mut checksum = None;
        let mut metrics = Vec::new();
        for line in output.lines() {
            let bad_line = || format!("the worker printed a bad line: {line}");
            match line.split_once(' ') {
                Some(("@skip", reason)) => return Ok(Report::skip(reason)),
                Some(("@checksum", digits)) => {
                    checksum = Some(u64::from_str_radix(digits, 16).map_err(|_| bad_line())?);
                }
                Some(("@metric", rest)) => {
                    let [name, number, unit] = rest.split(' ').collect::<Vec<_>>()[..] else {
                        return Err(bad_line());
                    };
                    let value = Value::from_parts(number, unit).ok_or_else(bad_line)?;
                    metrics.push((name.to_owned(), value));
                }
                _ => {}
            }
        }
        match checksum {
            Some(checksum) if !metrics.is_empty() => Ok(Report::Measured { checksum, metrics }),
            _ => Err("the worker printed no checksum or no metric".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_is_read_back_from_among_the_workloads_own_output() {
        let report = Report::new(u64::MAX)
            .with("time", Value::Nanos(2.5))
            .with("absent", None)
            .with("throughput", Value::PerSecond(1e7));
        assert_eq!(format!("a line\nhalf a line{report}").parse(), Ok(report));
    }

    #[test]
    fn an_incomplete_or_unmeasurable_report_is_refused() {
        for output in [
            "",
            "@checksum 1",
            "@metric time 1 ns",
            "@checksum 1\n@metric time NaN ns",
            "@checksum 1\n@metric time 1 furlongs",
        ] {
            assert!(output.parse::<Report>().is_err(), "{output}");
        }
    }
}
