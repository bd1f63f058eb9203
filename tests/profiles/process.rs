//! Runs a test's body in a process of its own, since profiles and settings belong to the process.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

const IN_CHILD: &str = "PROFILES_TEST_CHILD";
const FINISHED: &str = "the child's body finished";
/// Only a hang takes this long.
const DEADLINE: Duration = Duration::from_secs(300);

/// The current test, to be run again as a child.
pub struct Child(Command);

/// In the parent this returns the child to run. In the child it runs `body` and exits.
pub fn child(body: impl FnOnce()) -> Child {
    child_of(&env::current_exe().unwrap(), body)
}

/// The same, with a copy of the test program.
pub fn child_of(program: &Path, body: impl FnOnce()) -> Child {
    if is_child() {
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

pub fn is_child() -> bool {
    env::var_os(IN_CHILD).is_some()
}

/// Runs `body` in a child with default settings.
pub fn isolated(body: impl FnOnce()) {
    assert_eq!(child(body).run(), "");
}

/// Runs `body` in a child that samples every allocation.
pub fn sampling_everything(body: impl FnOnce()) {
    assert_eq!(
        child(body).env("SPANLOCK_HEAP_SAMPLE_INTERVAL", "1").run(),
        ""
    );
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

/// Runs `body` in a fork of this process, which then exits as a program would, and returns its id.
pub fn in_fork(body: impl FnOnce()) -> u32 {
    // SAFETY: the child never returns into the test harness, and the parent waits for it.
    unsafe {
        let pid = libc::fork();
        assert!(pid >= 0);
        if pid == 0 {
            libc::exit(
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(body))
                    .is_err()
                    .into(),
            );
        }
        let mut status = 0;
        assert_eq!((libc::waitpid(pid, &mut status, 0), status), (pid, 0));
        pid as u32
    }
}

pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < DEADLINE, "waited in vain");
        thread::sleep(Duration::from_millis(2));
    }
}

/// A directory beside the test program, where files can be linked and run.
pub fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub fn file_names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// Resident memory that no file backs, in bytes.
pub fn anonymous_memory() -> usize {
    let status = std::io::read_to_string(File::open("/proc/self/status").unwrap()).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"))
        .unwrap();
    line.trim()
        .trim_end_matches(" kB")
        .parse::<usize>()
        .unwrap()
        << 10
}
