//! The workloads on snmalloc.

mod workloads;

#[global_allocator]
static ALLOCATOR: snmalloc_rs::SnMalloc = snmalloc_rs::SnMalloc;

fn main() -> std::process::ExitCode {
    bench_worker::serve(|job| workloads::run::<bumpalo::Bump>(job, || None))
}
