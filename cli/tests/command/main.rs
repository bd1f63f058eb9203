//! The command as a user runs it.

#![cfg(target_os = "linux")]

mod bad_input;
mod pprof;
mod reading;
mod running;
mod urls;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

/// A directory to work in, which is the home too.
struct Desk(tempfile::TempDir);

#[derive(Debug)]
struct Outcome {
    status: ExitStatus,
    out: String,
    err: String,
}

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `line` is split at spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_spanlock"));
        command.args(line.split(' ')).current_dir(self.0.path());
        command
            .env("HOME", self.0.path())
            .env_remove("XDG_CACHE_HOME")
            .env_remove("CLICOLOR_FORCE");
        command
    }

    fn run(&self, line: &str) -> Outcome {
        self.command(line).output().unwrap().into()
    }

    #[track_caller]
    fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.run(&format!("{line} --json")).expect(0).out).unwrap()
    }
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Self {
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Self {
            status: output.status,
            out,
            err,
        }
    }
}

impl Outcome {
    #[track_caller]
    fn expect(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}{}", self.out, self.err);
        self
    }

    /// Status 2, and one line that has `cause`.
    #[track_caller]
    fn refused(self, cause: &str) {
        let Self { out, err, .. } = self.expect(2);
        assert!(
            out.is_empty() && err.lines().count() == 1 && err.contains(cause),
            "{out}{err}"
        );
    }
}

#[track_caller]
fn assert_line(text: &str, parts: &[&str]) {
    let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
    assert!(
        text.lines().any(has_all),
        "no line with {parts:?} in:\n{text}"
    );
}
