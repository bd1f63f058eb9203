//! The longest waits, and the histograms of named locks.

use std::collections::BTreeMap;
use std::time::Duration;

use super::unrecorded;
use crate::contention::{self, BUCKET_BOUNDS, HISTOGRAM_COUNTERS, Ledger, LockName, StackId};

const LONGEST_WAITS: usize = 10;

/// The longest wait that has ended at one site.
#[derive(Clone, Copy, Debug)]
pub struct LongWait {
    /// What it waited for.
    pub lock: LockName,
    /// How long it took.
    pub waited: Duration,
    /// The waiter's stack.
    pub stack: StackId,
}

/// The longest waits that have ended, longest first. Each site gives one, so that a busy site does
/// not crowd out the others.
pub fn longest_waits() -> Vec<LongWait> {
    unrecorded(|| {
        let longest = contention::sites(Ledger::Block).map(|site| {
            let [_, _, longest] = site.read();
            LongWait {
                lock: site.lock,
                waited: Duration::from_nanos(longest),
                stack: site.stack,
            }
        });
        let mut waits: Vec<LongWait> = longest.filter(|wait| !wait.waited.is_zero()).collect();
        waits.sort_unstable_by_key(|wait| std::cmp::Reverse(wait.waited));
        waits.truncate(LONGEST_WAITS);
        waits
    })
}

/// The waits that have ended on the locks with one name.
#[derive(Clone, Debug)]
pub struct Histogram {
    /// The name.
    pub lock: &'static str,
    /// Rising bounds, each with the number of waits that took at most that long.
    pub buckets: Vec<(Duration, u64)>,
    /// How long all the waits took.
    pub sum: Duration,
    /// How many there were, with those above the last bound.
    pub count: u64,
}

/// A histogram for each name that has been waited for, in the order of the names.
pub fn wait_histograms() -> Vec<Histogram> {
    unrecorded(|| {
        let mut by_name = BTreeMap::<&str, [u64; HISTOGRAM_COUNTERS]>::new();
        for site in contention::sites(Ledger::Histogram) {
            let totals = by_name.entry(site.lock.unwrap_or_default()).or_default();
            for (total, value) in totals.iter_mut().zip(site.read::<HISTOGRAM_COUNTERS>()) {
                *total = total.saturating_add(value);
            }
        }
        let histograms = by_name.into_iter().map(|(lock, [sum, counts @ ..])| {
            let up_to = |end: usize| {
                counts[..end]
                    .iter()
                    .fold(0, |sum: u64, &count| sum.saturating_add(count))
            };
            Histogram {
                lock,
                buckets: BUCKET_BOUNDS
                    .iter()
                    .enumerate()
                    .map(|(index, &bound)| (bound.into(), up_to(index + 1)))
                    .collect(),
                sum: Duration::from_nanos(sum),
                count: up_to(counts.len()),
            }
        });
        histograms.collect()
    })
}
