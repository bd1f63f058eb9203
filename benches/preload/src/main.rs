//! Runs whole programs with the contender's library in `LD_PRELOAD`.
//!
//! The worker itself is not preloaded, nor are the steps that make a program's input.

#[cfg(target_os = "linux")]
mod c;
#[cfg(target_os = "linux")]
mod programs;
#[cfg(target_os = "linux")]
mod redis;
#[cfg(target_os = "linux")]
mod tally;

fn main() -> std::process::ExitCode {
    #[cfg(target_os = "linux")]
    let run = programs::run;
    #[cfg(not(target_os = "linux"))]
    let run = |_: &_| Some(bench_worker::Report::skip("it needs Linux"));
    bench_worker::serve(run)
}
