//! Counts instructions, for costs that are too small to time.

use std::process::Command;

use crate::{Job, Report, Value};

/// Runs `job` in this program under callgrind, and reports the instructions that it takes beyond those of a
/// job with next to no work.
pub fn count_instructions(job: &Job) -> Report {
    let empty = Job {
        scale: 1e-9,
        ..job.clone()
    };
    let count = |job: &Job| instructions_of(&job.command());
    match count(job).and_then(|all| Ok(all - count(&empty)?)) {
        Ok(count) => Report::new(0).with("instructions", Value::Count(count.max(0.0))),
        Err(reason) => Report::skip(reason),
    }
}

/// The instructions of a command that succeeds, or why they cannot be counted. The kernel's are left out.
pub fn instructions_of(command: &Command) -> Result<f64, String> {
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--tool=callgrind", "--callgrind-out-file=/dev/null"]);
    valgrind.arg(command.get_program()).args(command.get_args());
    valgrind.envs((command.get_envs()).filter_map(|(name, value)| Some((name, value?))));
    let output = (valgrind.output()).map_err(|error| format!("cannot run valgrind: {error}"))?;
    let log = String::from_utf8_lossy(&output.stderr);
    let count =
        (log.lines()).find_map(|line| line.split_once("Collected :")?.1.trim().parse().ok());
    let count = count.filter(|_| output.status.success());
    Ok(count.unwrap_or_else(|| panic!("the count failed: {log}")))
}
