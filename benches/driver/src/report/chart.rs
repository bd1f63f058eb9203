//! SVG bar charts: one for each group and metric, with a panel for each row.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::figures;
use super::standing::{self, Standing};
use crate::results::{Results, Row, Unit};
use crate::stats::{self, Estimate};

// In pixels. Two columns fit the width of a rendered Markdown page.
const COLUMNS: usize = 2;
const MARGIN: usize = 16;
const TITLE_HEIGHT: usize = 60;
const LINE_HEIGHT: usize = 18;
const NAME_WIDTH: usize = 125;
const BAR_WIDTH: usize = 200;
const PANEL_WIDTH: usize = NAME_WIDTH + BAR_WIDTH + 85;

const ACCENT: &str = "#1f6feb";
const MUTED: &str = "#afb8c1";
const INK: &str = "#1f2328";

struct Panel<'a> {
    title: String,
    bars: Vec<Bar<'a>>,
}

struct Bar<'a> {
    contender: &'a str,
    length: Estimate,
    figure: String,
}

/// Writes each chart as `GROUP-METRIC.svg`.
pub fn write_charts(results: &Results, directory: &Path) -> Result<()> {
    let cannot_write = |path: &Path| format!("cannot write {}", path.display());
    fs::create_dir_all(directory).with_context(|| cannot_write(directory))?;
    for (group, rows) in standing::groups(results) {
        for standing in Standing::all(&rows) {
            // The names come from a file, and must not lead out of the directory.
            let name = format!("{group}-{}", standing.metric.name);
            let name = name.replace(|c: char| !c.is_alphanumeric(), "-");
            let path = directory.join(name + ".svg");
            fs::write(&path, chart(group, &standing)).with_context(|| cannot_write(&path))?;
        }
    }
    Ok(())
}

fn chart(group: &str, standing: &Standing<'_>) -> String {
    let mut panels = Vec::from_iter(standing.has_mean().then(|| mean_panel(standing)));
    panels.extend(standing.rows.iter().map(|row| row_panel(standing, row)));
    panels.retain(|panel| !panel.bars.is_empty());

    let mut body = String::new();
    let mut top = TITLE_HEIGHT;
    for tier in panels.chunks(COLUMNS) {
        for (column, panel) in tier.iter().enumerate() {
            let left = MARGIN + column * PANEL_WIDTH;
            let drawing = panel.draw(standing.baseline());
            body += &format!("<g transform='translate({left} {top})'>\n{drawing}</g>\n");
        }
        let bars = tier.iter().map(|panel| panel.bars.len()).max();
        top += (bars.unwrap_or(0) + 2) * LINE_HEIGHT;
    }

    let width = MARGIN + panels.len().clamp(1, COLUMNS) * PANEL_WIDTH;
    let title = escape(&format!("{group}: {}", figures::name(standing.metric)));
    let direction = match standing.metric.unit {
        Unit::Ns | Unit::Bytes | Unit::Count => "Shorter is better. ",
        Unit::PerSecond => "Longer is better. ",
        Unit::Percent => "",
    };
    let mut bars = panels.iter().flat_map(|panel| &panel.bars);
    let intervals = match bars.any(|bar| bar.length.interval.is_some()) {
        true => ", with 95% intervals",
        false => "",
    };
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' role='img' width='{width}' height='{top}' \
         viewBox='0 0 {width} {top}' font-family='sans-serif' font-size='12' fill='{INK}'>\n\
         <title>{title}</title>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='{MARGIN}' y='26' font-size='16' font-weight='bold'>{title}</text>\n\
         <text x='{MARGIN}' y='44'>{direction}Medians{intervals}.</text>\n\
         {body}</svg>\n"
    )
}

fn row_panel<'a>(standing: &Standing<'_>, row: &'a Row) -> Panel<'a> {
    let bars = row.series.iter().filter_map(|series| {
        let length = stats::median(series.samples.get(&standing.metric.name)?);
        Some(Bar {
            contender: &series.contender,
            length,
            figure: figures::quantity(length.value, standing.metric.unit),
        })
    });
    Panel {
        title: row.label(),
        bars: bars.collect(),
    }
}

/// Each contender divided by the baseline, so that the bars point the same way as a row's.
fn mean_panel<'a>(standing: &Standing<'a>) -> Panel<'a> {
    let contenders = [standing.baseline()].into_iter().chain(standing.peers());
    let bars = contenders.filter_map(|contender| {
        let Estimate { value, interval } = standing.ratio(&standing.rows, contender)?;
        let length = Estimate {
            value: value.recip(),
            interval: interval.map(|(low, high)| (high.recip(), low.recip())),
        };
        length.value.is_finite().then(|| Bar {
            contender,
            length,
            figure: figures::factor(length.value) + "×",
        })
    });
    Panel {
        title: format!("geometric mean, {} = 1", standing.baseline()),
        bars: bars.collect(),
    }
}

impl Panel<'_> {
    fn draw(&self, baseline: &str) -> String {
        // One wild interval is cut off and dashed, and does not squash every bar.
        let longest = self.bars.iter().map(|bar| bar.length.value);
        let full = longest.fold(f64::MIN_POSITIVE, f64::max) * 1.15;
        let x = |value: f64| NAME_WIDTH as f64 + BAR_WIDTH as f64 * (value / full).clamp(0.0, 1.0);

        let title = escape(&self.title);
        let mut svg = format!("<text y='14' font-weight='bold'>{title}</text>\n");
        for (index, bar) in self.bars.iter().enumerate() {
            let middle = (index + 1) * LINE_HEIGHT + 11;
            let (bar_top, text_base) = (middle - 6, middle + 4);
            let colour = if bar.contender == baseline {
                ACCENT
            } else {
                MUTED
            };
            let (name, name_end) = (escape(bar.contender), NAME_WIDTH - 6);
            let mut end = x(bar.length.value);
            let width = end - x(0.0);
            svg += &format!(
                "<text x='{name_end}' y='{text_base}' text-anchor='end'>{name}</text>\
                 <rect x='{NAME_WIDTH}' y='{bar_top}' width='{width:.1}' height='12' fill='{colour}'/>"
            );
            if let Some((low, high)) = bar.length.interval {
                end = x(high);
                let start = x(low);
                let dashes = if high > full { "3 2" } else { "none" };
                svg += &format!(
                    "<path d='M{start:.1} {middle}H{end:.1}' stroke='{INK}' stroke-dasharray='{dashes}'/>"
                );
            }
            let (left, figure) = (end + 5.0, &bar.figure);
            svg += &format!("<text x='{left:.1}' y='{text_base}'>{figure}</text>\n");
        }
        svg
    }
}

fn escape(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;");
    text.replace('>', "&gt;").replace(char::is_control, " ")
}
