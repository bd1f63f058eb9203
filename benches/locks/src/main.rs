//! The lock workloads of the harness: cost without contention, throughput with it on a quiet host and
//! on a busy one, and how well the profiles agree with what the waiting threads measured.

mod accuracy;
mod contenders;
#[cfg(target_os = "linux")]
mod others;
mod queue;
mod shared_core;
mod tasks;
mod throughput;
mod uncontended;

use bench_worker::{BusyHost, Job, Report};
use contenders::{Jobs, Monitor, Mutex, RwLock};
use std::process::ExitCode;
use std::time::Duration;
use throughput::Race;

macro_rules! run_on {
    ($($library:ident)::+, $job:expr) => {{
        use $($library)::+::{Condvar, Mutex, RwLock};
        match $job.workload.as_str() {
            "busy-condvar-queue" => Some(busy_queue::<(Mutex<Jobs>, [Condvar; 2])>($job)),
            workload => run::<Mutex<u64>, RwLock<u64>>(workload, $job),
        }
    }};
}

fn main() -> ExitCode {
    bench_worker::serve(|job| {
        if let Some(workload) = job.workload.strip_prefix("others-") {
            return cfg_select! {
                target_os = "linux" => others::run(workload, job),
                _ => Some(Report::skip(format!("{workload} needs Linux"))),
            };
        }
        if job.workload == "async-hot" {
            return tasks::run(job);
        }
        if job.workload.starts_with("async-") {
            return uncontended::run_async(job);
        }
        match job.contender.as_str() {
            "spanlock" => run_on!(spanlock, job),
            "std" => run_on!(std::sync, job),
            "parking_lot" => run_on!(parking_lot, job),
            _ => None,
        }
    })
}

const QUIET_RUN: Duration = Duration::from_millis(80);
/// On a busy host a run must span many of the scheduler's time slices.
const BUSY_RUN: Duration = Duration::from_millis(400);

fn busy_queue<Q: Monitor>(job: &Job) -> Report {
    let _host = BusyHost::start();
    queue::run::<Q>(BUSY_RUN.mul_f64(job.scale), job)
}

fn run<M: Mutex, R: RwLock>(workload: &str, job: &Job) -> Option<Report> {
    let busy = workload.strip_prefix("busy-");
    let _host = busy.map(|_| BusyHost::start());
    let race = |shape: &str| {
        Some(Race {
            shape: shape.parse().ok()?,
            length: busy.map_or(QUIET_RUN, |_| BUSY_RUN).mul_f64(job.scale),
            threads: job.threads,
            timed: busy.is_some(),
        })
    };
    match busy.unwrap_or(workload).split_once('-')? {
        ("mutex", shape) => Some(throughput::mutex::<M>(race(shape)?)),
        ("rwlock", shape) => Some(throughput::rwlock::<R>(race(shape)?)),
        ("accuracy", scenario) => accuracy::run::<M, R>(scenario, job),
        ("shared", "core") => Some(shared_core::run::<M>(job)),
        ("lock", operation) => uncontended::run::<M, R>(operation, job),
        _ => None,
    }
}
