//! Counts the system calls in one part of a job, with strace.

use std::process::{Command, Stdio};

use crate::Job;

const TRACED: &str = "BENCH_TRACED";
const MARK: &str = "/bench-mark";

/// Call before and after the part that counts.
pub fn mark() {
    _ = std::fs::metadata(MARK);
}

/// Runs `job` again, and counts all threads' calls between its two marks. `None` without strace, and
/// within that second run.
pub fn count(job: &Job) -> Option<usize> {
    if std::env::var_os(TRACED).is_some() {
        return None;
    }
    let worker = job.command();
    let mut strace = Command::new("strace");
    strace
        .args(["-f", "-qq", "-o", "/dev/stderr"])
        .arg(worker.get_program())
        .args(worker.get_args());
    let output = strace
        .env(TRACED, "1")
        .stdout(Stdio::null())
        .output()
        .ok()?;
    calls_between_marks(&String::from_utf8_lossy(&output.stderr))
}

fn calls_between_marks(trace: &str) -> Option<usize> {
    // A call that another thread's interrupts takes two lines.
    let mut calls = trace.lines().filter(|line| !line.contains(" resumed>"));
    calls.find(|line| line.contains(MARK))?;
    calls.position(|line| line.contains(MARK))
}

#[test]
fn each_call_between_the_marks_counts_once() {
    let trace = r#"7 brk(NULL) = 1
7 statx(AT_FDCWD, "/bench-mark", 0) = -1
8 madvise(0x1000, 4096, MADV_DONTNEED <unfinished ...>
9 munmap(0x2000, 4096) = 0
8 <... madvise resumed>) = 0
7 statx(AT_FDCWD, "/bench-mark", 0) = -1
7 exit_group(0) = ?"#;
    assert_eq!(calls_between_marks(trace), Some(2));
    assert_eq!(calls_between_marks(&trace[..90]), None);
}
