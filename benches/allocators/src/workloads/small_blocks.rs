//! Synthetic workloads on small blocks.

use std::hint::black_box;
use std::thread;

use bench_worker::{Checksum, Job, Meter, Report};
use fastrand::Rng;

/// A block of `size` bytes of which only the first is written, so that the allocator is what is timed.
#[inline]
fn marked(size: usize) -> Vec<u8> {
    let mut block = Vec::with_capacity(size);
    block.push(size as u8);
    block
}

/// Runs `work` for each input on a thread of its own.
fn on_threads<T: Send>(
    inputs: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> u64 + Sync,
) -> impl Iterator<Item = u64> {
    thread::scope(|scope| {
        let threads: Vec<_> = inputs
            .into_iter()
            .map(|input| scope.spawn(|| work(input)))
            .collect();
        threads.into_iter().map(join).collect::<Vec<_>>()
    })
    .into_iter()
}

fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().expect("a workload's thread panicked")
}

/// Allocates 32 bytes and frees them, over and over.
pub fn pairs(job: &Job) -> Report {
    let pairs = job.scaled(20_000_000);
    let mut sum = 0_u64;
    let meter = Meter::start();
    for number in 0..pairs as u64 {
        let mut block = Box::new([number; 4]);
        black_box(&mut *block);
        sum = sum.wrapping_add(block[0]);
    }
    meter.finish_operations(sum, pairs)
}

/// Larson and Krishnan's server: a thread replaces random blocks of its set, then leaves the set
/// to a new thread, which so frees what another allocated.
pub fn larson(job: &Job) -> Report {
    const BLOCKS: usize = 5_000;
    const REPLACEMENTS_PER_THREAD: usize = 100_000;
    const SIZES: std::ops::RangeInclusive<usize> = 8..=1000;

    let generations = job.per_thread(120);
    let mut rng = Rng::with_seed(1);
    let mut blocks: Vec<_> = (0..BLOCKS * job.threads)
        .map(|_| marked(rng.usize(SIZES)))
        .collect();
    rng.shuffle(&mut blocks);
    let meter = Meter::start();
    let sets = blocks.chunks_mut(BLOCKS).map(|set| (set, rng.fork()));
    let checksum = Checksum::from_iter(on_threads(sets, |(set, mut rng)| {
        let mut generation = || {
            on_threads([(&mut *set, rng.fork())], |(set, mut rng)| {
                let mut sum = 0;
                for _ in 0..REPLACEMENTS_PER_THREAD {
                    let block = &mut set[rng.usize(..BLOCKS)];
                    sum += u64::from(std::mem::take(block)[0]);
                    *block = marked(rng.usize(SIZES));
                }
                sum
            })
            .sum::<u64>()
        };
        (0..generations).map(|_| generation()).sum()
    }));
    meter.finish(checksum.value())
}

/// Half of the threads only allocate, and the others only free. There is at least one of each.
pub fn producer_consumer(job: &Job) -> Report {
    // Messages travel in batches, or the channel would be what is timed.
    const BATCH: usize = 256;

    let producers = job.threads.div_ceil(2);
    let consumers = (job.threads / 2).max(1);
    let batches = job.scaled(16_000).div_ceil(producers);
    let (sender, receiver) = crossbeam_channel::bounded::<Vec<Vec<u8>>>(64);
    let meter = Meter::start();
    let sum = thread::scope(|scope| {
        for seed in 0..producers as u64 {
            let sender = sender.clone();
            scope.spawn(move || {
                let mut rng = Rng::with_seed(seed);
                for _ in 0..batches {
                    let batch = (0..BATCH).map(|_| marked(rng.usize(16..=256))).collect();
                    sender.send(batch).expect("a consumer is running");
                }
            });
        }
        drop(sender);
        on_threads(0..consumers, |_| {
            let messages = receiver.iter().flatten();
            messages.map(|message| u64::from(message[0])).sum()
        })
        .sum()
    });
    meter.finish(sum)
}

/// Thousands of short threads. Each hands a tenth of its blocks to its parent.
pub fn thread_churn(job: &Job) -> Report {
    const BLOCKS: usize = 500;

    let children = job.per_thread(3_000);
    let meter = Meter::start();
    let checksum = Checksum::from_iter(on_threads(0..job.threads as u64, |seed| {
        let mut rng = Rng::with_seed(seed);
        let child = |_| {
            let mut rng = rng.fork();
            let thread = thread::spawn(move || {
                let mut blocks: Vec<_> = (0..BLOCKS)
                    .map(|_| {
                        let least = 8 << rng.u32(0..8);
                        marked(rng.usize(least..2 * least))
                    })
                    .collect();
                blocks.truncate(BLOCKS / 10);
                blocks
            });
            thread.join().expect("a child panicked")
        };
        let results = (0..children).flat_map(child);
        results.map(|block| u64::from(block[0])).sum()
    }));
    meter.finish(checksum.value())
}
