//! An example to copy: counts the words of a generated text

use std::collections::HashMap;

use bench_worker::{Job, Meter, Report, Words};

pub fn run(job: &Job) -> Report {
    let mut words = Words::new(50_000);
    let lines: Vec<String> = (0..job.scaled(60_000))
        .map(|_| words.phrase(20, " "))
        .collect();

    let meter = Meter::start();
    let mut counts = HashMap::<String, u64>::new();
    for word in lines.iter().flat_map(|line| line.split(' ')) {
        *counts.entry(word.to_uppercase()).or_default() += 1;
    }
    // The checksum must not depend on the allocator, or on the order of a `HashMap`.
    meter.finish(counts.values().map(|count| count * count).sum())
}
