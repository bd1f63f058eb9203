//! The workloads on jemalloc.

mod workloads;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> std::process::ExitCode {
    bench_worker::serve(|job| workloads::run::<bumpalo::Bump>(job, || None))
}
