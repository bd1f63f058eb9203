//! Threads time their own lock calls, and the profiles are held against those times.
//!
//! A *site* is a function that takes the lock. The profiles are read back from the pprof bytes that
//! a user would get, at default settings.

mod decode;
mod scenarios;
mod truth;

use crate::contenders::{Mutex, RwLock};
use bench_worker::{Job, Report, Value};
use spanlock::profile::{self, Kind};
use std::collections::BTreeMap;
use std::time::Duration;

/// Nanoseconds of waiting, by site.
type Delays = BTreeMap<&'static str, f64>;

const HANDOFF: &str = "[handoff]";

pub fn run<M: Mutex, R: RwLock>(scenario: &str, job: &Job) -> Option<Report> {
    // The first stack costs the unwinder its set-up, which is no part of any scenario.
    scenarios::run::<M, R>("mixed", Duration::from_millis(5))?;
    let length = Duration::from_millis(600).mul_f64(job.scale);
    let (calls, [block, mutex]) = profiled(|| scenarios::run::<M, R>(scenario, length));
    let calls = calls?;
    let (true_block, true_mutex) = (truth::by_waiter(&calls), truth::by_holder(&calls));
    for (name, found, truth) in [
        ("block", &block, &true_block),
        ("mutex", &mutex, &true_mutex),
    ] {
        for site in sites(found, truth) {
            let [found, truth] =
                [found, truth].map(|delays| delays.get(site).unwrap_or(&0.0) / 1e6);
            eprintln!("{name} {site:12} {found:10.2} ms in the profile, {truth:10.2} ms timed");
        }
    }
    let totals = [
        total_error(&block, &true_block),
        total_error(&mutex, &true_mutex),
    ];
    let shares = [
        share_error(&block, &true_block),
        share_error(&mutex, &true_mutex),
    ];
    let report = Report::new(0)
        .with("total_error", Value::Percent(totals[0].max(totals[1])))
        .with("share_error", Value::Percent(shares[0].max(shares[1])))
        .with("block_error", Value::Percent(totals[0]));
    Some(report)
}

/// What `work` adds to `block` and `mutex` together.
pub fn waiting_in(work: impl FnOnce()) -> Value {
    let ((), delays) = profiled(work);
    Value::Nanos(
        delays
            .iter()
            .flat_map(Delays::values)
            .fold(0.0, |sum, it| sum + it),
    )
}

/// Also returns what `work` adds to `block` and to `mutex`.
fn profiled<T>(work: impl FnOnce() -> T) -> (T, [Delays; 2]) {
    let before = [Kind::Block, Kind::Mutex].map(|kind| (kind, profile::snapshot(kind)));
    let result = work();
    let added = before.map(|(kind, before)| profile::snapshot(kind).since(&before));
    (result, added.each_ref().map(decode::delays))
}

fn sites(found: &Delays, truth: &Delays) -> std::collections::BTreeSet<&'static str> {
    found.keys().chain(truth.keys()).copied().collect()
}

/// At least a nanosecond, so that a run too short to have any waiting divides cleanly.
fn total(delays: &Delays) -> f64 {
    delays.values().sum::<f64>().max(1.0)
}

/// In percent of the truth.
fn total_error(found: &Delays, truth: &Delays) -> f64 {
    100.0 * (total(found) / total(truth) - 1.0).abs()
}

/// The worst site's, in percentage points. `[handoff]` counts as a site.
fn share_error(found: &Delays, truth: &Delays) -> f64 {
    let share = |delays: &Delays, site| 100.0 * delays.get(site).unwrap_or(&0.0) / total(delays);
    let errors = sites(found, truth)
        .into_iter()
        .map(|site| share(found, site) - share(truth, site));
    errors.map(f64::abs).fold(0.0, f64::max)
}
