//! The workloads on tcmalloc.

mod workloads;

#[global_allocator]
static ALLOCATOR: tcmalloc_better::TCMalloc = tcmalloc_better::TCMalloc;

fn main() -> std::process::ExitCode {
    // Its documentation asks every program to start this thread.
    tcmalloc_better::TCMalloc::process_background_actions_thread();
    bench_worker::serve(|job| workloads::run::<bumpalo::Bump>(job, || None))
}
