//! A bounded queue of jobs behind one mutex and two condition variables, as in a thread pool.

use crate::contenders::{Event, Jobs, Monitor};
use crate::throughput::work;
use bench_worker::{Job, Latencies, Report, Value};
use std::thread;
use std::time::{Duration, Instant};

const CAPACITY: usize = 64;
/// The steps of [`work`] that it takes to make a job, and to do one.
const STEPS: u32 = 5_000;

/// Half of the threads produce, and the others consume. A job's time runs until it is done.
pub fn run<M: Monitor>(length: Duration, job: &Job) -> Report {
    let queue = M::default();
    let push = |entry| {
        let has_room = |jobs: &Jobs| jobs.len() < CAPACITY;
        queue.when(Event::Popped, has_room, |jobs| jobs.push_back(entry));
        queue.notify(Event::Pushed);
    };
    let pop = || {
        let entry = queue.when(Event::Pushed, |jobs| !jobs.is_empty(), Jobs::pop_front);
        queue.notify(Event::Popped);
        entry.flatten()
    };
    let start = Instant::now();
    let produce = || {
        let mut offered = 0;
        while offered == 0 || start.elapsed() < length {
            work(STEPS, 1);
            push(Some(Instant::now()));
            offered += 1;
        }
        push(None);
        offered
    };
    let consume = || {
        let finish = |offered: Instant| {
            work(STEPS, 1);
            offered.elapsed()
        };
        Vec::from_iter(std::iter::from_fn(pop).map(finish))
    };
    let (mut offered, mut times) = (0, Vec::new());
    thread::scope(|scope| {
        let spawn_pair = |_| (scope.spawn(produce), scope.spawn(consume));
        for (producer, consumer) in Vec::from_iter((0..job.threads.div_ceil(2)).map(spawn_pair)) {
            offered += producer.join().expect("a thread panicked");
            times.extend(consumer.join().expect("a thread panicked"));
        }
    });
    assert_eq!(times.len(), offered, "the queue lost or repeated a job");
    let rate = offered as f64 / start.elapsed().as_secs_f64();
    Latencies::from(times).add_to(Report::new(0).with("throughput", Value::PerSecond(rate)))
}
