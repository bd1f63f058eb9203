//! Profiles as text: a summary for people, Go's `debug=1` format, and flame graph input.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use super::origin::Origin;
use super::profile::{self, Label, Profile, Shape, Values};
use super::report::{Report, Row};
use super::symbols::Line;
use super::unrecorded;

/// A summary should fit on a screen or two.
const TOP_STACKS: usize = 10;
const TOP_FRAMES: usize = 6;

/// The heaviest stacks, each with the innermost of its frames that are not std's.
pub(super) fn summarize(profile: &Profile, out: &mut impl fmt::Write) -> fmt::Result {
    let shape = profile.shape;
    let report = Report::with_labels(profile, |label| {
        if let Label::Bytes(_) = label {
            Label::None
        } else {
            label
        }
    });
    let (name, by) = match shape {
        Shape::Mutex => ("mutex", "held the lock"),
        Shape::Block => ("block", "waited"),
        Shape::Heap | Shape::Allocs => ("heap", "allocated"),
        Shape::Waiting => ("waiting", "waits"),
        Shape::Cpu => ("CPU", "ran"),
    };
    write!(out, "{name} profile")?;
    if let Some(duration) = profile.duration {
        write!(out, " of {duration:.2?}")?;
    }
    write!(
        out,
        ", by the stack that {by}: {}",
        amounts(shape, total(&report.rows))
    )?;
    for comment in &report.comments {
        write!(out, "\nnote: {comment}")?;
    }

    let weight = |row: &Row| row.values[shape.default_column()].unsigned_abs() as f64;
    let whole = report.rows.iter().map(weight).sum::<f64>().max(1.0);
    let here = std::env::current_dir().unwrap_or_default();
    let (top, rest) = report.rows.split_at(report.rows.len().min(TOP_STACKS));
    for row in top {
        write!(
            out,
            "\n\n{:5.1}%  {}",
            100.0 * weight(row) / whole,
            amounts(shape, row.values)
        )?;
        if let Label::Lock(lock) = row.label {
            write!(out, ", lock {lock:?}")?;
        }
        // Beyond this marker of std's there is only what starts a thread.
        let is_root = |line: &Line| line.function.name.contains("__rust_begin_short_backtrace");
        let frames = report.locations.frames(&row.stack).enumerate();
        let frames =
            frames.take_while(|&(depth, (_, line))| depth == 0 || !line.is_some_and(is_root));
        let is_users = |line: Option<&Line>| line.is_none_or(|line| line.origin != Origin::Std);
        for (_, (location, line)) in frames
            .filter(|&(depth, (_, line))| depth == 0 || is_users(line))
            .take(TOP_FRAMES)
        {
            write!(out, "\n        {}", report.locations.name(location, line))?;
            if let Some(source) = line.and_then(|line| source(line, &here)) {
                write!(out, "  at {source}")?;
            }
        }
    }
    if !rest.is_empty() {
        write!(
            out,
            "\n\nand {}: {}",
            counted(rest.len() as i64, "more stack"),
            amounts(shape, total(rest))
        )?;
    }
    Ok(())
}

/// `file:line`, with the file relative to `directory` if it is inside.
fn source(line: &Line, directory: &Path) -> Option<String> {
    let file = Path::new(line.function.file.as_ref()?);
    let file = file
        .strip_prefix(directory)
        .ok()
        .filter(|_| directory.parent().is_some())
        .unwrap_or(file)
        .display();
    Some(
        line.line
            .map_or_else(|| file.to_string(), |line| format!("{file}:{line}")),
    )
}

fn total(rows: &[Row]) -> Values {
    profile::merged(rows.iter().map(|row| ((), row.values)))
        .next()
        .unwrap_or_default()
        .1
}

fn amounts(shape: Shape, [count, amount, live_count, live_amount]: Values) -> String {
    match shape {
        Shape::Mutex | Shape::Block => format!("{} in {}", time(amount), counted(count, "wait")),
        Shape::Heap | Shape::Allocs => {
            format!(
                "{} in use in {}, {} allocated",
                bytes(live_amount),
                counted(live_count, "block"),
                bytes(amount)
            )
        }
        Shape::Waiting => counted(count, "waiter"),
        Shape::Cpu => format!("{} in {}", time(amount), counted(count, "sample")),
    }
}

fn counted(count: i64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn time(nanos: i64) -> String {
    format!(
        "{}{:.2?}",
        if nanos < 0 { "-" } else { "" },
        Duration::from_nanos(nanos.unsigned_abs())
    )
}

fn bytes(count: i64) -> String {
    match (count.unsigned_abs().max(1).ilog2() / 10).min(4) {
        0 => format!("{count} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
            format!("{:.1} {unit}", count as f64 / (1u64 << (10 * power)) as f64)
        }
    }
}

/// Writes every stack in the text format of Go's `debug=1`, with values that are already scaled.
///
/// # Errors
/// Those of the writer.
pub fn write_text(profile: &Profile, writer: impl Write) -> io::Result<()> {
    unrecorded(|| {
        let report = Report::of(profile);
        let mut out = BufWriter::new(writer);
        let numbers = |[count, amount, live_count, live_amount]: Values| match profile.shape {
            Shape::Mutex | Shape::Block | Shape::Cpu => format!("{amount} {count}"),
            Shape::Heap | Shape::Allocs => {
                format!("{live_count}: {live_amount} [{count}: {amount}]")
            }
            Shape::Waiting => count.to_string(),
        };
        let totals = numbers(total(&report.rows));
        match profile.shape {
            Shape::Mutex => writeln!(
                out,
                "--- mutex:\ncycles/second=1000000000\nsampling period=1"
            ),
            Shape::Block => writeln!(out, "--- contention:\ncycles/second=1000000000"),
            Shape::Cpu => writeln!(out, "--- cpu:\ncycles/second=1000000000"),
            Shape::Heap | Shape::Allocs => writeln!(out, "heap profile: {totals} @ heapprofile"),
            Shape::Waiting => writeln!(out, "goroutine profile: total {totals}"),
        }?;
        for comment in &report.comments {
            writeln!(out, "# {}", one_line(comment))?;
        }
        for row in &report.rows {
            write!(out, "{} @", numbers(row.values))?;
            for &index in &row.stack {
                // This format has return addresses, and its readers step back from them.
                write!(
                    out,
                    " {:#x}",
                    report.locations.list[index].address.wrapping_add(1)
                )?;
            }
            writeln!(out)?;
            if let Label::Lock(lock) = row.label {
                writeln!(out, "# labels: {{\"lock\":{lock:?}}}")?;
            }
            for (location, line) in report.locations.frames(&row.stack) {
                let name = report.locations.name(location, line);
                let source = line
                    .and_then(|line| source(line, Path::new("")))
                    .unwrap_or_default();
                writeln!(
                    out,
                    "#\t{:#x}\t{}\t{}",
                    location.address,
                    one_line(&name),
                    one_line(&source)
                )?;
            }
            writeln!(out)?;
        }
        out.flush()
    })
}

/// One line for each stack, as flame graph tools read them: the frames from the root with `;` between
/// them, a space, and the value of the default column. Values below one are left out.
pub fn folded(profile: &Profile) -> Vec<String> {
    unrecorded(|| {
        let report = Report::with_labels(profile, |_| Label::None);
        let mut sums = BTreeMap::<String, i64>::new();
        for row in &report.rows {
            let frames = report.locations.frames(&row.stack).rev();
            let names = frames
                .map(|(location, line)| report.locations.name(location, line).replace(';', ","));
            let sum = sums
                .entry(one_line(&names.collect::<Vec<_>>().join(";")))
                .or_default();
            *sum = sum.saturating_add(row.values[profile.shape.default_column()]);
        }
        sums.into_iter()
            .filter(|(_, sum)| *sum > 0)
            .map(|(stack, sum)| format!("{stack} {sum}"))
            .collect()
    })
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
