//! The workloads on spanlock.

mod scrape;
mod workloads;

use bench_worker::Value;

#[global_allocator]
static ALLOCATOR: spanlock::Allocator = spanlock::Allocator::new();

implement_arena!(spanlock::Arena);

fn main() -> std::process::ExitCode {
    bench_worker::serve(|job| match job.workload.as_str() {
        "scrape" => Some(scrape::run(job)),
        _ => workloads::run::<spanlock::Arena>(job, metadata_share),
    })
}

fn metadata_share() -> Option<Value> {
    let stats = spanlock::stats();
    let share = stats.metadata as f64 / stats.resident() as f64;
    share.is_finite().then_some(Value::Percent(100.0 * share))
}
