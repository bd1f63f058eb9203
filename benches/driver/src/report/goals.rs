//! The goals of one result: all of them, and a summary that fits a screen.

use super::{Document, figures};
use crate::goal::Goal;
use crate::outcome::judge;
use crate::results::Results;

/// With its heading and its closing words, a summary of so many goals fits 24 lines.
const IN_SUMMARY: usize = 14;
const HEADER: [&str; 5] = ["goal", "target", "measured", "set by", "verdict"];

struct Line {
    headline: bool,
    met: bool,
    cells: Vec<String>,
}

/// Adds nothing where the summary has room for them all.
pub fn add_all(document: &mut Document, results: &Results) {
    let lines = lines(results);
    if lines.len() > IN_SUMMARY {
        document.heading("goals");
        add_lines(document, lines);
    }
}

pub fn add_table(document: &mut Document, results: &Results) {
    add_lines(document, lines(results));
}

fn add_lines(document: &mut Document, lines: impl IntoIterator<Item = Line>) {
    document.table(HEADER, lines.into_iter().map(|line| line.cells));
}

/// The headline goals come first, then those that were missed.
pub fn add_summary(document: &mut Document, results: &Results) {
    let mut lines = lines(results);
    let (measured, met) = (lines.len(), lines.iter().filter(|line| line.met).count());
    document.heading("summary");
    lines.sort_by_key(|line| (!line.headline, !line.headline && line.met));
    if measured > 0 {
        add_lines(document, lines.into_iter().take(IN_SUMMARY));
    }
    let (rows, skipped, failed) = (
        results.rows.len(),
        results.skipped.len(),
        results.failures.len(),
    );
    document.text(format!(
        "Goals met: {met} of {measured}. Rows measured: {rows}. Skipped: {skipped}. Failed: {failed}."
    ));
    if measured > 0 && results.scale != 1.0 {
        document.text("The goals are set for a scale of 1, so these figures are only a guide.");
    }
}

fn lines(results: &Results) -> Vec<Line> {
    Vec::from_iter(results.goals.iter().filter_map(|goal| line(goal, results)))
}

fn line(goal: &Goal, results: &Results) -> Option<Line> {
    let outcome = judge(goal, &results.rows)?;
    let (limit, measured) = match outcome.unit {
        Some(unit) => (
            figures::quantity(goal.limit(), unit),
            figures::estimate(outcome.measured, unit),
        ),
        None => (
            figures::factor(goal.limit()),
            figures::ratio(outcome.measured),
        ),
    };
    let verdict = [
        if outcome.met { "met" } else { "missed" },
        match outcome.measured.could_be(goal.limit()) {
            Some(true) => ", within the noise",
            Some(false) => "",
            None => ", on few rounds",
        },
        if outcome.partial {
            ", measured in part"
        } else {
            ""
        },
    ];
    let sign = if goal.is_ceiling() { '≤' } else { '≥' };
    let target = format!("{sign} {limit}");
    Some(Line {
        headline: goal.headline,
        met: outcome.met,
        cells: vec![
            goal.about.clone(),
            target,
            measured,
            outcome.set_by,
            verdict.concat(),
        ],
    })
}
