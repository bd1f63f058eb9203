//! The measuring loop.

use anyhow::{Result, bail};
use bench_worker::Report;
use indicatif::{ProgressBar, ProgressStyle};

use crate::plan::{Plan, PlannedRow};
use crate::results::{Results, Row};
use crate::suite::Contender;

/// A row that is being measured.
struct Progress<'a> {
    planned: &'a PlannedRow<'a>,
    row: Row,
    /// Those that have not failed or skipped.
    contenders: Vec<&'a Contender>,
    /// The first checksum, and whose it was.
    checksum: Option<(u64, &'a str)>,
}

/// Runs every round with `run`, and calls `save` after each, so that an interruption loses only the
/// round that it falls in.
///
/// Rows are shuffled, and so are the contenders within a row: a process inherits warm pages from
/// the one before it. A row's runs stay together, so that the machine drifts little between them.
pub fn run_all(
    plan: &Plan<'_>,
    results: &mut Results,
    mut run: impl FnMut(&PlannedRow<'_>, &Contender) -> Result<Report>,
    mut save: impl FnMut(&Results) -> Result<()>,
) -> Result<()> {
    let rounds = results.rounds_planned;
    let bar = progress_bar(plan, rounds);
    let mut rows: Vec<Progress<'_>> = plan.rows.iter().map(Progress::new).collect();
    for round in 0..rounds {
        bar.set_prefix(format!("round {}/{rounds}", round + 1));
        let mut order: Vec<_> = rows.iter_mut().collect();
        order.retain(|progress| progress.planned.runs_in(round));
        fastrand::shuffle(&mut order);
        for progress in order {
            bar.set_message(progress.row.label());
            let known_failures = results.failures.len();
            progress.run_round(&mut run, results);
            for failure in &results.failures[known_failures..] {
                bar.suspend(|| eprintln!("Failed: {failure}"));
            }
            bar.inc(progress.planned.contenders.len() as u64);
        }
        let measured = rows.iter().map(|progress| &progress.row);
        results.rows = measured.filter(|r| !r.series.is_empty()).cloned().collect();
        results.rounds_finished = round + 1;
        if results.rows.is_empty() {
            bar.finish_and_clear();
            bail!("nothing could be measured{}", reasons(&results.skipped));
        }
        save(results)?;
        if bar.is_hidden() {
            eprintln!("Finished {}", bar.prefix());
        }
    }
    bar.finish_and_clear();
    Ok(())
}

fn reasons(notes: &[String]) -> String {
    notes.iter().map(|note| format!("\n  {note}")).collect()
}

fn progress_bar(plan: &Plan<'_>, rounds: usize) -> ProgressBar {
    let runs = |row: &PlannedRow<'_>| {
        let every = row.workload.every.map_or(1, usize::from);
        (rounds.div_ceil(every) as u64).saturating_mul(row.contenders.len() as u64)
    };
    let style =
        ProgressStyle::with_template("{prefix} {bar:30} {percent}% {elapsed_precise} {msg}");
    ProgressBar::new(plan.rows.iter().map(runs).fold(0, u64::saturating_add))
        .with_style(style.expect("the template is valid"))
}

impl<'a> Progress<'a> {
    fn new(planned: &'a PlannedRow<'a>) -> Progress<'a> {
        Progress {
            planned,
            row: Row::new(planned),
            contenders: planned.contenders.clone(),
            checksum: None,
        }
    }

    fn run_round(
        &mut self,
        run: &mut impl FnMut(&PlannedRow<'_>, &Contender) -> Result<Report>,
        results: &mut Results,
    ) {
        let label = self.row.label();
        let mut order = self.contenders.clone();
        fastrand::shuffle(&mut order);
        for contender in order {
            let name = contender.name.as_str();
            match run(self.planned, contender) {
                Ok(Report::Measured { checksum, metrics }) => {
                    self.row.record(name, &metrics);
                    let (expected, other) = *self.checksum.get_or_insert((checksum, name));
                    if checksum == expected {
                        continue;
                    }
                    if !self.planned.workload.command.is_empty() {
                        // A user's command may well print the time, or its process ID.
                        self.row.output_varies = true;
                        continue;
                    }
                    results.failures.push(format!(
                        "{label}: checksums differ: {expected:x} from {other}, {checksum:x} from {name}"
                    ));
                    // There is no telling which of them did the right work.
                    return self.withdraw(|_| true);
                }
                Ok(Report::Skipped(reason)) => {
                    let note = format!("{label}: {reason}");
                    if !results.skipped.contains(&note) {
                        results.skipped.push(note);
                    }
                }
                Err(error) => results
                    .failures
                    .push(format!("{label} on {name}: {error:#}")),
            }
            self.withdraw(|other| other == name);
        }
        // Such as a metric that came in only some runs. Saving it would make a file that does not open.
        if let (false, Err(error)) = (self.row.series.is_empty(), self.row.check()) {
            results.failures.push(error.to_string());
            self.withdraw(|_| true);
        }
        let planned = &self.planned.contenders;
        (self.row.series).sort_by_key(|s| planned.iter().position(|c| c.name == s.contender));
    }

    /// Their earlier samples go too: a contender that finishes only sometimes has no true median.
    fn withdraw(&mut self, leaves: impl Fn(&str) -> bool) {
        self.contenders.retain(|contender| !leaves(&contender.name));
        self.row.series.retain(|series| !leaves(&series.contender));
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use bench_worker::Value;

    use super::*;
    use crate::plan::Selection;
    use crate::suite::tests::example;

    fn measured(checksum: u64) -> Result<Report> {
        Ok(Report::new(checksum).with("time", Value::Nanos(1.0)))
    }

    /// What had been saved after each round.
    fn saved(rounds: usize, mut run: impl FnMut(&str, &str) -> Result<Report>) -> Vec<Results> {
        let suites = example();
        let plan = Plan::new(&suites, &Selection::default(), &[1]).unwrap();
        let mut saved = Vec::new();
        let save = |results: &Results| {
            saved.push(results.clone());
            Ok(())
        };
        let run = |row: &PlannedRow<'_>, c: &Contender| run(&row.workload.name, &c.name);
        run_all(&plan, &mut Results::new(&plan, rounds, 1.0), run, save).unwrap();
        saved
    }

    fn sample_counts(results: &Results) -> Vec<Vec<usize>> {
        let counts = |row: &Row| row.series.iter().map(|s| s.samples["time"].len()).collect();
        results.rows.iter().map(counts).collect()
    }

    #[test]
    fn every_finished_round_is_saved_and_slow_rows_run_less_often() {
        let saved = saved(4, |_, _| measured(7));
        assert_eq!(saved[1].rounds_finished, 2);
        assert_eq!(sample_counts(&saved[1]), [&[2, 2][..], &[2, 2], &[1, 1, 1]]);
        assert_eq!(sample_counts(&saved[3]), [&[4, 4][..], &[4, 4], &[2, 2, 2]]);
        assert!(saved.iter().all(|s| s.rows[2].baseline() == "spanlock"));
    }

    #[test]
    fn rows_and_contenders_are_shuffled_in_every_round() {
        fastrand::seed(1);
        let mut runs = Vec::new();
        saved(30, |workload, contender| {
            if workload != "sleepy" {
                runs.push(format!("{workload} {contender}"));
            }
            measured(7)
        });
        let openers: BTreeSet<_> = runs.iter().step_by(4).collect();
        assert_eq!(openers.len(), 4);
    }

    #[test]
    fn a_checksum_that_differs_fails_its_row() {
        let saved = saved(2, |workload, contender| {
            measured(u64::from((workload, contender) == ("plain", "peer")))
        });
        assert_eq!(saved[1].failures.len(), 1);
        assert!(saved[1].failures[0].starts_with("plain: checksums differ"));
        assert!(saved[1].rows.iter().all(|row| row.workload != "plain"));
    }

    #[test]
    fn a_row_that_could_not_be_read_back_fails_and_is_not_saved() {
        let saved = saved(1, |workload, _| match workload {
            "plain" => Ok(Report::new(7).with("time", Value::Nanos(-1.0))),
            _ => measured(7),
        });
        assert_eq!(saved[0].failures, ["plain has a negative `time`"]);
        assert_eq!(saved[0].rows.len(), 2);
    }

    #[test]
    fn a_crash_or_a_skip_is_noted_once_and_the_rest_go_on() {
        let saved = saved(2, |workload, contender| match (workload, contender) {
            ("plain", "peer") => bail!("signal 11"),
            ("sleepy", _) => Ok(Report::skip("no bed")),
            _ => measured(7),
        });
        assert_eq!(saved[1].failures, ["plain on peer: signal 11"]);
        assert_eq!(saved[1].skipped, ["sleepy: no bed"]);
        assert_eq!(sample_counts(&saved[1]), [&[2][..], &[2, 2]]);
    }
}
