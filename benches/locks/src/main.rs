//! The lock workloads of the harness: cost without contention, throughput with it on a quiet host and
//! on a busy one, and how well the profiles agree with what the waiting threads measured.

mod accuracy;
mod contenders;
mod queue;
mod shared_core;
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
        run::<Mutex<u64>, RwLock<u64>, (Mutex<Jobs>, [Condvar; 2])>($job)
    }};
}

fn main() -> ExitCode {
    bench_worker::serve(|job| {
        if let Some(scenario) = job.workload.strip_prefix("accuracy-") {
            return accuracy::run(scenario, job).filter(|_| job.contender == "spanlock");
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

fn run<M: Mutex, R: RwLock, Q: Monitor>(job: &Job) -> Option<Report> {
    let busy = job.workload.strip_prefix("busy-");
    let _host = busy.map(|_| BusyHost::start());
    // On a busy host a run must span many of the scheduler's time slices.
    let length = Duration::from_millis(if busy.is_some() { 400 } else { 80 }).mul_f64(job.scale);
    let race = |shape: &str| {
        Some(Race {
            shape: shape.parse().ok()?,
            length,
            threads: job.threads,
            timed: busy.is_some(),
        })
    };
    match busy.unwrap_or(&job.workload).split_once('-')? {
        ("mutex", shape) => Some(throughput::mutex::<M>(race(shape)?)),
        ("rwlock", shape) => Some(throughput::rwlock::<R>(race(shape)?)),
        ("condvar", "queue") => Some(queue::run::<Q>(length, job)),
        ("shared", "core") => Some(shared_core::run::<M>(job)),
        ("lock", operation) => uncontended::run::<M, R>(operation, job),
        _ => None,
    }
}
