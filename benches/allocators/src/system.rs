//! The workloads on the system allocator.

mod workloads;

#[global_allocator]
static ALLOCATOR: std::alloc::System = std::alloc::System;

fn main() -> std::process::ExitCode {
    bench_worker::serve(|job| workloads::run::<bumpalo::Bump>(job, || None))
}
