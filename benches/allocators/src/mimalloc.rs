//! The workloads on mimalloc.

mod workloads;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    bench_worker::serve(|job| workloads::run::<bumpalo::Bump>(job, || None))
}
