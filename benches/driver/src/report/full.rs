//! The report of one result: each row, each group's standing, the goals, then a summary.

use super::standing::{self, Standing};
use super::{Document, figures, goals};
use crate::results::{Results, Row, Series, Unit};
use crate::stats::{self, Estimate};

pub fn full(results: &Results) -> Document {
    let mut document = Document::default();
    document.text(conditions(results));
    document.text(format!(
        "Figures are medians, with 95% intervals from {} rounds on. Ratios are taken round by round. \
         One whose interval holds 1 is a tie; ? marks one with too few rounds to tell.",
        stats::FEWEST_SAMPLES
    ));
    for (group, rows) in standing::groups(results) {
        document.heading(group);
        for row in &rows {
            add_row(&mut document, row, results.rounds_finished);
        }
        let standings = Standing::all(&rows).into_iter().filter(Standing::has_mean);
        standings.for_each(|standing| add_standing(&mut document, &standing));
    }
    goals::add_all(&mut document, results);
    add_ending(&mut document, results);
    document
}

/// The conditions and the summary alone.
pub fn brief(results: &Results) -> Document {
    let mut document = Document::default();
    document.text(conditions(results));
    add_ending(&mut document, results);
    document
}

fn add_ending(document: &mut Document, results: &Results) {
    for (heading, notes) in [("skipped", &results.skipped), ("failed", &results.failures)] {
        if !notes.is_empty() {
            document.heading(heading);
            notes.iter().for_each(|note| document.text(note));
        }
    }
    goals::add_summary(document, results);
}

/// When, how long and on what, in a paragraph.
pub fn conditions(results: &Results) -> String {
    let (finished, planned) = (results.rounds_finished, results.rounds_planned);
    let rounds = match finished {
        _ if finished < planned => format!("interrupted after {finished} of {planned} rounds"),
        1 => "1 round".to_owned(),
        _ => format!("{finished} rounds"),
    };
    let machine = &results.machine;
    let kernel = machine.kernel.as_deref().unwrap_or("(version unknown)");
    let details = [
        machine.cpu.clone(),
        Some(format!("{} cores", machine.cores)),
        (machine.memory_bytes).map(|bytes| figures::quantity(bytes as f64, Unit::Bytes)),
        Some(format!("{} {} {kernel}", machine.arch, machine.os)),
        (machine.transparent_huge_pages.as_ref()).map(|mode| format!("THP {mode}")),
        machine.rustc.clone(),
        machine.commit.as_ref().map(|id| format!("commit {id}")),
    ];
    let settings = (machine.environment.iter()).map(|(name, value)| format!("{name}={value}"));
    let details = Vec::from_iter(details.into_iter().flatten().chain(settings)).join(", ");
    let Results { started, scale, .. } = results;
    format!("{started}, {rounds} at scale {scale}. {details}.")
}

fn add_row(document: &mut Document, row: &Row, rounds: usize) {
    let fewer_rounds = match row.series[0].samples.values().map(Vec::len).max() {
        Some(own) if own < rounds => format!(" ({own} of the {rounds} rounds)"),
        _ => String::new(),
    };
    document.text(format!("{}: {}{fewer_rounds}", row.label(), row.about));
    let (headline, baseline) = (&row.metrics[0], row.baseline());
    let compared = row.series.len() > 1 && headline.unit != Unit::Percent;
    let mut header = vec!["contender".to_owned()];
    header.extend(row.metrics.iter().map(figures::name));
    if compared {
        header.insert(2, format!("{baseline} ÷ this"));
    }
    let line = |Series { contender, samples }: &Series| {
        let mut cells = vec![contender.clone()];
        cells.extend(row.metrics.iter().map(|metric| {
            let median = samples.get(&metric.name).map(|s| stats::median(s));
            median.map_or(String::new(), |m| figures::estimate(m, metric.unit))
        }));
        if compared {
            let ours = row.samples(baseline, &headline.name);
            let pair = ours.zip(row.samples(contender, &headline.name));
            let pair = pair.filter(|_| contender != baseline);
            let ratio = pair.map(|pair| stats::mean_ratio(&[pair]));
            let verdict = |r| {
                format!(
                    "{} {}",
                    figures::ratio(r),
                    figures::verdict(r, headline.unit)
                )
            };
            cells.insert(2, ratio.map(verdict).unwrap_or_default());
        }
        cells
    };
    document.table(header, row.series.iter().map(line));
    if row.output_varies {
        document.text("Its output was not the same in every run.");
    }
}

fn add_standing(document: &mut Document, standing: &Standing<'_>) {
    let (metric, baseline, peers) = (standing.metric, standing.baseline(), standing.peers());
    document.text(format!("{}: {baseline} ÷ each peer", figures::name(metric)));
    let line = |label: String, rows: &[&Row]| {
        let verdict = |ratio: Estimate| {
            let verdict = figures::verdict(ratio, metric.unit);
            format!("{} {verdict}", figures::factor(ratio.value))
        };
        let cell = |peer: &&str| standing.ratio(rows, peer).map(verdict).unwrap_or_default();
        [label].into_iter().chain(peers.iter().map(cell)).collect()
    };
    let lines = standing.rows.iter().map(|row| line(row.label(), &[row]));
    let mean = line("geometric mean".to_owned(), &standing.rows);
    document.table([&["workload"], &peers[..]].concat(), lines.chain([mean]));
}
