//! Tasks that do nothing but take turns with one async lock.

use std::sync::Arc;
use std::time::Instant;

use bench_worker::{Job, Report, Value};

const TASKS: usize = 16;

macro_rules! contend {
    ($job:expr, $mutex:ty) => {{
        let each = $job.scaled(400_000).div_ceil(TASKS);
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime
            .worker_threads($job.threads)
            .build()
            .expect("a runtime");
        let lock = Arc::new(<$mutex>::new(0));
        runtime.block_on(async {
            // All queue before the first may go, and then none finds the lock free.
            let gate = lock.lock().await;
            let start = |_| {
                let lock = Arc::clone(&lock);
                tokio::spawn(async move {
                    for _ in 0..each {
                        *lock.lock().await += 1;
                    }
                })
            };
            let tasks = Vec::from_iter((0..TASKS).map(start));
            std::thread::sleep(std::time::Duration::from_millis(5));
            let started = Instant::now();
            drop(gate);
            for task in tasks {
                task.await.expect("a task only counts");
            }
            let time = Value::time_each(started.elapsed(), each * TASKS);
            Report::new(*lock.lock().await).with("time", time)
        })
    }};
}

pub fn run(job: &Job) -> Option<Report> {
    match job.contender.as_str() {
        "spanlock" => Some(contend!(job, spanlock::tokio::Mutex<u64>)),
        "tokio" => Some(contend!(job, tokio::sync::Mutex<u64>)),
        _ => None,
    }
}
