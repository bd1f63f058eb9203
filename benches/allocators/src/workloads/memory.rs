//! How a heap grows, and whether it shrinks. The scale multiplies the heap's size.

use std::time::{Duration, Instant};

use bench_worker::{Checksum, Job, Latencies, Meter, Report, Value, memory};
use fastrand::Rng;

use super::{MetadataShare, filled};

/// Requests that each keep 64 KiB in 1 KiB objects, 100 µs apart, until the heap is 512 MiB.
pub fn growing_heap(job: &Job, metadata: MetadataShare) -> Report {
    const OBJECTS: usize = 64;
    const GAP: Duration = Duration::from_micros(100);

    let requests = job.scaled(8192);
    // Written now, so that no request pays for the list that keeps its objects.
    let mut kept = vec![[const { Vec::new() }; OBJECTS]; requests];
    let mut latencies = Latencies::with_capacity(requests);
    for (number, objects) in kept.iter_mut().enumerate() {
        latencies.time(|| objects.fill_with(|| filled(1024, number as u8)));
        // A sleep this short would overshoot by half.
        let ended = Instant::now();
        while ended.elapsed() < GAP {
            std::hint::spin_loop();
        }
    }
    let huge_pages = memory::huge_page_share();
    let report = Report::new(checksum(kept.as_flattened()))
        .with("p99", latencies.percentile(99.0))
        .with("slowest", latencies.percentile(100.0))
        .with("per_operation", latencies.mean())
        .with("peak_memory", memory::peak())
        .with("huge_pages", huge_pages)
        .with("metadata", metadata());
    // Freeing it would only delay the next run.
    std::mem::forget(kept);
    report
}

/// Frees 1 GiB of small objects, sleeps for five seconds, and sees what is still resident.
pub fn burst(job: &Job, metadata: MetadataShare) -> Report {
    if memory::resident().is_none() {
        return Report::skip("resident memory is read from Linux's /proc");
    }
    let started = Instant::now();
    let objects = small_objects(job.scaled(1 << 30));
    let mut busy = started.elapsed();
    let (count, checksum) = (objects.len(), checksum(&objects));
    let (huge_pages, metadata) = (memory::huge_page_share(), metadata());
    let started = Instant::now();
    drop(objects);
    busy += started.elapsed();
    std::thread::sleep(Duration::from_secs(5));
    let resident = memory::resident().map(Value::Bytes);
    Report::new(checksum)
        .with("resident_after", resident)
        .with("per_operation", Value::time_each(busy, count))
        .with("peak_memory", memory::peak())
        .with("huge_pages", huge_pages)
        .with("metadata", metadata)
}

/// Frees and refills 256 MiB of small objects, for longer than a release delay of one second.
pub fn refill(job: &Job, metadata: MetadataShare) -> Report {
    const REFILLS: usize = 16;

    let bytes = job.scaled(256 << 20);
    let mut objects = small_objects(bytes);
    let meter = Meter::start();
    for _ in 0..REFILLS {
        drop(objects);
        objects = small_objects(bytes);
    }
    meter
        .finish_operations(checksum(&objects), REFILLS * objects.len())
        .with("metadata", metadata())
}

/// A cache of 200 MiB evicts at random, while the sizes of its values shift from one range to the next.
pub fn shifting_cache(job: &Job) -> Report {
    const SIZES: [usize; 6] = [64, 1024, 256, 16 << 10, 4096, 64 << 10];

    let capacity = job.scaled(200 << 20);
    let mut rng = Rng::with_seed(1);
    let mut meter = Meter::start();
    let (mut cache, mut held) = (Vec::<Box<[u8]>>::new(), 0);
    for least in SIZES {
        let mut added = 0;
        while added < capacity {
            let size = rng.usize(least..2 * least);
            cache.push(filled(size, size as u8).into());
            (held, added) = (held + size, added + size);
            while held > capacity {
                held -= cache.swap_remove(rng.usize(..cache.len())).len();
            }
        }
    }
    meter.heap_is_full();
    let report = meter.finish(checksum(&cache));
    std::mem::forget(cache);
    report
}

/// Objects of 16 to 512 bytes that add up to about `bytes`.
fn small_objects(bytes: usize) -> Vec<Box<[u8]>> {
    let mut rng = Rng::with_seed(1);
    (0..bytes.div_ceil((16 + 512) / 2))
        .map(|number| filled(rng.usize(16..=512), number as u8).into())
        .collect()
}

fn checksum(objects: &[impl AsRef<[u8]>]) -> u64 {
    let sample = objects.iter().step_by(61);
    Checksum::from_iter(sample.map(|object| object.as_ref()[0].into())).value()
}
