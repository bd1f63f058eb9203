//! Workloads whose time depends on where their blocks lie in the processor's caches.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;

use bench_worker::{Checksum, Job, Meter, Report};

/// Tables kept as one array for each column are written row by row. Making them is not timed.
pub fn columns(job: &Job) -> Report {
    /// Columns, and rows of eight bytes. Half of the sizes are round.
    const SHAPES: [(usize, usize); 6] = [
        (16, 100_000),
        (32, 65_536),
        (64, 32_768),
        (100, 10_000),
        (200, 25_000),
        (300, 8192),
    ];

    let table = |(columns, rows)| vec![vec![1_u64; job.scaled(rows)]; columns];
    let mut tables = SHAPES.map(table);
    let (mut cells, meter) = (0, Meter::start());
    for table in &mut tables {
        let rows = table[0].len();
        for row in (0..4).flat_map(|_| 0..rows) {
            (black_box(&mut *table).iter_mut()).for_each(|column| column[row] += row as u64);
            cells += table.len();
        }
    }
    let last_cells = tables
        .iter()
        .flatten()
        .map(|column| column[column.len() - 1]);
    meter.finish_operations(Checksum::from_iter(last_cells).value(), cells)
}

/// New threads each box a counter of their own, and count.
pub fn first_blocks(job: &Job) -> Report {
    const GENERATIONS: usize = 20;

    let steps = job.scaled(2_000_000);
    let all_boxed = Barrier::new(job.threads);
    let count = || {
        let mut counter = Box::new(0_u64);
        all_boxed.wait();
        (0..steps).for_each(|_| *black_box(&mut *counter) += 1);
        *counter
    };
    let meter = Meter::start();
    let generation = |_| {
        thread::scope(|scope| {
            let threads = Vec::from_iter((0..job.threads).map(|_| scope.spawn(count)));
            let counts = threads
                .into_iter()
                .map(|thread| thread.join().expect("it only counts"));
            counts.sum::<u64>()
        })
    };
    let sum = (0..GENERATIONS).map(generation).sum();
    meter.finish_operations(sum, GENERATIONS * steps)
}
