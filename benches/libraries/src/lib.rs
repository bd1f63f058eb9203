//! The real-library workloads. They know no allocator, so one compiled copy serves every contender.
//!
//! Inputs come from a fixed seed and are made before the clock starts.

mod json;
mod lru_cache;
mod messages;
mod regexes;
mod rust_source;
mod string_maps;
mod syntax;
mod tasks;

use bench_worker::{Job, Report};

/// Runs `job`, if it names one of these workloads.
pub fn run(job: &Job) -> Option<Report> {
    Some(match job.workload.as_str() {
        "json" => json::run(job),
        "syn" => syntax::run(job),
        "syn-large" => syntax::one_large_file(job),
        "regex" => regexes::run(job),
        "regex-unicode" => regexes::unicode(job),
        "string-maps" => string_maps::run(job),
        "tokio" => tasks::run(job),
        "tokio-messages" => messages::run(job),
        "lru" => lru_cache::run(job),
        _ => return None,
    })
}
