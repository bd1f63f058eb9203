//! Runs a test's body in a process of its own, since profiles and settings belong to the process.

#![allow(dead_code, reason = "each test program uses a part")]

use std::ffi::OsStr;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

const IN_CHILD: &str = "ISOLATED_TEST_CHILD";
const FINISHED: &str = "the child's body finished";
/// Only a hang takes this long.
pub const DEADLINE: Duration = Duration::from_secs(300);

/// The current test, to be run again as a child.
pub struct Child(Command);

/// In the parent this returns the child to run. In the child it runs `body` and exits.
pub fn child(body: impl FnOnce()) -> Child {
    child_of(&env::current_exe().unwrap(), body)
}

/// The same, with a copy of the test program.
pub fn child_of(program: &Path, body: impl FnOnce()) -> Child {
    if is_child() {
        until_the_harness_sleeps();
        body();
        println!("{FINISHED}");
        std::process::exit(0);
    }
    let mut command = Command::new(program);
    let test = thread::current()
        .name()
        .expect("the harness names a test's thread")
        .to_owned();
    command
        .args(["--exact", &test, "--nocapture"])
        .env(IN_CHILD, "1");
    for (name, _) in
        env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SPANLOCK_"))
    {
        command.env_remove(name);
    }
    Child(command)
}

/// The first thread allocates a little after it has started the test's, and then waits for that.
fn until_the_harness_sleeps() {
    let stat = format!("/proc/self/task/{}/stat", std::process::id());
    while fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") S ")) {
        thread::sleep(Duration::from_millis(1));
    }
}

pub fn is_child() -> bool {
    env::var_os(IN_CHILD).is_some()
}

/// Runs `body` in a child with default settings.
pub fn isolated(body: impl FnOnce()) {
    assert_eq!(child(body).run(), "");
}

impl Child {
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Child {
        self.0.env(name, value);
        self
    }

    pub fn current_dir(mut self, directory: &Path) -> Child {
        self.0.current_dir(directory);
        self
    }

    /// Checks that the body ran to its end, and returns what the child wrote to standard error.
    pub fn run(self) -> String {
        self.run_until(|status, stdout| status.success() && stdout.contains(FINISHED))
    }

    /// The same for a child that `signal` is to end.
    pub fn run_to_its_death(self, signal: libc::c_int) -> String {
        self.run_until(|status, _| status.signal() == Some(signal))
    }

    fn run_until(mut self, is_expected: impl FnOnce(ExitStatus, &str) -> bool) -> String {
        // Pipes, because one test limits the size of files.
        let command = self
            .0
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        let child = command.spawn().unwrap();
        let group = child.id() as libc::pid_t;
        let (finished, output) = std::sync::mpsc::channel();
        thread::spawn(move || finished.send(child.wait_with_output().unwrap()));
        let output = output.recv_timeout(DEADLINE).unwrap_or_else(|_| {
            // SAFETY: the group is the child's own.
            unsafe { libc::kill(-group, libc::SIGKILL) };
            panic!("the child hung");
        });
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert!(
            is_expected(output.status, &stdout),
            "{}\n{stdout}\n{stderr}",
            output.status
        );
        stderr
    }
}
