//! The worker's side of the harness.
//!
//! A *worker* is a program that makes one measurement and exits. The driver starts it with a
//! [`Job`] as its arguments, `WORKLOAD CONTENDER THREADS SCALE`, and reads a [`Report`] from its
//! standard output. Both are plain text, so a worker can be run by hand or under a profiler.

mod busy;
mod checksum;
mod custom;
mod instructions;
mod job;
pub mod memory;
mod meter;
mod report;
pub mod system_calls;
mod words;

use std::process::ExitCode;

pub use busy::BusyHost;
pub use checksum::Checksum;
pub use custom::custom_workloads;
pub use instructions::{count_instructions, instructions_of};
pub use job::Job;
pub use meter::{Latencies, Meter};
pub use report::{Report, Value};
pub use words::{Words, log_uniform};

/// Holds the library that a worker is to preload into the programs it runs, or is empty.
pub const PRELOAD_VARIABLE: &str = "BENCH_PRELOAD";

/// A worker's `main`. `run` returns `None` for a workload or contender that it does not know.
pub fn serve(run: impl FnOnce(&Job) -> Option<Report>) -> ExitCode {
    if std::env::args().nth(1).as_deref() == Some(busy::ARGUMENT) {
        return busy::spin().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let Some(job) = Job::from_arguments(std::env::args().skip(1)) else {
        eprintln!("expected the arguments WORKLOAD CONTENDER THREADS SCALE");
        return ExitCode::FAILURE;
    };
    let Some(report) = run(&job) else {
        eprintln!("no workload {} for {}", job.workload, job.contender);
        return ExitCode::FAILURE;
    };
    print!("{report}");
    ExitCode::SUCCESS
}
