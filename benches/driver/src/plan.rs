//! Which rows to run, and who runs each.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::goal::Goal;
use crate::suite::{Contender, Suite, Workload};

/// The user's filters. An empty list lets everything through.
#[derive(clap::Args, Default)]
pub struct Selection {
    /// Only these workloads, groups or suites
    pub workloads: Vec<String>,
    /// Only these contenders
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub contenders: Vec<String>,
}

impl Selection {
    /// `names` are those of a workload, its group and its suite.
    pub fn has_workload(&self, names: [&str; 3]) -> bool {
        self.workloads.is_empty() || self.workloads.iter().any(|w| names.contains(&w.as_str()))
    }

    pub fn has_contender(&self, name: &str) -> bool {
        self.contenders.is_empty() || self.contenders.iter().any(|wanted| wanted == name)
    }

    pub fn check_workloads<'a>(&self, known: impl Iterator<Item = &'a str>) -> Result<()> {
        check("workload, group or suite", &self.workloads, known)
    }

    pub fn check_contenders<'a>(&self, known: impl Iterator<Item = &'a str>) -> Result<()> {
        check("contender in these workloads", &self.contenders, known)
    }
}

fn check<'a>(kind: &str, wanted: &[String], known: impl Iterator<Item = &'a str>) -> Result<()> {
    let known = Vec::from_iter(BTreeSet::from_iter(known));
    for name in wanted {
        ensure!(
            known.contains(&name.as_str()),
            "no {kind} is called `{name}`; there are: {}",
            known.join(", ")
        );
    }
    Ok(())
}

pub struct Plan<'a> {
    pub suites: &'a [Suite],
    pub rows: Vec<PlannedRow<'a>>,
}

pub struct PlannedRow<'a> {
    pub suite: &'a Suite,
    pub workload: &'a Workload,
    /// `None` if the workload takes no thread count.
    pub threads: Option<usize>,
    pub contenders: Vec<&'a Contender>,
}

impl<'a> Plan<'a> {
    /// `threads`, unless empty, replaces the thread counts of the workloads that take one.
    pub fn new(suites: &'a [Suite], selection: &Selection, threads: &[usize]) -> Result<Plan<'a>> {
        let all = suites.iter().flat_map(|suite| {
            suite
                .workloads
                .iter()
                .map(move |workload| (suite, workload))
        });
        let names = |(suite, workload): (&'a Suite, &'a Workload)| {
            [&workload.name, &workload.group, &suite.name].map(String::as_str)
        };
        selection.check_workloads(all.clone().flat_map(names))?;

        let mut rows = Vec::new();
        for (suite, workload) in all.filter(|&pair| selection.has_workload(names(pair))) {
            for threads in thread_counts(workload, threads) {
                let contenders = suite.contenders.iter();
                rows.push(PlannedRow {
                    suite,
                    workload,
                    threads,
                    contenders: contenders.filter(|c| workload.is_run_by(c)).collect(),
                });
            }
        }
        let contenders = rows.iter().flat_map(|row| &row.contenders);
        selection.check_contenders(contenders.map(|contender| contender.name.as_str()))?;

        let mut plan = Plan { suites, rows };
        plan.retain(|_, contender| selection.has_contender(&contender.name));
        Ok(plan)
    }

    /// Drops the other contenders, and the rows that this leaves empty.
    pub fn retain(&mut self, keep: impl Fn(&Suite, &Contender) -> bool) {
        for row in &mut self.rows {
            row.contenders
                .retain(|contender| keep(row.suite, contender));
        }
        self.rows.retain(|row| !row.contenders.is_empty());
    }

    /// Keeps the rows that a headline goal is about. Unless contenders were selected, each is run only by the one
    /// under test and by those that such a goal sets it against.
    pub fn narrow_to_headlines(&mut self, selection: &Selection) -> Result<()> {
        for row in &mut self.rows {
            let covers =
                |goal: &&Goal| goal.headline && goal.workloads.contains(&row.workload.name);
            let needs = |goal: &Goal, name: &String| {
                !selection.contenders.is_empty()
                    || *name == row.suite.contenders[0].name
                    || goal.against.contains(name)
            };
            let goals = row.suite.goals.iter().filter(covers);
            (row.contenders).retain(|it| goals.clone().any(|goal| needs(goal, &it.name)));
        }
        self.rows.retain(|row| !row.contenders.is_empty());
        ensure!(
            !self.rows.is_empty(),
            "those contenders run no headline workload; name the workloads to run"
        );
        Ok(())
    }

    /// Each contender that runs some row, once.
    pub fn contenders(&self) -> Vec<(&'a Suite, &'a Contender)> {
        let planned = |contender: &Contender| {
            let mut all = self.rows.iter().flat_map(|row| &row.contenders);
            all.any(|&planned| std::ptr::eq(planned, contender))
        };
        (self.suites.iter())
            .flat_map(|suite| suite.contenders.iter().map(move |c| (suite, c)))
            .filter(|(_, contender)| planned(contender))
            .collect()
    }
}

impl PlannedRow<'_> {
    pub fn runs_in(&self, round: usize) -> bool {
        self.workload.every.is_none_or(|every| round % every == 0)
    }
}

fn thread_counts(workload: &Workload, asked: &[usize]) -> BTreeSet<Option<usize>> {
    // With one thread, a threaded workload would share nothing.
    let per_core = [crate::machine::cores().max(2)];
    let counts = match (workload.threaded, &workload.threads[..]) {
        (false, []) => return BTreeSet::from([None]),
        _ if !asked.is_empty() => asked,
        (true, []) => &per_core,
        (_, listed) => listed,
    };
    counts.iter().copied().map(Some).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::suite::tests::example;

    fn planned(workloads: &[&str], contenders: &[&str], threads: &[usize]) -> Result<Vec<String>> {
        let selection = Selection {
            workloads: workloads.iter().map(|&name| name.to_owned()).collect(),
            contenders: contenders.iter().map(|&name| name.to_owned()).collect(),
        };
        let describe = |row: &PlannedRow<'_>| {
            let (name, contenders) = (&row.workload.name, row.contenders.len());
            format!("{name} {:?} {contenders}", row.threads)
        };
        let suites = example();
        let plan = Plan::new(&suites, &selection, threads)?;
        Ok(plan.rows.iter().map(describe).collect())
    }

    #[test]
    fn a_suite_is_all_its_rows() {
        let rows = [
            "plain None 2",
            "threaded Some(1) 2",
            "threaded Some(8) 2",
            "sleepy None 3",
        ];
        assert_eq!(planned(&["example"], &[], &[]).unwrap(), rows);
    }

    #[test]
    fn a_thread_count_reaches_only_threaded_workloads() {
        let rows = planned(&["fast"], &["peer"], &[4, 4]).unwrap();
        assert_eq!(rows, ["plain None 1", "threaded Some(4) 1"]);
    }

    #[test]
    fn the_headlines_take_only_the_rows_and_peers_of_their_goals() {
        let mut suites = example();
        suites[0].goals[0].headline = true;
        let narrowed = |suites: &[Suite], contenders: &[&str]| {
            let contenders = contenders.iter().map(|&name| name.to_owned()).collect();
            let selection = Selection {
                contenders,
                ..Selection::default()
            };
            let mut plan = Plan::new(suites, &selection, &[])?;
            plan.narrow_to_headlines(&selection)?;
            anyhow::Ok(Vec::from_iter(
                plan.rows.iter().map(|row| row.contenders.len()),
            ))
        };
        assert_eq!(narrowed(&suites, &[]).unwrap(), [2, 2, 2]);
        suites[0].goals[0].against.clear();
        assert_eq!(narrowed(&suites, &[]).unwrap(), [1, 1, 1]);
        assert_eq!(narrowed(&suites, &["spanlock", "peer"]).unwrap(), [2, 2, 2]);
        assert!(narrowed(&suites, &["variant"]).is_err());
    }

    #[test]
    fn a_name_that_selects_nothing_is_an_error() {
        let error = planned(&["plane"], &[], &[]).unwrap_err().to_string();
        assert!(error.contains("`plane`") && error.contains("plain"));
        assert!(planned(&["plain"], &["variant"], &[]).is_err());
    }
}
