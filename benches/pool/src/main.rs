//! tokio's blocking pool on a busy host. All of its threads share one mutex and one condition variable,
//! which are parking_lot's here, and the stand-ins in `patched/`.

use std::hint::black_box;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use bench_worker::{BusyHost, Job, Latencies, Report, Value};
// As in a service, this turns recording on for the stand-ins.
use spanlock as _;

const WORKERS: usize = 4;
const TASKS: usize = 64;
/// About 50 µs.
const STEPS: u64 = 100_000;

fn main() -> ExitCode {
    bench_worker::serve(|job| {
        // Cargo only warns of a patch that it does not use. parking_lot's own mutex is one byte.
        let patched = size_of::<parking_lot::RawMutex>() > 1;
        let built_for = if patched { "spanlock" } else { "parking_lot" };
        (job.workload == "busy-blocking-pool" && job.contender == built_for).then(|| run(job))
    })
}

fn run(job: &Job) -> Report {
    let _busy = BusyHost::start();
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = (builder.worker_threads(WORKERS).build()).expect("cannot start a runtime");
    let start = Instant::now();
    let end = start + Duration::from_secs(2).mul_f64(job.scale);
    let tasks = Vec::from_iter((0..TASKS).map(|_| runtime.spawn(call_until(end))));
    let finish =
        |task| -> Vec<Duration> { Result::expect(runtime.block_on(task), "a task panicked") };
    let times = Vec::from_iter(tasks.into_iter().flat_map(finish));
    let rate = times.len() as f64 / start.elapsed().as_secs_f64();
    Latencies::from(times).add_to(Report::new(0).with("throughput", Value::PerSecond(rate)))
}

/// How long each call took.
async fn call_until(end: Instant) -> Vec<Duration> {
    let mut times = Vec::new();
    loop {
        let began = Instant::now();
        let call = tokio::task::spawn_blocking(|| (0..STEPS).for_each(|step| _ = black_box(step)));
        call.await.expect("a call panicked");
        times.push(began.elapsed());
        if Instant::now() >= end {
            return times;
        }
    }
}
