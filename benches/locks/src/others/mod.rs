//! The workloads of ../all-locks/suite.toml: other libraries' locks, in a worker that was built with
//! `all-locks` or without. Most are `others-LIBRARY-WORKLOAD`, for a workload of our own locks.

mod idle;
mod map;
mod pthread;

use crate::run as run_on;
use bench_worker::{Job, Report};

pub fn run(workload: &str, job: &Job) -> Option<Report> {
    if cfg!(feature = "all-locks") != (job.contender == "spanlock") {
        return None;
    }
    if let Some(workload) = workload.strip_prefix("counted-") {
        // callgrind is some fifty times slower.
        return Some(bench_worker::count_instructions(&Job {
            workload: format!("others-{workload}"),
            scale: job.scale / 20.0,
            ..job.clone()
        }));
    }
    match workload.split_once('-')? {
        ("idle", kind) => idle::run(kind, job),
        ("tokio", "ping-pong") => Some(idle::ping_pong(job, false)),
        ("tokio", "sleepy-ping-pong") => Some(idle::ping_pong(job, true)),
        ("pthread", "pair") => Some(pthread::extra_time(job)),
        ("pthread", rest) => run_on::<pthread::CMutex, pthread::CRwLock>(rest, job),
        ("std", rest) => run_on::<std::sync::Mutex<u64>, std::sync::RwLock<u64>>(rest, job),
        ("lot", rest) => run_on::<parking_lot::Mutex<u64>, parking_lot::RwLock<u64>>(rest, job),
        ("lot12", rest) => {
            run_on::<parking_lot_12::Mutex<u64>, parking_lot_12::RwLock<u64>>(rest, job)
        }
        ("dashmap", rest) => run_on::<map::OneKey, map::OneKey>(rest, job),
        _ => None,
    }
}
