//! The workloads in `inputs/workloads.c`.

use std::fs;
use std::process::Command;

use anyhow::Result;
use bench_worker::{Job, Report, Value};

use crate::tally::{Tally, command, output_of, preloaded};

/// The steps of a workload at a scale of 1.
pub fn steps(workload: &str) -> Option<usize> {
    Some(match workload {
        "c-window" | "c-trees" => 20_000_000,
        "c-exchange" => 10_000_000,
        "c-mixed" => 3_000_000,
        "c-strings" => 1_500_000,
        "c-pair" => 1_000_000,
        "c-zeroed" => 200,
        _ => return None,
    })
}

pub fn run(job: &Job, steps: usize) -> Result<Report> {
    fs::write("workloads.c", include_str!("inputs/workloads.c"))?;
    output_of(&mut command("cc -O2 -pthread -o workloads workloads.c"))?;
    let workload = |steps: usize| {
        let mut command = Command::new("./workloads");
        command.args([
            job.workload.clone(),
            steps.to_string(),
            job.threads.to_string(),
        ]);
        command
    };
    let steps = job.scaled(steps);
    if job.workload == "c-pair" {
        let count = |steps| bench_worker::instructions_of(preloaded(&mut workload(steps)));
        let each = count(2 * steps).and_then(|all| Ok((all - count(steps)?) / steps as f64));
        return Ok(each.map_or_else(Report::skip, |each| {
            Report::new(0).with("instructions", Value::Count(each))
        }));
    }
    let mut tally = Tally::default();
    tally.run(&mut workload(steps))?;
    Ok(tally.report())
}
