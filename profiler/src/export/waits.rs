//! The longest waits, and the histograms of named locks.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::record::contention::{self, BUCKET_BOUNDS, DECADE, HISTOGRAM_COUNTERS, SiteType};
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
        contention::for_each_site(SiteType::Block, |stack, lock, [_, _, longest], _| {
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

fn histograms() -> BTreeMap<LockName, [u64; HISTOGRAM_COUNTERS]> {
    let mut by_name = BTreeMap::new();
    let add = |_, lock: LockName, counters: [u64; HISTOGRAM_COUNTERS], _| {
        let totals: &mut [u64; _] = by_name.entry(lock).or_insert([0; HISTOGRAM_COUNTERS]);
        for (total, value) in totals.iter_mut().zip(counters) {
            *total = total.saturating_add(value);
        }
    };
    contention::for_each_site(SiteType::Histogram, add);
    by_name
}

/// Each bound with the number of waits that took at most that long, and then the number of all.
fn cumulative(counts: &[u64]) -> (impl Iterator<Item = (Duration, u64)>, u64) {
    let up_to = |end: usize| counts[..end].iter().copied().fold(0, u64::saturating_add);
    let bucket = move |(end, bound)| (Duration::from(bound), up_to(end));
    ((1..).zip(BUCKET_BOUNDS).map(bucket), up_to(counts.len()))
}

/// A histogram by powers of ten for each name that has been waited for, in the order of the names.
pub fn wait_histograms() -> Vec<Histogram> {
    unrecorded(|| {
        let named = histograms()
            .into_iter()
            .filter_map(|(lock, [sum, counts @ ..])| {
                let (buckets, count) = cumulative(&counts);
                Some(Histogram {
                    lock: lock?,
                    buckets: buckets.step_by(DECADE.len()).collect(),
                    sum: Duration::from_nanos(sum),
                    count,
                })
            });
        named.collect()
    })
}

/// The slowest of the waits that have ended on the locks with one name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tail {
    /// No more than one in a hundred took longer. Under 10 s it is at most 28% too high.
    pub p99: Duration,
    /// None took longer.
    pub longest: Duration,
}

/// The tail for each name, and for the locks without one.
pub fn wait_tails() -> BTreeMap<LockName, Tail> {
    unrecorded(|| {
        let mut tails = BTreeMap::<LockName, Tail>::new();
        contention::for_each_site(SiteType::Block, |_, lock, [_, _, longest], _| {
            let tail = tails.entry(lock).or_default();
            tail.longest = tail.longest.max(Duration::from_nanos(longest));
        });
        for (lock, [_, counts @ ..]) in histograms() {
            let (mut buckets, all) = cumulative(&counts);
            let bound = buckets.find(|&(_, count)| count >= all - all / 100);
            let tail = tails.entry(lock).or_default();
            tail.p99 = bound.map_or(tail.longest, |(bound, _)| bound.min(tail.longest));
        }
        tails.retain(|_, tail| !tail.longest.is_zero());
        tails
    })
}
