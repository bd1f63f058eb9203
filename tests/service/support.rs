//! Waiting, and threads and processes for tests to wedge.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{any, env, fs, thread};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !done() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

pub fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> thread::JoinHandle<()> {
    thread::Builder::new().name(name.into()).spawn(run).unwrap()
}

/// Runs `test`, a closure in a `#[test]` function, in a process of its own. The live view
/// covers the whole process, and deadlocked threads end only with it.
pub fn isolated(test: impl FnOnce()) {
    isolated_with(&[], test);
}

pub fn isolated_with<F: FnOnce()>(environment: &[(&str, &str)], test: F) {
    const CHILD: &str = "SERVICE_TEST_CHILD";

    if env::var_os(CHILD).is_some() {
        return test();
    }
    let (_crate, name) = any::type_name::<F>().split_once("::").unwrap();
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut child = Command::new(env::current_exe().unwrap())
        .args([
            "--exact",
            name.trim_end_matches("::{{closure}}"),
            "--nocapture",
        ])
        .env(CHILD, "1")
        .envs(environment.iter().copied())
        .stdin(Stdio::null())
        .stdout(log.as_file().try_clone().unwrap())
        .stderr(log.as_file().try_clone().unwrap())
        .spawn()
        .unwrap();
    let deadline = Instant::now() + 2 * PATIENCE;
    wait_for_exit(&mut child, deadline);
    let status = child.wait().unwrap();
    let output = fs::read_to_string(log.path()).unwrap();
    assert!(
        status.success() && output.contains("1 passed"),
        "{status}\n{output}"
    );
}

fn wait_for_exit(child: &mut std::process::Child, deadline: Instant) {
    while child.try_wait().unwrap().is_none() {
        if Instant::now() > deadline {
            child.kill().unwrap();
        }
        thread::sleep(Duration::from_millis(10));
    }
}

/// Fails unless one line of `text` has all of `parts`.
#[track_caller]
pub fn assert_line(text: &str, parts: &[&str]) {
    let found = text
        .lines()
        .any(|line| parts.iter().all(|part| line.contains(part)));
    assert!(found, "no line has {parts:?} in:\n{text}");
}
