//! Leaves out of what people read the workers that wait for work, which would bury every other wait.

use super::origin::Origin;
use super::samples::Samples;
use super::stacks::{functions, resolve};

const LEFT_OUT: &str = "the idle workers of tokio and rayon are left out: pprof's format has them";

pub(super) fn without_idle_workers(samples: &Samples) -> Samples {
    let stacks = samples.rows.iter().map(|((stack, _), _)| stack);
    let symbols = resolve(stacks, &samples.names);
    let mut rest = samples.only(|stack, _| !is_idle(functions(&symbols, stack)));
    (rest.comments).extend((rest.rows.len() < samples.rows.len()).then_some(LEFT_OUT.into()));
    rest
}

/// The same by the names on a stack, leaf first, for a profile that was read from a file.
pub fn is_idle_worker<'a>(names: impl Iterator<Item = &'a str>) -> bool {
    is_idle(names.map(|name| (name, Origin::of_name(name))))
}

/// Whether the runtime itself went to sleep, and not a task or a job that it ran.
fn is_idle<'a>(functions: impl Iterator<Item = (&'a str, Origin)>) -> bool {
    /// What the runtimes wait with, and on behalf of anybody.
    const PLUMBING: [&str; 6] = [
        "tokio::loom::",
        "tokio::runtime::park::Inner",
        "tokio::runtime::park::ParkThread",
        "tokio::runtime::driver::",
        "tokio::runtime::time::",
        "tokio::runtime::io::",
    ];
    const LOOPS: [&str; 4] = [
        "tokio::runtime::scheduler::",
        "tokio::runtime::blocking::pool::",
        "rayon_core::sleep::",
        "rayon_core::registry::WorkerThread",
    ];
    let is_among = |name: &str, starts: &[&str]| {
        let name = name.trim_start_matches('<');
        starts.iter().any(|start| name.starts_with(start))
    };
    // An inlined frame may have a bare name. The function that it is part of has the whole.
    let mut callers = functions.filter(|&(name, origin)| {
        origin == Origin::User && name.contains("::") && !is_among(name, &PLUMBING)
    });
    callers
        .next()
        .is_some_and(|(name, _)| is_among(name, &LOOPS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_that_blocks_its_worker_is_not_idle() {
        let of = |names: &[&str]| is_idle(names.iter().map(|&name| (name, Origin::of_name(name))));
        let (wait, worker) = (
            "std::sync::Condvar::wait",
            "tokio::runtime::scheduler::a::run",
        );
        assert!(of(&[
            wait,
            "tokio::loom::std::Condvar::wait",
            "park",
            worker
        ]));
        assert!(!of(&[wait, "r2d2::Pool<M>::get", worker]));
        assert!(!of(&[
            wait,
            "tokio::runtime::park::CachedParkThread::block_on",
            worker
        ]));
    }
}
