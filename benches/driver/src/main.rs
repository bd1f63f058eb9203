//! The benchmark harness's driver.
//!
//! A *suite* is a package with a `suite.toml`, which lists its *workloads*, the *contenders* that
//! run them and the project's *goals*. A *row* is a workload at one thread count. A *run* is one
//! contender on one row, in a fresh process of a *worker*. A *round* makes every run once.
//!
//! [`suite`] reads the lists, [`plan`] picks the rows, [`workers`] builds and starts the workers,
//! [`rounds`] fills in the [`results`], and [`report`] shows them, judged by [`stats`].

mod goal;
mod machine;
mod outcome;
mod plan;
mod report;
mod results;
mod rounds;
mod stats;
mod suite;
mod workers;

use std::fs;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser, Subcommand};

use crate::plan::{Plan, PlannedRow, Selection};
use crate::report::Document;
use crate::results::Results;
use crate::suite::Suite;
use crate::workers::Workers;

/// Measures spanlock against its peers
#[derive(Parser)]
#[command(name = "spanlock-bench")]
enum Cli {
    /// Build the workers, run the workloads, and save and print the result
    Run {
        #[command(flatten)]
        selection: Selection,
        #[command(flatten)]
        session: Session,
        /// Only the headline figures, in 9 rounds. With workloads named, 5 rounds at a scale of 0.2
        #[arg(long)]
        quick: bool,
        /// Thread counts for the threaded workloads
        #[arg(long, value_name = "N,...", value_delimiter = ',')]
        threads: Vec<NonZeroUsize>,
        /// Multiply the workloads' sizes [default: 1]
        #[arg(long, value_name = "FACTOR", value_parser = parse_scale)]
        scale: Option<f64>,
    },
    /// Run your own command under each preloadable allocator
    Command {
        /// Only these contenders
        #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
        contenders: Vec<String>,
        #[command(flatten)]
        session: Session,
        /// The program and its arguments
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    /// List the workloads and contenders
    List(Selection),
    /// Build the workers, for a later `run --no-build`
    Build(Selection),
    #[command(flatten)]
    Saved(Saved),
}

#[derive(Subcommand)]
enum Saved {
    /// Print a saved result
    Report {
        file: PathBuf,
        #[command(flatten)]
        view: View,
        /// Also write SVG charts into this directory
        #[arg(long, value_name = "DIR")]
        charts: Option<PathBuf>,
    },
    /// Compare two saved results
    Compare {
        old: PathBuf,
        new: PathBuf,
        #[command(flatten)]
        view: View,
    },
    /// Write a saved result's figures into the Markdown pages that ask for them
    Fill {
        file: PathBuf,
        #[arg(required = true)]
        pages: Vec<PathBuf>,
    },
}

#[derive(Args)]
struct Session {
    /// How often to make each run [default: 15]
    #[arg(long, value_name = "N")]
    rounds: Option<NonZeroUsize>,
    /// A new file for the result [default: one named for the time, in benches/results/]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Use the workers as they were last built, and do not call cargo
    #[arg(long)]
    no_build: bool,
}

#[derive(Args)]
struct View {
    #[command(flatten)]
    selection: Selection,
    /// Print Markdown
    #[arg(long)]
    markdown: bool,
}

const FULL_ROUNDS: usize = 15;
const HEADLINE_ROUNDS: usize = 9;
const QUICK_SCALE: f64 = 0.2;

fn main() -> ExitCode {
    match execute(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn execute(cli: Cli) -> Result<()> {
    match cli {
        Cli::Run {
            selection,
            session,
            quick,
            threads,
            scale,
        } => {
            let suites = Suite::discover(harness_directory())?;
            let threads: Vec<usize> = threads.into_iter().map(usize::from).collect();
            let mut plan = Plan::new(&suites, &selection, &threads)?;
            if quick && selection.workloads.is_empty() {
                plan.narrow_to_headlines(&selection)?;
                return session.measure(plan, HEADLINE_ROUNDS, scale.unwrap_or(1.0), report::brief);
            }
            let (rounds, usual_scale) = match quick {
                true => (stats::FEWEST_SAMPLES, QUICK_SCALE),
                false => (FULL_ROUNDS, 1.0),
            };
            session.measure(plan, rounds, scale.unwrap_or(usual_scale), report::full)
        }
        Cli::Command {
            contenders,
            session,
            command,
        } => {
            let suites = [Suite::for_command(harness_directory(), command)?];
            let selection = Selection {
                workloads: Vec::new(),
                contenders,
            };
            session.measure(
                Plan::new(&suites, &selection, &[])?,
                FULL_ROUNDS,
                1.0,
                report::full,
            )
        }
        Cli::List(selection) => {
            let suites = Suite::discover(harness_directory())?;
            print(&report::list(&Plan::new(&suites, &selection, &[])?), false)
        }
        Cli::Build(selection) => {
            let suites = Suite::discover(harness_directory())?;
            let mut plan = Plan::new(&suites, &selection, &[])?;
            Workers::new()?.prepare(&mut plan, true).map(drop)
        }
        Cli::Saved(Saved::Report { file, view, charts }) => {
            let results = view.open(&file)?;
            if let Some(directory) = charts {
                report::write_charts(&results, &directory)?;
            }
            print(&report::full(&results), view.markdown)
        }
        Cli::Saved(Saved::Compare { old, new, view }) => {
            let comparison = report::compare(&view.open(&old)?, &view.open(&new)?)?;
            print(&comparison, view.markdown)
        }
        Cli::Saved(Saved::Fill { file, pages }) => {
            let results = Results::load(&file).with_context(|| file.display().to_string())?;
            pages.iter().try_for_each(|page| {
                let fill = || {
                    let filled = report::fill(&fs::read_to_string(page)?, &results)?;
                    anyhow::Ok(results::replace_file(page, &filled)?)
                };
                fill().with_context(|| page.display().to_string())
            })
        }
    }
}

impl Session {
    fn measure(
        self,
        mut plan: Plan<'_>,
        usual_rounds: usize,
        scale: f64,
        show: fn(&Results) -> Document,
    ) -> Result<()> {
        let rounds = self.rounds.map_or(usual_rounds, usize::from);
        let mut results = Results::new(&plan, rounds, scale);
        let output = self.output.unwrap_or_else(|| {
            let name = format!("{}.json", results.started.replace(':', ""));
            harness_directory().join("results").join(name)
        });
        results::check_destination(&output)?;

        let workers = Workers::new()?;
        results.skipped = workers.prepare(&mut plan, !self.no_build)?;
        eprintln!("Saving after each round in {}", output.display());
        let run = |row: &PlannedRow<'_>, contender: &_| workers.run(row, contender, scale);
        rounds::run_all(&plan, &mut results, run, |results| results.save(&output))?;

        print(&show(&results), false)?;
        eprintln!(
            "Saved in {}, which `report` prints in full",
            output.display()
        );
        ensure!(results.failures.is_empty(), "some runs failed");
        Ok(())
    }
}

impl View {
    fn open(&self, file: &Path) -> Result<Results> {
        let open = || Results::load(file)?.select(&self.selection);
        open().with_context(|| file.display().to_string())
    }
}

/// `benches/`. The driver builds the workers from source, so it always runs from a checkout.
fn harness_directory() -> &'static Path {
    let driver = Path::new(env!("CARGO_MANIFEST_DIR"));
    driver.parent().expect("the driver is in a workspace")
}

fn parse_scale(text: &str) -> Result<f64, &'static str> {
    let scale = text.parse().ok();
    let scale = scale.filter(|scale| (0.001..=1000.0).contains(scale));
    scale.ok_or("expected a number from 0.001 to 1000")
}

fn print(document: &Document, markdown: bool) -> Result<()> {
    match io::stdout().write_all(document.render(markdown).as_bytes()) {
        // The reader, such as `head`, has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot print the report"),
    }
}
