//! Counts a job's instructions, for costs that are too small to time.

use std::process::Command;
use std::{env, io};

use crate::{Job, Report, Value};

/// Runs `job` in this program under callgrind, and reports the instructions that it takes beyond those of a
/// job with next to no work. The kernel's are not counted.
pub fn count_instructions(job: &Job) -> Report {
    let empty = Job {
        scale: 1e-9,
        ..job.clone()
    };
    match count(job).and_then(|all| Ok(all - count(&empty)?)) {
        Ok(count) => Report::new(0).with("instructions", Value::Count(count.max(0.0))),
        Err(error) => Report::skip(format!("cannot run valgrind: {error}")),
    }
}

fn count(job: &Job) -> io::Result<f64> {
    let mut command = Command::new("valgrind");
    command.args(["--tool=callgrind", "--callgrind-out-file=/dev/null"]);
    let output = (command.arg(env::current_exe()?).args(job.to_arguments())).output()?;
    let log = String::from_utf8_lossy(&output.stderr);
    let count =
        (log.lines()).find_map(|line| line.split_once("Collected :")?.1.trim().parse().ok());
    let count = count.filter(|_| output.status.success());
    Ok(count.unwrap_or_else(|| panic!("the count failed: {log}")))
}
