//! Starting programs, and adding up what they cost.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, fmt, mem};

use anyhow::{Context, Result, ensure};
use bench_worker::{Checksum, Report, Value};

/// `line` is the program and its arguments, between spaces. Variables that could point git or cargo
/// at the user's own files, or change the work, are left out.
pub fn command(line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        let prefixes = ["GIT_", "CARGO_", "RUSTC_", "RUSTFLAGS", "PYTHONMALLOC"];
        if text != "CARGO_HOME" && prefixes.iter().any(|prefix| text.starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.envs([
        ("GIT_CONFIG_GLOBAL", "/dev/null"),
        ("GIT_CONFIG_NOSYSTEM", "1"),
    ]);
    command
}

/// A program that is not installed.
#[derive(Debug)]
pub struct Missing(String);

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} was not found", self.0)
    }
}

impl std::error::Error for Missing {}

/// The cost and the output of the programs run under the contender so far.
#[derive(Default)]
pub struct Tally {
    pub time: Duration,
    pub checksum: Checksum,
    cpu_time: Duration,
    /// Of the largest single process.
    peak_bytes: f64,
}

impl Tally {
    /// Runs `command` under the contender, to its end.
    pub fn run(&mut self, command: &mut Command) -> Result<()> {
        let mut output = tempfile::tempfile()?;
        command.stdout(output.try_clone()?);
        let started = Instant::now();
        let child = spawn(preloaded(command))?;
        self.reap(child).with_context(|| name(command))?;
        self.time += started.elapsed();
        output.rewind()?;
        self.add_output(output)
    }

    /// Waits for `child` to succeed, and notes the CPU time and peak memory of it and its descendants.
    pub fn reap(&mut self, child: Child) -> Result<()> {
        let mut status = 0;
        // SAFETY: `rusage` holds only integers.
        let mut usage: libc::rusage = unsafe { mem::zeroed() };
        // SAFETY: both pointers are to live locals. Nothing else waits for this child.
        if unsafe { libc::wait4(child.id().cast_signed(), &mut status, 0, &mut usage) } < 0 {
            return Err(io::Error::last_os_error().into());
        }
        let status = ExitStatus::from_raw(status);
        ensure!(status.success(), "{status}");
        for time in [usage.ru_utime, usage.ru_stime] {
            self.cpu_time += Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        }
        self.peak_bytes = self.peak_bytes.max(usage.ru_maxrss as f64 * 1024.0);
        Ok(())
    }

    pub fn report(self) -> Report {
        Report::new(self.checksum.value())
            .with("time", Value::time(self.time))
            .with("cpu_time", Value::time(self.cpu_time))
            .with("peak_memory", Value::Bytes(self.peak_bytes))
    }

    /// In pieces: a child's peak memory starts at this process's size, which must stay small.
    fn add_output(&mut self, output: File) -> Result<()> {
        let mut piece = Vec::new();
        while (&output).take(1 << 16).read_to_end(&mut piece)? > 0 {
            self.checksum.add_bytes(&piece);
            piece.clear();
        }
        Ok(())
    }
}

pub fn preloaded(command: &mut Command) -> &mut Command {
    match env::var_os(bench_worker::PRELOAD_VARIABLE).filter(|library| !library.is_empty()) {
        Some(library) => command.env("LD_PRELOAD", library),
        None => command.env_remove("LD_PRELOAD"),
    }
}

/// The child is killed if the worker ends first, so that a failed run leaves no server behind.
pub fn spawn(command: &mut Command) -> Result<Child> {
    // SAFETY: the closure makes one system call, which is allowed between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            Ok(())
        })
    };
    command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Missing(name(command)).into(),
        _ => anyhow::Error::new(error).context(name(command)),
    })
}

/// Runs `command` to its end without the contender, and returns what it printed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = spawn(command.stdout(std::process::Stdio::piped()))?.wait_with_output()?;
    ensure!(
        output.status.success(),
        "{}: {}",
        name(command),
        output.status
    );
    Ok(String::from_utf8(output.stdout)?)
}

fn name(command: &Command) -> String {
    command.get_program().display().to_string()
}
