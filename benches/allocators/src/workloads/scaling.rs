//! Counts what would keep many cores waiting for each other, which a few cannot time.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;

use bench_worker::{Job, Report, Value, log_uniform, system_calls};
use fastrand::Rng;

const LARGEST: usize = 4 << 20;

/// A block with one byte written in each page.
fn touched(size: usize) -> Vec<u8> {
    let mut block = Vec::with_capacity(size);
    (block.spare_capacity_mut().iter_mut().step_by(4096)).for_each(|byte| _ = byte.write(1));
    black_box(block)
}

/// Each thread keeps eight blocks, and replaces random ones. As many replacements go before those that count.
pub fn churn(job: &Job, least: usize, replacements: usize) -> Report {
    let each = job.per_thread(replacements);
    let replace = |rng: &mut Rng, blocks: &mut Vec<Vec<u8>>| {
        blocks.resize(8, Vec::new());
        for _ in 0..each {
            blocks[rng.usize(..8)] = touched(log_uniform(rng, least, LARGEST));
        }
    };
    let millions = (2 * each * job.threads) as f64 / 1e6;
    count(job, millions, replace, replace)
}

/// The threads add 1 GiB between them, in blocks of 16 B to 64 KiB.
pub fn growth(job: &Job) -> Report {
    let each = job.per_thread(1 << 30);
    let grow = |rng: &mut Rng, blocks: &mut Vec<Vec<u8>>| {
        let mut sum = 0;
        while sum < each {
            let size = log_uniform(rng, 16, 64 << 10);
            blocks.push(touched(size));
            sum += size;
        }
    };
    count(job, job.scale, |_, _| {}, grow)
}

/// Has each thread `prepare` and then `work`, and reports the counts of the latter for each of so many `units`.
fn count(
    job: &Job,
    units: f64,
    prepare: impl Fn(&mut Rng, &mut Vec<Vec<u8>>) + Sync,
    work: impl Fn(&mut Rng, &mut Vec<Vec<u8>>) + Sync,
) -> Report {
    let barrier = Barrier::new(job.threads);
    let readings = std::sync::Mutex::new(Vec::with_capacity(2));
    let read_together = || {
        if barrier.wait().is_leader() {
            system_calls::mark();
            readings.lock().expect("nobody panics").push(global_locks());
        }
        barrier.wait();
    };
    thread::scope(|scope| {
        for seed in 0..job.threads as u64 {
            let (prepare, work, read_together) = (&prepare, &work, &read_together);
            scope.spawn(move || {
                let (mut rng, mut blocks) = (Rng::with_seed(seed), Vec::new());
                prepare(&mut rng, &mut blocks);
                read_together();
                work(&mut rng, &mut blocks);
                read_together();
            });
        }
    });
    let readings = readings.into_inner().expect("nobody panics");
    let locks = (readings[0].zip(readings[1])).map(|(before, after)| after - before);
    let Some(calls) = system_calls::count(job) else {
        return Report::skip("it needs strace");
    };
    let per_unit = |count: f64| Value::Count(count / units);
    Report::new(0)
        .with("system_calls", per_unit(calls as f64))
        .with("global_locks", locks.map(|count| per_unit(count as f64)))
}

fn global_locks() -> Option<u64> {
    cfg_select! {
        feature = "counts" => {
            Some(spanlock_sync::inner::GLOBAL_ACQUISITIONS.load(std::sync::atomic::Ordering::Relaxed))
        }
        _ => None,
    }
}
