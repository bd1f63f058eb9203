//! `suite.toml`: what a package of workers offers.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::goal::Goal;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    /// The name of its directory.
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub directory: PathBuf,
    pub package: String,
    /// A directory in which each Rust file is one more workload.
    custom: Option<PathBuf>,
    /// The one under test comes first.
    #[serde(rename = "contender")]
    pub contenders: Vec<Contender>,
    #[serde(rename = "workload")]
    pub workloads: Vec<Workload>,
    #[serde(rename = "goal", default)]
    pub goals: Vec<Goal>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contender {
    pub name: String,
    pub about: String,
    pub bin: String,
    /// The directory of the package that builds `bin`, if it is not the suite's.
    #[serde(default)]
    pub bin_from: PathBuf,
    #[serde(default)]
    pub features: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// If it cannot be built or loaded, it is skipped and the others run.
    #[serde(default)]
    pub optional: bool,
    /// It takes part only in these workloads or groups.
    #[serde(default)]
    only: Vec<String>,
    /// A shared library for the worker to preload, as the dynamic loader knows it.
    pub preload: Option<String>,
    /// The directory of the package that builds `preload`, if the system does not supply it.
    pub preload_from: Option<PathBuf>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    pub name: String,
    pub group: String,
    pub about: String,
    /// It takes a thread count, by default one for each core.
    #[serde(default)]
    pub threaded: bool,
    /// It takes a thread count, by default each of these.
    #[serde(default)]
    pub threads: Vec<usize>,
    /// Only these take part.
    #[serde(default)]
    contenders: Vec<String>,
    /// It is slow, and runs in only one round of this many.
    pub every: Option<std::num::NonZeroUsize>,
    /// A user's command, for the worker to run.
    #[serde(skip)]
    pub command: Vec<String>,
}

impl Workload {
    pub fn is_run_by(&self, contender: &Contender) -> bool {
        let named = |name: &String| *name == self.name || *name == self.group;
        (self.contenders.is_empty() || self.contenders.contains(&contender.name))
            && (contender.only.is_empty() || contender.only.iter().any(named))
    }
}

impl Suite {
    /// The suites in the subdirectories of `harness`, by name.
    pub fn discover(harness: &Path) -> Result<Vec<Suite>> {
        let entries = fs::read_dir(harness)
            .with_context(|| format!("cannot find the harness in {}", harness.display()))?;
        let mut suites = Vec::new();
        for entry in entries {
            let directory = entry?.path();
            if directory.join("suite.toml").exists() {
                suites.push(Suite::read(&directory)?);
            }
        }
        suites.sort_by(|a, b| a.name.cmp(&b.name));
        let mut names = BTreeSet::new();
        for Workload { name, .. } in suites.iter().flat_map(|suite| &suite.workloads) {
            ensure!(names.insert(name), "two workloads are called `{name}`");
        }
        Ok(suites)
    }

    /// The preloadable allocators, with `command` as their only workload.
    pub fn for_command(harness: &Path, command: Vec<String>) -> Result<Suite> {
        let workload = Workload {
            name: "command".to_owned(),
            group: "command".to_owned(),
            about: command.join(" "),
            command,
            ..Workload::default()
        };
        Ok(Suite {
            workloads: vec![workload],
            goals: Vec::new(),
            ..Suite::read(&harness.join("preload"))?
        })
    }

    fn read(directory: &Path) -> Result<Suite> {
        let path = directory.join("suite.toml");
        let read = || Suite::parse(&fs::read_to_string(&path)?, directory);
        read().with_context(|| path.display().to_string())
    }

    pub fn parse(text: &str, directory: &Path) -> Result<Suite> {
        let mut suite: Suite = toml::from_str(text)?;
        suite.name = (directory.file_name().unwrap_or_default().to_string_lossy()).into_owned();
        suite.directory = directory.to_owned();
        if let Some(custom) = &suite.custom {
            for (name, path) in bench_worker::custom_workloads(&directory.join(custom))? {
                suite.workloads.push(custom_workload(name, &path)?);
            }
        }
        suite.check_names()?;
        // A saved goal names its workloads, so that a report can tell when some were not run.
        for goal in &mut suite.goals {
            goal.workloads = (suite.workloads.iter())
                .filter(|w| goal.workloads.contains(&w.name) || goal.workloads.contains(&w.group))
                .map(|workload| workload.name.clone())
                .collect();
        }
        Ok(suite)
    }

    /// A misspelt name would otherwise leave something unmeasured without a word.
    fn check_names(&self) -> Result<()> {
        let in_workloads = self.workloads.iter().flat_map(|w| &w.contenders);
        for name in in_workloads.chain(self.goals.iter().flat_map(|goal| &goal.against)) {
            let known = self.contenders.iter().any(|known| known.name == *name);
            ensure!(known, "no contender is called `{name}`");
        }
        let in_contenders = self.contenders.iter().flat_map(|c| &c.only);
        for name in in_contenders.chain(self.goals.iter().flat_map(|goal| &goal.workloads)) {
            let known = (self.workloads.iter()).any(|w| w.name == *name || w.group == *name);
            ensure!(known, "no workload or group is called `{name}`");
        }
        self.goals.iter().try_for_each(Goal::check)
    }
}

/// Described by the first line of its `//!` comment.
fn custom_workload(name: String, path: &Path) -> Result<Workload> {
    let source = fs::read_to_string(path).with_context(|| path.display().to_string())?;
    let about = source.lines().find_map(|line| line.strip_prefix("//!"));
    Ok(Workload {
        name,
        group: "custom".to_owned(),
        about: about.unwrap_or_default().trim().to_owned(),
        threads: vec![1],
        ..Workload::default()
    })
}

#[cfg(test)]
pub mod tests {
    use super::*;

    const EXAMPLE: &str = r#"
        package = "example"
        contender = [
            { name = "spanlock", about = "", bin = "a" },
            { name = "peer", about = "", bin = "b" },
            { name = "variant", about = "", bin = "a", only = ["slow"] },
        ]
        workload = [
            { name = "plain", group = "fast", about = "" },
            { name = "threaded", group = "fast", about = "", threads = [1, 8] },
            { name = "sleepy", group = "slow", about = "", every = 3 },
        ]
        goal = [{ about = "", workloads = ["fast"], metric = "time", against = ["peer"], at_most = 1 }]
    "#;

    pub fn example() -> [Suite; 1] {
        [Suite::parse(EXAMPLE, Path::new("example")).unwrap()]
    }

    #[test]
    fn a_goals_groups_become_workloads() {
        assert_eq!(example()[0].goals[0].workloads, ["plain", "threaded"]);
    }

    #[test]
    fn a_mistake_in_a_suite_is_named() {
        for (right, wrong, complaint) in [
            (r#"against = ["peer"]"#, r#"against = ["pear"]"#, "`pear`"),
            (r#"only = ["slow"]"#, r#"only = ["sloe"]"#, "`sloe`"),
            ("every", "evry", "`evry`"),
            (", at_most = 1", "", "at_most"),
        ] {
            let error = Suite::parse(&EXAMPLE.replace(right, wrong), Path::new("")).unwrap_err();
            assert!(error.to_string().contains(complaint), "{error}");
        }
    }
}
