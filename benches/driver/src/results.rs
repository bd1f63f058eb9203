//! A result: every sample of a session, and the JSON file that holds it.
//!
//! Every later release must open the files of this one. A new field therefore needs a default, and
//! any other change needs a new [`VERSION`] and a conversion in [`Results::load`].

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bench_worker::Value;
use serde::{Deserialize, Serialize};

use crate::goal::Goal;
use crate::machine::Machine;
use crate::plan::{Plan, PlannedRow, Selection};

const FORMAT: &str = "spanlock-bench";
/// Version 1 is this one without [`Unit::Count`].
const VERSION: u64 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    format: String,
    version: u64,
    /// RFC 3339, in UTC.
    pub started: String,
    pub machine: Machine,
    pub scale: f64,
    pub rounds_planned: usize,
    pub rounds_finished: usize,
    pub skipped: Vec<String>,
    pub failures: Vec<String>,
    pub goals: Vec<Goal>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub suite: String,
    pub group: String,
    pub workload: String,
    pub about: String,
    pub threads: Option<usize>,
    /// A user's command printed different things in different runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub output_varies: bool,
    /// The headline comes first.
    pub metrics: Vec<Metric>,
    /// The baseline comes first.
    pub series: Vec<Series>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Ns,
    Bytes,
    PerSecond,
    Percent,
    Count,
}

/// One contender's runs of one row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub contender: String,
    /// For each metric, one number a round.
    pub samples: BTreeMap<String, Vec<f64>>,
}

impl Results {
    pub fn new(plan: &Plan<'_>, rounds: usize, scale: f64) -> Results {
        let is_planned = |name: &String| plan.rows.iter().any(|row| row.workload.name == *name);
        let goals = plan.suites.iter().flat_map(|suite| &suite.goals);
        let goals = goals.filter(|goal| goal.workloads.iter().any(is_planned));
        Results {
            format: FORMAT.to_owned(),
            version: VERSION,
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            machine: Machine::describe(),
            scale,
            rounds_planned: rounds,
            rounds_finished: 0,
            skipped: Vec::new(),
            failures: Vec::new(),
            goals: goals.cloned().collect(),
            rows: Vec::new(),
        }
    }

    pub fn load(path: &Path) -> Result<Results> {
        #[derive(Deserialize)]
        struct Header {
            format: Option<String>,
            version: Option<u64>,
        }
        const DAMAGED: &str = "damaged, or not a result file";

        let text = fs::read_to_string(path)?;
        // Editors on Windows add a byte order mark.
        let text = text.trim_start_matches('\u{feff}');
        let Header { format, version } = serde_json::from_str(text).context(DAMAGED)?;
        ensure!(
            format.as_deref() == Some(FORMAT),
            "not a result file: its `format` is not \"{FORMAT}\""
        );
        let version = version.filter(|&version| version > 0);
        let version = version.context("damaged: it has no valid `version`")?;
        ensure!(
            version <= VERSION,
            "written by a newer harness, in version {version} of the format; \
             this one reads up to version {VERSION}, so update spanlock"
        );
        let results: Results = serde_json::from_str(text).context(DAMAGED)?;
        results
            .goals
            .iter()
            .try_for_each(Goal::check)
            .context("damaged")?;
        results
            .rows
            .iter()
            .try_for_each(Row::check)
            .context("damaged")?;
        Ok(results)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let saved = replace_file(path, &(serde_json::to_string_pretty(self)? + "\n"));
        saved.with_context(|| format!("cannot save {}", path.display()))
    }

    pub fn select(mut self, selection: &Selection) -> Result<Results> {
        selection.check_workloads(self.rows.iter().flat_map(Row::names))?;
        self.rows.retain(|row| selection.has_workload(row.names()));
        let series = self.rows.iter().flat_map(|row| &row.series);
        selection.check_contenders(series.map(|series| series.contender.as_str()))?;
        for row in &mut self.rows {
            (row.series).retain(|series| selection.has_contender(&series.contender));
        }
        self.rows.retain(|row| !row.series.is_empty());
        Ok(self)
    }
}

/// Does it in one step, so that an interruption leaves the old file whole.
pub fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let partial = path.with_added_extension("partial");
    let replace = || {
        let mut file = fs::File::create(&partial)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&partial, path)
    };
    replace().inspect_err(|_| drop(fs::remove_file(&partial)))
}

/// Finds out before a long run that its result could not be saved, or would replace another.
pub fn check_destination(path: &Path) -> Result<()> {
    let create = || {
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::File::create_new(path)?;
        fs::remove_file(path)
    };
    create().with_context(|| format!("cannot create {}", path.display()))
}

impl Row {
    pub fn new(planned: &PlannedRow<'_>) -> Row {
        Row {
            suite: planned.suite.name.clone(),
            group: planned.workload.group.clone(),
            workload: planned.workload.name.clone(),
            about: planned.workload.about.clone(),
            threads: planned.threads,
            output_varies: false,
            metrics: Vec::new(),
            series: Vec::new(),
        }
    }

    /// Such as `json`, or `larson/8` for eight threads.
    pub fn label(&self) -> String {
        match self.threads {
            Some(threads) => format!("{}/{threads}", self.workload),
            None => self.workload.clone(),
        }
    }

    /// The contender that the others are compared with: spanlock, if it ran.
    pub fn baseline(&self) -> &str {
        &self.series[0].contender
    }

    pub fn metric(&self, name: &str) -> Option<&Metric> {
        self.metrics.iter().find(|metric| metric.name == name)
    }

    /// Never empty.
    pub fn samples(&self, contender: &str, metric: &str) -> Option<&[f64]> {
        let series = self.series.iter().find(|s| s.contender == contender)?;
        series.samples.get(metric).map(Vec::as_slice)
    }

    pub fn record(&mut self, contender: &str, metrics: &[(String, Value)]) {
        let index = self.series.iter().position(|s| s.contender == contender);
        let index = index.unwrap_or_else(|| {
            self.series.push(Series {
                contender: contender.to_owned(),
                samples: BTreeMap::new(),
            });
            self.series.len() - 1
        });
        for (name, value) in metrics {
            let (number, unit) = match *value {
                Value::Nanos(number) => (number, Unit::Ns),
                Value::Bytes(number) => (number, Unit::Bytes),
                Value::PerSecond(number) => (number, Unit::PerSecond),
                Value::Percent(number) => (number, Unit::Percent),
                Value::Count(number) => (number, Unit::Count),
            };
            if self.metric(name).is_none() {
                let name = name.clone();
                self.metrics.push(Metric { name, unit });
            }
            let samples = &mut self.series[index].samples;
            samples.entry(name.clone()).or_default().push(number);
        }
    }

    fn names(&self) -> [&str; 3] {
        [&self.workload, &self.group, &self.suite].map(String::as_str)
    }

    /// What the reports rely on.
    pub fn check(&self) -> Result<()> {
        let label = self.label();
        let has_data = !self.series.is_empty() && !self.metrics.is_empty();
        ensure!(has_data, "{label} has no series or no metrics");
        for (name, samples) in self.series.iter().flat_map(|series| &series.samples) {
            let metric = self.metric(name);
            let metric = metric.with_context(|| format!("{label} gives no unit for `{name}`"))?;
            ensure!(!samples.is_empty(), "{label} has no samples of `{name}`");
            // Ratios pair the samples by round.
            let mut others = self.series.iter().filter_map(|s| s.samples.get(name));
            let paired = others.all(|other| other.len() == samples.len());
            ensure!(
                paired,
                "{label} has different numbers of samples of `{name}`"
            );
            let possible = metric.unit == Unit::Percent || samples.iter().all(|&n| n >= 0.0);
            ensure!(possible, "{label} has a negative `{name}`");
        }
        Ok(())
    }
}
