//! Two results side by side.

use anyhow::{Result, ensure};

use super::full::conditions;
use super::{Document, figures};
use crate::results::{Metric, Results, Row, Unit};
use crate::stats;

pub fn compare(old: &Results, new: &Results) -> Result<Document> {
    let mut document = Document::default();
    document.text(format!("Old: {}", conditions(old)));
    document.text(format!("New: {}", conditions(new)));
    document.text(
        "A machine drifts between sessions, which the intervals do not cover: \
         a change that the peers share is the machine's.",
    );
    let same_work = old.scale == new.scale;
    if !same_work {
        document.text("The scales differ: only shares and figures per operation compare.");
    }

    let mut in_common = false;
    for row in &new.rows {
        let lines = counterpart(row, old).map(|before| lines(before, row, same_work));
        if let Some(lines) = lines.filter(|lines| !lines.is_empty()) {
            in_common = true;
            document.heading(row.label());
            document.table(
                ["metric", "contender", "old", "new", "new ÷ old", ""],
                lines,
            );
        }
    }
    ensure!(
        in_common,
        "the two results have no workload and contender in common"
    );

    for (which, these, others) in [("old", old, new), ("new", new, old)] {
        let alone = these
            .rows
            .iter()
            .filter(|row| counterpart(row, others).is_none());
        let labels = Vec::from_iter(alone.map(Row::label));
        if !labels.is_empty() {
            document.text(format!(
                "Only in the {which} result: {}.",
                labels.join(", ")
            ));
        }
    }
    Ok(document)
}

fn counterpart<'a>(row: &Row, others: &'a Results) -> Option<&'a Row> {
    others
        .rows
        .iter()
        .find(|other| other.label() == row.label())
}

fn lines(old: &Row, new: &Row, same_work: bool) -> Vec<Vec<String>> {
    let line = |metric: &Metric, contender: &str| {
        let before = old.samples(contender, &metric.name)?;
        let after = new.samples(contender, &metric.name)?;
        // Unpaired: the two sessions shared no rounds.
        let ratio =
            stats::bootstrap(|draw| stats::ratio(draw.median(after, 0), draw.median(before, 1)));
        let verdict = match figures::verdict(ratio, metric.unit) {
            _ if !same_work => "",
            "win" => "better",
            "loss" => "worse",
            other => other,
        };
        Some(vec![
            figures::name(metric),
            contender.to_owned(),
            figures::estimate(stats::median(before), metric.unit),
            figures::estimate(stats::median(after), metric.unit),
            match metric.unit {
                Unit::Percent => String::new(),
                _ => figures::ratio(ratio),
            },
            verdict.to_owned(),
        ])
    };
    (new.metrics.iter())
        .filter(|metric| old.metrics.contains(metric))
        .flat_map(|metric| {
            new.series
                .iter()
                .filter_map(move |s| line(metric, &s.contender))
        })
        .collect()
}
