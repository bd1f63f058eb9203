//! What a lock and unlock costs when nobody else wants the lock.

use crate::contenders::{Alone, Mutex, RwLock};
use bench_worker::{Job, Report, Value};
use std::hint::black_box;
use std::time::{Duration, Instant};

pub fn run<M: Mutex, R: RwLock>(operation: &str, job: &Job) -> Option<Report> {
    let pairs = job.scaled(10_000_000);
    let (mutex, rwlock) = (Alone::<M>::default(), Alone::<R>::default());
    let (mutex, rwlock) = (&mutex.0, &rwlock.0);
    let each = match operation {
        "mutex" => time(pairs, || *black_box(mutex).lock() += 1),
        "read" => time(pairs, || _ = black_box(*black_box(rwlock).read())),
        "write" => time(pairs, || *black_box(rwlock).write() += 1),
        _ => return None,
    };
    Some(Report::new(*mutex.lock() + *rwlock.read()).with("time", each))
}

fn time(pairs: usize, pair: impl Fn()) -> Value {
    Value::time_each(time_of_all(pairs, pair), pairs)
}

#[inline(never)]
pub fn time_of_all(pairs: usize, pair: impl Fn()) -> Duration {
    let start = Instant::now();
    (0..pairs).for_each(|_| pair());
    start.elapsed()
}

/// Times `$pair` inside a task, which is where a service takes its async locks.
macro_rules! time_in_task {
    ($job:expr, $lock:ident = $new:expr, $pair:expr) => {{
        let pairs = $job.scaled(2_000_000);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .expect("a runtime");
        let task = runtime.spawn(async move {
            let $lock = $new;
            let $lock = black_box(&$lock);
            let start = Instant::now();
            for _ in 0..pairs {
                $pair;
            }
            start.elapsed()
        });
        let elapsed = runtime.block_on(task).expect("the task panicked");
        Report::new(pairs as u64).with("time", Value::time_each(elapsed, pairs))
    }};
}

macro_rules! async_workloads {
    ($job:expr, $($library:ident)::+) => {{
        use $($library)::+::{Mutex, RwLock, Semaphore};
        Some(match $job.workload.as_str() {
            "async-mutex" => time_in_task!($job, lock = Mutex::new(0u64), *lock.lock().await += 1),
            "async-read" => time_in_task!($job, lock = RwLock::new(0u64), black_box(*lock.read().await)),
            "async-write" => time_in_task!($job, lock = RwLock::new(0u64), *lock.write().await += 1),
            "async-semaphore" => time_in_task!($job, lock = Semaphore::new(4), drop(lock.acquire().await)),
            _ => return None,
        })
    }};
}

pub fn run_async(job: &Job) -> Option<Report> {
    match job.contender.as_str() {
        "spanlock" => async_workloads!(job, spanlock::tokio),
        "tokio" => async_workloads!(job, tokio::sync),
        _ => None,
    }
}
