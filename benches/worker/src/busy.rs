//! Other processes that want every core, as on a host full of containers.

use std::io::{self, Read, Write};
use std::process::{Child, Command, Stdio};
use std::{env, hint, thread};

/// The argument that makes a worker one of them.
pub(crate) const ARGUMENT: &str = "--busy";

/// Twice as many busy processes as there are cores, until this is dropped.
#[derive(Debug)]
pub struct BusyHost(Vec<Child>);

impl BusyHost {
    /// Returns once they are all running.
    pub fn start() -> BusyHost {
        let start = |_| {
            let mut command = Command::new(env::current_exe()?);
            command.stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut child = command.arg(ARGUMENT).spawn()?;
            let mut ready = child.stdout.take().expect("it is piped");
            ready.read_exact(&mut [0]).map(|()| child)
        };
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let children: io::Result<_> = (0..2 * cores).map(start).collect();
        BusyHost(children.expect("cannot start a busy process"))
    }
}

impl Drop for BusyHost {
    fn drop(&mut self) {
        for child in &mut self.0 {
            // `wait` closes its input first.
            _ = child.wait();
        }
    }
}

/// Spins until the input ends, as it does even when the worker that started this one is killed.
pub(crate) fn spin() -> io::Result<()> {
    thread::spawn(|| (0..u64::MAX).for_each(|step| _ = hint::black_box(step)));
    io::stdout().write_all(b"\n")?;
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}
