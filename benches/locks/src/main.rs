//! The lock workloads of the harness: cost without contention, throughput with it, and how well
//! the profiles agree with what the waiting threads measured themselves.

mod accuracy;
mod contenders;
mod throughput;
mod uncontended;

use bench_worker::{Job, Report};
use contenders::{Mutex, RwLock};
use std::process::ExitCode;

fn main() -> ExitCode {
    bench_worker::serve(|job| {
        if let Some(scenario) = job.workload.strip_prefix("accuracy-") {
            return accuracy::run(scenario, job).filter(|_| job.contender == "spanlock");
        }
        if job.workload.starts_with("async-") {
            return uncontended::run_async(job);
        }
        match job.contender.as_str() {
            "spanlock" => run::<spanlock::Mutex<u64>, spanlock::RwLock<u64>>(job),
            "std" => run::<std::sync::Mutex<u64>, std::sync::RwLock<u64>>(job),
            "parking_lot" => run::<parking_lot::Mutex<u64>, parking_lot::RwLock<u64>>(job),
            _ => None,
        }
    })
}

fn run<M: Mutex, R: RwLock>(job: &Job) -> Option<Report> {
    match job.workload.split_once('-')? {
        ("mutex", shape) => Some(throughput::mutex::<M>(shape.parse().ok()?, job)),
        ("rwlock", shape) => Some(throughput::rwlock::<R>(shape.parse().ok()?, job)),
        ("lock", operation) => uncontended::run::<M, R>(operation, job),
        _ => None,
    }
}
