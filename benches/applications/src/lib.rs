//! Whole programs, built from crates that were written with no thought of this harness.

mod frame;
mod http;
mod search;

use bench_worker::{Job, Report};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub fn run(job: &Job) -> Option<Report> {
    let outcome = match job.workload.as_str() {
        "search-index" => search::run(job),
        "data-frame" => frame::run(job),
        "http-service" => http::run(job),
        _ => return None,
    };
    Some(outcome.expect("the workload runs"))
}
