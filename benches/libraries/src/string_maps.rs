//! std's maps with `String` keys: an index is built, copied, sorted, pruned and dropped.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasherDefault, DefaultHasher};

use bench_worker::{Checksum, Job, Meter, Report, Words};

const RECORDS: usize = 60_000;
const PASSES: usize = 3;

/// std's hasher with fixed keys, so that every process frees in the same order.
type Index = HashMap<String, Vec<String>, BuildHasherDefault<DefaultHasher>>;

pub fn run(job: &Job) -> Report {
    let mut words = Words::new(10_000);
    let records: String = (0..RECORDS)
        .map(|_| format!("{}={}\n", words.phrase(3, "/"), words.phrase(8, " ")))
        .collect();
    let mut checksum = Checksum::default();
    let mut meter = Meter::start();
    for _ in 0..job.scaled(PASSES) {
        let mut index = Index::default();
        for (key, value) in records.lines().filter_map(|line| line.split_once('=')) {
            let values = index.entry(key.to_owned()).or_default();
            values.push(value.to_owned());
        }
        let mut sorted = BTreeMap::new();
        for (key, values) in &index {
            sorted.insert(key.to_uppercase(), values.join(", "));
        }
        meter.heap_is_full();
        index.retain(|_, values| values.len() > 1);
        checksum.add(index.len() as u64);
        for (key, value) in sorted {
            checksum.add((key.len() ^ value.len()) as u64);
        }
    }
    meter.finish(checksum.value())
}
