//! How the contenders stand over the rows of one group, for tables and charts alike.

use crate::results::{Metric, Results, Row, Unit};
use crate::stats::{self, Estimate, Pair};

/// The rows of a group that share a metric.
pub struct Standing<'a> {
    pub metric: &'a Metric,
    pub rows: Vec<&'a Row>,
}

/// Each value once, in the order of first appearance.
pub fn distinct<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for value in values {
        if !seen.contains(&value) {
            seen.push(value);
        }
    }
    seen
}

pub fn groups(results: &Results) -> impl Iterator<Item = (&str, Vec<&Row>)> {
    let names = distinct(results.rows.iter().map(|row| row.group.as_str()));
    let rows = |name| {
        results
            .rows
            .iter()
            .filter(|row| row.group == name)
            .collect()
    };
    names.into_iter().map(move |name| (name, rows(name)))
}

impl<'a> Standing<'a> {
    /// One for each headline metric in `group`, and one each for CPU time and peak memory.
    pub fn all(group: &[&'a Row]) -> Vec<Standing<'a>> {
        let headlines = group.iter().map(|row| &row.metrics[0]);
        let costs = ["cpu_time", "peak_memory"].into_iter();
        let costs = costs.flat_map(|name| group.iter().filter_map(move |row| row.metric(name)));
        let standing = |metric: &'a Metric| {
            let mut rows = group.to_vec();
            rows.retain(|row| row.metrics.contains(metric));
            Standing { metric, rows }
        };
        distinct(headlines.chain(costs))
            .into_iter()
            .map(standing)
            .collect()
    }

    /// Whether there are several rows to average and peers to set the baseline against.
    pub fn has_mean(&self) -> bool {
        self.rows.len() > 1 && self.metric.unit != Unit::Percent && !self.peers().is_empty()
    }

    pub fn baseline(&self) -> &'a str {
        self.rows[0].baseline()
    }

    pub fn peers(&self) -> Vec<&'a str> {
        let series = self.rows.iter().flat_map(|row| &row.series);
        let names = series.map(|series| series.contender.as_str());
        distinct(names.filter(|&name| name != self.baseline()))
    }

    /// The baseline divided by `peer`, as a geometric mean over `rows`. `None` unless both ran them
    /// all: a mean over fewer rows would not compare with the means beside it.
    pub fn ratio(&self, rows: &[&Row], peer: &str) -> Option<Estimate> {
        let metric = &self.metric.name;
        let pairs = (rows.iter()).map(|row| {
            row.samples(self.baseline(), metric)
                .zip(row.samples(peer, metric))
        });
        Some(stats::mean_ratio(
            &pairs.collect::<Option<Vec<Pair<'_>>>>()?,
        ))
    }
}
