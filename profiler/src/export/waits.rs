//! The longest waits, and the histograms of named locks.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::record::contention::{self, BUCKET_BOUNDS, HISTOGRAM_COUNTERS, SiteType};
use crate::record::thread::unrecorded;
use crate::wait::{LockName, StackId};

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
        let mut waits = Vec::new();
        contention::for_each_site(SiteType::Block, |stack, lock, [_, _, longest]| {
            waits.extend((longest != 0).then_some(LongWait {
                lock,
                waited: Duration::from_nanos(longest),
                stack,
            }));
        });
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
        let add = |_, lock: LockName, counters: [u64; HISTOGRAM_COUNTERS]| {
            let totals = by_name.entry(lock.unwrap_or_default()).or_default();
            for (total, value) in totals.iter_mut().zip(counters) {
                *total = total.saturating_add(value);
            }
        };
        contention::for_each_site(SiteType::Histogram, add);
        let histograms = by_name.into_iter().map(|(lock, [sum, counts @ ..])| {
            let up_to = |end: usize| counts[..end].iter().copied().fold(0, u64::saturating_add);
            let bucket = |(end, bound)| (Duration::from(bound), up_to(end));
            Histogram {
                lock,
                buckets: (1..).zip(BUCKET_BOUNDS).map(bucket).collect(),
                sum: Duration::from_nanos(sum),
                count: up_to(counts.len()),
            }
        });
        histograms.collect()
    })
}
