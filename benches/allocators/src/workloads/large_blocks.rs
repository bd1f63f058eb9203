//! Synthetic workloads on large blocks.

use std::hint::black_box;

use bench_worker::{Checksum, Job, Meter, Report, log_uniform};
use fastrand::Rng;

use super::filled;

/// Pushes onto an empty `Vec` until it holds 256 MiB.
pub fn vec_growth(job: &Job) -> Report {
    let length = job.scaled(256 << 20) / size_of::<u64>();
    let mut meter = Meter::start();
    let mut numbers = Vec::new();
    for number in 0..length as u64 {
        numbers.push(number);
    }
    meter.heap_is_full();
    let checksum = black_box(&numbers).iter().step_by(4099).sum();
    drop(numbers);
    meter.finish(checksum)
}

/// Zeroed tables of 1 to 64 MiB, of which one byte in every 128 KiB is used.
pub fn sparse_zeroed(job: &Job) -> Report {
    replace_blocks(job.scaled(120), |rng, checksum| {
        let mut table = black_box(vec![0_u8; log_uniform(rng, 1 << 20, 64 << 20)]);
        for _ in 0..table.len() / (128 << 10) {
            let slot = rng.usize(..table.len());
            checksum.add(std::mem::replace(&mut table[slot], 1).into());
        }
        table
    })
}

/// Buffers of 1 to 8 MiB, each written in full.
pub fn buffers(job: &Job) -> Report {
    replace_blocks(job.scaled(300), |rng, checksum| {
        let buffer = filled(rng.usize(1 << 20..=8 << 20), rng.u8(..));
        checksum.add(buffer[rng.usize(..buffer.len())].into());
        buffer
    })
}

/// Keeps eight blocks, and replaces a random one `replacements` times.
fn replace_blocks(
    replacements: usize,
    new_block: impl Fn(&mut Rng, &mut Checksum) -> Vec<u8>,
) -> Report {
    let mut rng = Rng::with_seed(1);
    let mut checksum = Checksum::default();
    let mut meter = Meter::start();
    let mut blocks: [Vec<u8>; 8] = Default::default();
    for _ in 0..replacements {
        let slot = rng.usize(..blocks.len());
        blocks[slot] = new_block(&mut rng, &mut checksum);
    }
    meter.heap_is_full();
    drop(black_box(blocks));
    meter.finish(checksum.value())
}
