//! lru: a cache of 300 MB fills and then turns over, with values from 16 B to 64 KiB.

use bench_worker::{Checksum, Job, Latencies, Meter, Report, log_uniform};
use lru::LruCache;

const CAPACITY_BYTES: usize = 300_000_000;
const LOOKUPS: usize = 150_000;
/// About five times what fits, so that most look-ups miss and evict.
const KEYS: usize = 200_000;

pub fn run(job: &Job) -> Report {
    let (capacity, lookups) = (job.scaled(CAPACITY_BYTES), job.scaled(LOOKUPS));
    let keys = job.scaled(KEYS);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut latencies = Latencies::with_capacity(lookups);
    let mut checksum = Checksum::default();
    let mut meter = Meter::start();
    let mut cache = LruCache::<String, Vec<u8>>::unbounded();
    let mut held = 0;
    for _ in 0..lookups {
        let id = (rng.f64().powi(2) * keys as f64) as usize;
        let size = log_uniform(&mut rng, 16, 64 << 10);
        latencies.time(|| {
            let key = format!("object:{id}");
            if let Some(value) = cache.get(&key) {
                return checksum.add(value[value.len() / 2].into());
            }
            cache.put(key, vec![id as u8 | 1; size]);
            held += size;
            while held > capacity {
                held -= cache.pop_lru().map_or(0, |(_, value)| value.len());
            }
        });
    }
    meter.heap_is_full();
    drop(cache);
    let report = meter.finish(checksum.value());
    report.with("p99", latencies.percentile(99.0))
}
