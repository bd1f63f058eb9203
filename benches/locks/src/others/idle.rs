//! Threads that wait for work. They sleep on futexes too, and must not be taken for waiters.

use crate::accuracy::waiting_in;
use bench_worker::{Job, Report, Value};
use std::sync::{Barrier, Condvar, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// Each sleeper is woken this often, which takes a `Condvar`'s word through the values that a lock's has.
const NAPS: u32 = 8;

/// Reports what the lock profiles have of sleeps that add up to 400 ms or more.
pub fn run(kind: &str, job: &Job) -> Option<Report> {
    let nap = Duration::from_millis(50).mul_f64(job.scale);
    let now_and_then = |wake: &dyn Fn()| {
        for _ in 0..NAPS {
            thread::sleep(nap);
            wake();
        }
    };
    let beside = |sleep: &(dyn Fn() + Sync), wake: &dyn Fn(&thread::Thread)| {
        thread::scope(|scope| {
            let sleeper = scope.spawn(|| (0..NAPS).for_each(|_| sleep()));
            while !sleeper.is_finished() {
                thread::sleep(nap);
                wake(sleeper.thread());
            }
        })
    };
    let waiting = match kind {
        "condvars" => waiting_in(|| {
            let (mutex, condvar) = (Mutex::new(()), Condvar::new());
            let sleep = || drop(condvar.wait(mutex.lock().expect("nothing panics")));
            beside(&sleep, &|_| condvar.notify_one());
            let (mutex, condvar) = (parking_lot::Mutex::new(()), parking_lot::Condvar::new());
            beside(&|| condvar.wait(&mut mutex.lock()), &|_| {
                _ = condvar.notify_one()
            });
        }),
        "channel" => waiting_in(|| {
            let (sender, receiver) = mpsc::channel();
            let sleeper = thread::spawn(move || receiver.iter().count());
            now_and_then(&|| sender.send(()).expect("the receiver is there"));
            drop(sender);
            sleeper.join().expect("nothing panics");
        }),
        "park" => waiting_in(|| beside(&thread::park, &thread::Thread::unpark)),
        "barrier" => waiting_in(|| {
            let barrier = Barrier::new(2);
            thread::scope(|scope| {
                scope.spawn(|| (0..NAPS).for_each(|_| _ = barrier.wait()));
                now_and_then(&|| _ = barrier.wait());
            });
        }),
        "join" => waiting_in(|| {
            for _ in 0..NAPS / 2 {
                thread::scope(|scope| _ = scope.spawn(|| thread::sleep(nap)));
                _ = thread::spawn(move || thread::sleep(nap)).join();
            }
        }),
        "tokio" => {
            let runtime = runtime(4);
            thread::sleep(nap);
            waiting_in(|| {
                now_and_then(&|| _ = runtime.block_on(runtime.spawn(async {})));
                now_and_then(&|| _ = runtime.block_on(runtime.spawn_blocking(|| ())));
            })
        }
        "rayon" => {
            let pool = rayon_core::ThreadPoolBuilder::new().num_threads(4);
            let pool = pool.build().expect("a pool");
            thread::sleep(nap);
            waiting_in(|| now_and_then(&|| pool.spawn(|| ())))
        }
        _ => return None,
    };
    Some(Report::new(0).with("waiting", waiting))
}

/// Two tasks pass a number to and fro. If one of them is `on_own_thread`, every message ends a sleep.
pub fn ping_pong(job: &Job, on_own_thread: bool) -> Report {
    let (runtime, trips) = (runtime(2), job.scaled(100_000));
    let (ping, mut pings) = tokio::sync::mpsc::channel(1);
    let (pong, mut pongs) = tokio::sync::mpsc::channel(1);
    runtime.spawn(async move {
        while let Some(number) = pings.recv().await {
            pong.send(number + 1).await.expect("the thread waits");
        }
    });
    let start = Instant::now();
    let player = async move {
        let mut number = 0;
        for _ in 0..trips {
            ping.send(number).await.expect("the task waits");
            number = pongs.recv().await.expect("the task answers");
        }
        number
    };
    let last = match on_own_thread {
        true => runtime.block_on(player),
        false => (runtime.block_on(runtime.spawn(player))).expect("nothing panics"),
    };
    Report::new(last).with("time", Value::time_each(start.elapsed(), trips))
}

fn runtime(workers: usize) -> tokio::runtime::Runtime {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    (builder.worker_threads(workers).enable_time().build()).expect("a runtime")
}
