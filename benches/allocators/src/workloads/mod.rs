//! The workloads that are compiled into each worker, where the allocator can be inlined as it
//! would be into an application's own code.

pub mod arenas;
mod caches;
mod large_blocks;
mod memory;
mod scaling;
mod small_blocks;

use std::hint::black_box;

use bench_worker::{Job, Report, Value};

type Workload = fn(&Job) -> Report;

/// The metadata's share of resident memory, from an allocator that can tell.
type MetadataShare = fn() -> Option<Value>;

include!(concat!(env!("OUT_DIR"), "/custom.rs"));

/// Runs `job`, with `A` as the arena of the workloads that use one.
pub fn run<A: arenas::Arena>(job: &Job, metadata: MetadataShare) -> Option<Report> {
    Some(match job.workload.as_str() {
        "pairs" => small_blocks::pairs(job),
        "larson" => small_blocks::larson(job),
        "producer-consumer" => small_blocks::producer_consumer(job),
        "thread-churn" => small_blocks::thread_churn(job),
        "vec-growth" => large_blocks::vec_growth(job),
        "sparse-zeroed" => large_blocks::sparse_zeroed(job),
        "buffers" => large_blocks::buffers(job),
        "columns" => caches::columns(job),
        "first-blocks" => caches::first_blocks(job),
        "growing-heap" => memory::growing_heap(job, metadata),
        "burst" => memory::burst(job, metadata),
        "refill" => memory::refill(job, metadata),
        "shifting-cache" => memory::shifting_cache(job),
        "churn" => scaling::churn(job, 16, 600_000),
        "churn-large" => scaling::churn(job, 128 << 10, 150_000),
        "growth" => scaling::growth(job),
        #[cfg(feature = "applications")]
        _ if let Some(report) = bench_applications::run(job) => report,
        "arena-tree" => arenas::tree::<A>(job),
        "arena-per-request" => arenas::per_request::<A>(job),
        "arena-reset" => arenas::reset::<A>(job),
        "small-arenas" => arenas::small::<A>(job),
        name => match CUSTOM.iter().find(|(custom, _)| *custom == name) {
            Some((_, workload)) => workload(job),
            None => bench_libraries::run(job)?,
        },
    })
}

/// A block of `size` bytes, all written. `byte` is made non-zero, or `vec!` would ask for zeroed
/// memory and write nothing.
#[inline]
fn filled(size: usize, byte: u8) -> Vec<u8> {
    black_box(vec![byte | 1; size])
}
