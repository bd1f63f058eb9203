//! Figures for a Markdown page that somebody writes by hand.
//!
//! A line such as `<!-- figures: ratios libraries --metrics time -->` asks for a table, which follows it.

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, Parser};

use super::standing::{self, Standing, distinct};
use super::{Document, figures, full, goals};
use crate::outcome::SUBJECT;
use crate::plan::Selection;
use crate::results::{Metric, Results, Row, Unit};
use crate::stats;

#[derive(Parser)]
#[command(name = "figures:", no_binary_name = true)]
enum Request {
    Conditions,
    Goals(Selection),
    Medians(Scope),
    /// For each row, and then as each group's mean.
    Ratios(Scope),
    /// Only the groups' means.
    Means(Scope),
}

#[derive(Args)]
struct Scope {
    #[command(flatten)]
    selection: Selection,
    /// By default, each row's first.
    #[arg(long, value_delimiter = ',')]
    metrics: Vec<String>,
}

/// One metric of a row or a group, with a figure for each contender.
struct Line {
    subject: String,
    metric: String,
    cells: Vec<(String, String)>,
}

/// The page with each table that it asks for made anew.
pub fn fill(page: &str, results: &Results) -> Result<String> {
    let (mut filled, mut in_table, mut in_code) = (String::new(), false, false);
    for (number, line) in (1..).zip(page.split_inclusive('\n')) {
        let text = line.trim_start_matches('\u{feff}').trim();
        let request = (text.strip_prefix("<!-- figures:")).and_then(|it| it.strip_suffix("-->"));
        in_code ^= text.starts_with("```") || text.starts_with("~~~");
        in_table &= text.starts_with('|');
        if in_table {
            continue;
        }
        filled += line;
        if let Some(request) = request.filter(|_| !in_code) {
            let table = answer(request, results).with_context(|| format!("line {number}"))?;
            let ending = if page.contains("\r\n") { "\r\n" } else { "\n" };
            filled += if line.ends_with('\n') { "" } else { ending };
            filled += &table.render(true).replace('\n', ending);
            in_table = true;
        }
    }
    Ok(filled)
}

fn answer(request: &str, results: &Results) -> Result<Document> {
    let request = Request::try_parse_from(request.split_whitespace())
        .map_err(|error| anyhow!(error.to_string().trim_start_matches("error: ").to_owned()))?;
    let mut document = Document::default();
    match request {
        Request::Conditions => document.table(["The run"], [vec![full::conditions(results)]]),
        Request::Goals(selection) => {
            goals::add_table(&mut document, &results.clone().select(&selection)?);
        }
        Request::Medians(scope) => scope.tabulate(&mut document, results, medians)?,
        Request::Ratios(scope) => scope
            .with_subject()
            .tabulate(&mut document, results, ratios)?,
        Request::Means(scope) => scope
            .with_subject()
            .tabulate(&mut document, results, means)?,
    }
    Ok(document)
}

impl Scope {
    /// A ratio is spanlock's, whichever peers are named.
    fn with_subject(mut self) -> Self {
        if !self.selection.contenders.is_empty() {
            self.selection.contenders.push(SUBJECT.to_owned());
        }
        self
    }

    fn tabulate(
        &self,
        document: &mut Document,
        results: &Results,
        lines_of: fn(&str, &Standing<'_>) -> Vec<Line>,
    ) -> Result<()> {
        let results = results.clone().select(&self.selection)?;
        for name in &self.metrics {
            let is_known = results.rows.iter().any(|row| row.metric(name).is_some());
            ensure!(is_known, "none of these workloads has the metric `{name}`");
        }
        let mut lines = Vec::new();
        for (group, rows) in standing::groups(&results) {
            for metric in distinct(rows.iter().flat_map(|row| self.metrics_of(row))) {
                let mut rows = rows.clone();
                rows.retain(|row| self.metrics_of(row).contains(&metric));
                lines.extend(lines_of(group, &Standing { metric, rows }));
            }
        }
        let has_figures = lines.iter().any(|line| !line.cells.is_empty());
        ensure!(
            has_figures,
            "no figures: a ratio needs a peer, and a metric that is no percentage"
        );
        add_table(document, &lines);
        Ok(())
    }

    fn metrics_of<'a>(&self, row: &'a Row) -> Vec<&'a Metric> {
        match self.metrics.is_empty() {
            true => vec![&row.metrics[0]],
            false => Vec::from_iter(self.metrics.iter().filter_map(|name| row.metric(name))),
        }
    }
}

fn medians(_: &str, Standing { metric, rows }: &Standing<'_>) -> Vec<Line> {
    let line = |row: &&Row| Line {
        subject: row.label(),
        metric: figures::name(metric),
        cells: Vec::from_iter(row.series.iter().filter_map(|series| {
            let median = stats::median(series.samples.get(&metric.name)?).value;
            let figure = figures::quantity(median, metric.unit);
            Some((series.contender.clone(), figure))
        })),
    };
    rows.iter().map(line).collect()
}

fn ratios(group: &str, standing: &Standing<'_>) -> Vec<Line> {
    let each = (standing.rows.iter()).map(|row| against_peers(row.label(), standing, &[row]));
    let mean = || against_peers(format!("{group}, mean"), standing, &standing.rows);
    each.chain(standing.has_mean().then(mean)).collect()
}

fn means(group: &str, standing: &Standing<'_>) -> Vec<Line> {
    vec![against_peers(group.to_owned(), standing, &standing.rows)]
}

fn against_peers(subject: String, standing: &Standing<'_>, rows: &[&Row]) -> Line {
    let cell = |peer: &str| {
        let ratio =
            (standing.ratio(rows, peer)).filter(|_| standing.metric.unit != Unit::Percent)?;
        let mark = match figures::verdict(ratio, standing.metric.unit) {
            "tie" => " tie",
            "?" => " ?",
            _ => "",
        };
        Some((peer.to_owned(), figures::factor(ratio.value) + mark))
    };
    Line {
        subject,
        metric: figures::name(standing.metric),
        cells: standing.peers().into_iter().filter_map(cell).collect(),
    }
}

/// The columns are the contenders, or the metrics where there is only one contender.
fn add_table(document: &mut Document, lines: &[Line]) {
    let all = || (lines.iter()).flat_map(|line| line.cells.iter().map(move |cell| (line, cell)));
    let contenders = distinct(all().map(|(_, (contender, _))| contender));
    let metrics = distinct(all().map(|(line, _)| &line.metric));
    let placed = Vec::from_iter(all().map(|(line, (contender, figure))| {
        let (subject, metric) = (&line.subject, &line.metric);
        match (contenders.len(), metrics.len()) {
            (1, _) => (subject.clone(), metric, figure),
            (_, 1) => (subject.clone(), contender, figure),
            _ => (format!("{subject}: {metric}"), contender, figure),
        }
    }));
    let (corner, columns) = match (&contenders[..], &metrics[..]) {
        ([only], _) => (only.as_str(), &metrics),
        (_, [only]) => (only.as_str(), &contenders),
        _ => ("", &contenders),
    };
    let cells = |label: &String| {
        let cell = |column| {
            let found = placed.iter().find(|it| (&it.0, it.1) == (label, column));
            found.map_or_else(String::new, |it| it.2.clone())
        };
        Vec::from_iter(
            [label.clone()]
                .into_iter()
                .chain(columns.iter().copied().map(cell)),
        )
    };
    document.table(
        [corner]
            .into_iter()
            .chain(columns.iter().map(|it| it.as_str())),
        distinct(placed.iter().map(|it| &it.0))
            .into_iter()
            .map(cells),
    );
}
