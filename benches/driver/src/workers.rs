//! Building the workers, and starting one for a run.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bench_worker::{Job, Report};
use wait_timeout::ChildExt;

use crate::plan::{Plan, PlannedRow};
use crate::suite::{Contender, Suite};

/// A run takes seconds at a scale of 1. One that takes this long has hung.
const TIME_LIMIT: Duration = Duration::from_secs(300);

/// The directory that holds a copy of everything built, for runs that do not call cargo.
pub struct Workers(PathBuf);

/// One thing for cargo to build.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Artifact {
    /// The directory of its package.
    package: PathBuf,
    arguments: Vec<String>,
    /// What cargo calls the file.
    file_name: String,
    /// Where it is kept.
    copy: PathBuf,
}

impl Workers {
    pub fn new() -> Result<Workers> {
        let driver = std::env::current_exe().context("cannot find the driver's own path")?;
        Ok(Workers(driver.with_file_name("workers")))
    }

    /// Makes the plan's contenders ready, building them if `build`. Drops each optional one that
    /// cannot run here, and returns the reasons.
    pub fn prepare(&self, plan: &mut Plan<'_>, build: bool) -> Result<Vec<String>> {
        let mut outcomes = HashMap::new();
        let mut skipped = Vec::new();
        for (suite, contender) in plan.contenders() {
            let artifacts = [
                Some(self.worker(suite, contender)),
                self.library(suite, contender),
            ];
            let ready = artifacts.into_iter().flatten().try_for_each(|artifact| {
                let outcome = outcomes.entry(artifact.clone()).or_insert_with(|| {
                    let outcome = match build {
                        true => artifact.build(),
                        false => artifact.find(),
                    };
                    outcome.map_err(|error| format!("{error:#}"))
                });
                outcome.clone().map_err(|reason| anyhow!(reason))
            });
            if let Err(error) = ready.and_then(|()| self.check_preload(suite, contender)) {
                let note = format!("{} ({}): {error:#}", contender.name, suite.name);
                ensure!(contender.optional, note);
                eprintln!("Skipping {note}");
                skipped.push(note);
                plan.retain(|_, other| !std::ptr::eq(other, contender));
            }
        }
        Ok(skipped)
    }

    /// Makes one run, in a fresh process.
    pub fn run(&self, row: &PlannedRow<'_>, contender: &Contender, scale: f64) -> Result<Report> {
        let job = Job {
            workload: row.workload.name.clone(),
            contender: contender.name.clone(),
            threads: row.threads.unwrap_or(1),
            scale,
        };
        let mut command = Command::new(self.worker(row.suite, contender).copy);
        command.args(job.to_arguments()).args(&row.workload.command);
        command.envs(&contender.env);
        let preload = self.preload(row.suite, contender);
        command.env(bench_worker::PRELOAD_VARIABLE, preload.unwrap_or_default());
        // A user's own command may take as long as it likes.
        let limit = (row.workload.command.is_empty()).then(|| TIME_LIMIT.mul_f64(scale.max(1.0)));
        output_of(command, limit)?
            .parse()
            .map_err(|why: String| anyhow!(why))
    }

    fn worker(&self, suite: &Suite, contender: &Contender) -> Artifact {
        let (bin, features) = (&contender.bin, contender.features.join(","));
        let suffix = std::env::consts::EXE_SUFFIX;
        let variant = [&contender.features[..], &[format!("{bin}{suffix}")]].concat();
        Artifact {
            package: suite.directory.join(&contender.bin_from),
            arguments: [
                "--package",
                &suite.package,
                "--bin",
                bin,
                "--features",
                &features,
            ]
            .map(str::to_owned)
            .into(),
            file_name: format!("{bin}{suffix}"),
            copy: self.0.join(&suite.name).join(variant.join(".")),
        }
    }

    fn library(&self, suite: &Suite, contender: &Contender) -> Option<Artifact> {
        let file_name = contender.preload.clone()?;
        Some(Artifact {
            package: suite.directory.join(contender.preload_from.as_ref()?),
            arguments: vec!["--lib".to_owned()],
            copy: self.0.join(&suite.name).join(&file_name),
            file_name,
        })
    }

    /// The contender's `LD_PRELOAD`.
    fn preload(&self, suite: &Suite, contender: &Contender) -> Option<PathBuf> {
        let built = self.library(suite, contender).map(|library| library.copy);
        built.or_else(|| contender.preload.as_ref().map(PathBuf::from))
    }

    /// glibc's loader only warns of a library that it cannot preload, and the program would then be
    /// measured on the system allocator under another's name.
    fn check_preload(&self, suite: &Suite, contender: &Contender) -> Result<()> {
        let Some(library) = self.preload(suite, contender) else {
            return Ok(());
        };
        let mut probe = Command::new("cat");
        probe.arg("/proc/self/maps").env("LD_PRELOAD", &library);
        let mappings = output_of(probe, Some(TIME_LIMIT)).context("cannot preload here")?;
        let name = library.file_name().unwrap_or_default().to_string_lossy();
        ensure!(
            mappings.contains(&*name),
            "the dynamic loader cannot preload {}",
            library.display()
        );
        Ok(())
    }
}

impl Artifact {
    fn find(&self) -> Result<()> {
        ensure!(self.copy.exists(), "{} is not built", self.file_name);
        Ok(())
    }

    fn build(&self) -> Result<()> {
        // First, so that a failed build leaves nothing stale to be measured.
        if self.copy.exists() {
            fs::remove_file(&self.copy)?;
        }
        eprintln!("Building {}", self.file_name);
        let output = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
            .args([
                "build",
                "--release",
                "--quiet",
                "--message-format=json-render-diagnostics",
            ])
            .arg("--manifest-path")
            .arg(self.package.join("Cargo.toml"))
            .args(&self.arguments)
            .output()
            .context("cannot run cargo")?;
        let directory = self.copy.parent().expect("a copy is in a directory");
        fs::create_dir_all(directory)?;
        if !output.status.success() {
            let log = self.copy.with_added_extension("log");
            fs::write(&log, &output.stderr)?;
            let cause = build_failure(&String::from_utf8_lossy(&output.stderr));
            bail!("{cause} (the rest is in {})", log.display());
        }
        let built = built_file(&String::from_utf8_lossy(&output.stdout), &self.file_name)
            .with_context(|| format!("cargo made no {}", self.file_name))?;
        fs::copy(&built, &self.copy).with_context(|| format!("cannot copy {}", built.display()))?;
        Ok(())
    }
}

/// The path of `file_name` according to cargo's JSON messages. A build script may have made it.
fn built_file(messages: &str, file_name: &str) -> Option<PathBuf> {
    #[derive(serde::Deserialize)]
    struct Message {
        #[serde(default)]
        filenames: Vec<PathBuf>,
        out_dir: Option<PathBuf>,
    }
    (messages.lines())
        .filter_map(|line| serde_json::from_str::<Message>(line).ok())
        .flat_map(|message| {
            let by_script = message.out_dir.map(|directory| directory.join(file_name));
            (message.filenames.into_iter()).chain(by_script.filter(|path| path.exists()))
        })
        .rfind(|path| path.ends_with(Path::new(file_name)))
}

/// Cargo's first error, with the place in the source or the words of a build script's panic.
fn build_failure(log: &str) -> String {
    let lines = log.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut from_error = lines.skip_while(|line| !line.starts_with("error"));
    let error = from_error.next().unwrap_or("cargo failed");
    let error = error.trim_start_matches("error: ");
    if let Some(place) = from_error
        .clone()
        .next()
        .and_then(|l| l.strip_prefix("--> "))
    {
        return format!("{error}, at {place}");
    }
    match from_error.skip_while(|l| !l.contains("panicked at")).nth(1) {
        Some(panic) => format!("{error}: {panic}"),
        None => error.to_owned(),
    }
}

/// The standard output of a command that succeeds within `limit`.
fn output_of(mut command: Command, limit: Option<Duration>) -> Result<String> {
    // Files and not pipes: nothing need read them while the run is being timed.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null());
    command
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    let mut child = (command.spawn())
        .with_context(|| format!("cannot start {}", command.get_program().display()))?;
    if let Some(limit) = limit
        && child.wait_timeout(limit)?.is_none()
    {
        child.kill()?;
        child.wait()?;
        bail!("stopped after {} s", limit.as_secs());
    }
    let status = child.wait()?;
    if !status.success() {
        let complaint = contents(stderr)?;
        let lines = complaint.lines().filter(|line| !line.trim().is_empty());
        let lines = lines.take_while(|line| !line.starts_with("stack backtrace:"));
        let lines: Vec<&str> = lines.collect();
        let last = &lines[lines.len().saturating_sub(5)..];
        let ending = format!("the worker ended with {status}");
        bail!("{}", [last, &[&ending]].concat().join("; "));
    }
    contents(stdout)
}

fn contents(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::plan::Selection;
    use crate::suite::tests::example;

    fn shell(script: &str, limit: Duration) -> Result<String> {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        output_of(command, Some(limit))
    }

    #[test]
    fn a_failed_worker_is_reported_with_its_last_words() {
        let error = shell("echo out of memory >&2; exit 3", TIME_LIMIT).unwrap_err();
        assert_eq!(
            error.to_string(),
            "out of memory; the worker ended with exit status: 3"
        );
    }

    #[test]
    fn a_hung_worker_is_stopped() {
        let error = shell("exec sleep 1000", Duration::from_millis(10)).unwrap_err();
        assert!(error.to_string().starts_with("stopped after"));
    }

    #[test]
    fn a_build_scripts_complaint_is_the_reason() {
        let log = "warning: x\nerror: failed to run custom build command for `peer`\n\n\
                   thread 'main' panicked at build.rs:1:1:\n\n  cmake is missing\n";
        let reason = "failed to run custom build command for `peer`: cmake is missing";
        assert_eq!(build_failure(log), reason);
    }

    #[test]
    fn only_an_optional_contender_may_be_missing() {
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir(directory.path().join("example")).unwrap();
        fs::write(directory.path().join("example/a"), "").unwrap();
        let prepare = |suites: &[Suite]| {
            let mut plan = Plan::new(suites, &Selection::default(), &[])?;
            let skipped = Workers(directory.path().to_owned()).prepare(&mut plan, false)?;
            anyhow::Ok((skipped, plan.contenders().len()))
        };

        let mut suites = example();
        assert!(prepare(&suites).is_err());
        suites[0].contenders[1].optional = true;
        suites[0].contenders[2].optional = true;
        suites[0].contenders[2].preload = Some("libabsent.so".to_owned());
        let reasons = [
            "peer (example): b is not built",
            "variant (example): the dynamic loader cannot preload libabsent.so",
        ];
        assert_eq!(
            prepare(&suites).unwrap(),
            (reasons.map(String::from).into(), 1)
        );
    }
}
