//! What the driver asks of a worker.

use std::process::Command;

/// One measurement to make.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub workload: String,
    pub contender: String,
    /// At least 1.
    pub threads: usize,
    /// Multiplies the workload's size. Goals are stated at 1.
    pub scale: f64,
}

impl Job {
    /// `amount` times the scale, and at least 1.
    pub fn scaled(&self, amount: usize) -> usize {
        ((amount as f64 * self.scale).round() as usize).max(1)
    }

    /// One thread's part of the scaled `amount`, and at least 1.
    pub fn per_thread(&self, amount: usize) -> usize {
        self.scaled(amount).div_ceil(self.threads)
    }

    /// The worker's command line.
    pub fn to_arguments(&self) -> [String; 4] {
        [
            self.workload.clone(),
            self.contender.clone(),
            self.threads.to_string(),
            self.scale.to_string(),
        ]
    }

    /// Runs it in another process of this worker.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(std::env::current_exe().expect("the worker has a path"));
        command.args(self.to_arguments());
        command
    }

    pub(crate) fn from_arguments(mut arguments: impl Iterator<Item = String>) -> Option<Job> {
        Some(Job {
            workload: arguments.next()?,
            contender: arguments.next()?,
            threads: arguments.next()?.parse().ok().filter(|&count| count > 0)?,
            scale: arguments
                .next()?
                .parse()
                .ok()
                .filter(|&scale| scale > 0.0)?,
        })
    }
}
