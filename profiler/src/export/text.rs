//! Profiles as text: a summary for people, and the format of Go's `debug=1`.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use super::kinds::Descriptor;
use super::origin;
use super::samples::{TRUNCATED_FRAME, add};
use super::symbolized::{Frame, Sample, Symbolized, one_line};

/// A summary should fit on a screen or two.
const TOP_STACKS: usize = 10;
const TOP_FRAMES: usize = 6;

/// The heaviest stacks, each with the innermost of its frames that are not std's.
pub(super) fn summarize(
    kind: &Descriptor,
    profile: &Symbolized,
    duration: Option<Duration>,
    out: &mut impl fmt::Write,
) -> fmt::Result {
    let (noun, verb) = kind.noun_and_verb;
    write!(out, "{} profile", kind.name)?;
    if let Some(duration) = duration {
        write!(out, " of {duration:.2?}")?;
    }
    let all = amounts(noun, &total(kind, profile.samples()));
    write!(out, ", by the stack that {verb}: {all}")?;
    for comment in profile.comments() {
        write!(out, "\nnote: {comment}")?;
    }

    let weight = |sample: Sample| sample.values()[kind.default_type].unsigned_abs() as f64;
    let whole = profile.samples().map(weight).sum::<f64>().max(1.0);
    let here = std::env::current_dir().unwrap_or_default();
    let mut samples = profile.samples();
    for sample in samples.by_ref().take(TOP_STACKS) {
        let percent = 100.0 * weight(sample) / whole;
        write!(
            out,
            "\n\n{percent:5.1}%  {}",
            amounts(noun, sample.values())
        )?;
        if let Some(lock) = sample.label("lock") {
            write!(out, ", lock {lock:?}")?;
        }
        let mut frames = sample.frames();
        let leaf = frames.next();
        // Beyond this marker of std's there is only what starts a thread.
        let callers = frames
            .take_while(|frame| !frame.function.contains("__rust_begin_short_backtrace"))
            .filter(|frame| frame.function != TRUNCATED_FRAME)
            .filter(|frame| !origin::is_std(&frame.function, frame.file.as_deref()));
        for frame in leaf.into_iter().chain(callers).take(TOP_FRAMES) {
            write!(out, "\n        {}", frame.function)?;
            if let Some(source) = source(&frame, &here) {
                write!(out, "  at {source}")?;
            }
        }
        if (sample.frames().next_back()).is_some_and(|root| root.function == TRUNCATED_FRAME) {
            write!(out, "\n        {TRUNCATED_FRAME}")?;
        }
    }
    if samples.len() > 0 {
        let more = counted(samples.len() as i64, "more stack");
        let rest = amounts(noun, &total(kind, samples));
        write!(out, "\n\nand {more}: {rest}")?;
    }
    Ok(())
}

pub(super) fn write_legacy(
    kind: &Descriptor,
    profile: &Symbolized,
    writer: impl Write,
) -> io::Result<()> {
    let mut out = BufWriter::new(writer);
    let numbers = |values: &[i64]| match values {
        [count, size, live_count, live] => format!("{live_count}: {live} [{count}: {size}]"),
        [count, nanos] => format!("{nanos} {count}"),
        _ => values[0].to_string(),
    };
    let totals = numbers(&total(kind, profile.samples()));
    writeln!(out, "{}", kind.text_header.replace("{}", &totals))?;
    for comment in profile.comments() {
        writeln!(out, "# {}", one_line(comment))?;
    }
    for sample in profile.samples() {
        write!(out, "{} @", numbers(sample.values()))?;
        for (address, _) in sample.locations() {
            // This format has return addresses, and its readers step back from them.
            write!(out, " {:#x}", address.wrapping_add(1))?;
        }
        writeln!(out)?;
        if let Some(lock) = sample.label("lock") {
            writeln!(out, "# labels: {{\"lock\":{lock:?}}}")?;
        }
        for (address, frames) in sample.locations() {
            for frame in frames {
                let name = one_line(&frame.function);
                let source = one_line(&source(&frame, Path::new("")).unwrap_or_default());
                writeln!(out, "#\t{address:#x}\t{name}\t{source}")?;
            }
        }
        writeln!(out)?;
    }
    out.flush()
}

/// `file:line`, with the file relative to `directory` if it is inside.
fn source(frame: &Frame, directory: &Path) -> Option<String> {
    let file = Path::new(frame.file.as_ref()?);
    let inside = directory.parent().and(file.strip_prefix(directory).ok());
    let line = frame.line.map_or(String::new(), |line| format!(":{line}"));
    Some(format!("{}{line}", inside.unwrap_or(file).display()))
}

fn total<'a>(kind: &Descriptor, samples: impl Iterator<Item = Sample<'a>>) -> Vec<i64> {
    let mut sums = vec![0; kind.sample_types.len()];
    samples.for_each(|sample| add(&mut sums, sample.values()));
    sums
}

/// Every kind has the heap's four values, or a count and a time, or only a count.
fn amounts(noun: &str, values: &[i64]) -> String {
    match *values {
        [_, size, live_count, live] => {
            let blocks = counted(live_count, noun);
            format!(
                "{} in use in {blocks}, {} allocated",
                bytes(live),
                bytes(size)
            )
        }
        [count, nanos] => format!("{} in {}", time(nanos), counted(count, noun)),
        _ => counted(values[0], noun),
    }
}

fn counted(count: i64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Starts a dependency's path at its name and version, and one of std's at `library`.
pub fn without_cache(file: &str) -> &str {
    let in_cache = file.split_once("/registry/src/").map(|(_, rest)| rest);
    (in_cache.or(file.strip_prefix("/rustc/")))
        .and_then(|rest| rest.split_once('/'))
        .map_or(file, |(_source, path)| path)
}

/// Nanoseconds as people read them.
pub fn time(nanos: i64) -> String {
    let sign = if nanos < 0 { "-" } else { "" };
    format!("{sign}{:.2?}", Duration::from_nanos(nanos.unsigned_abs()))
}

/// Bytes as people read them.
pub fn bytes(count: i64) -> String {
    match (count.unsigned_abs().max(1).ilog2() / 10).min(4) {
        0 => format!("{count} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
            format!("{:.1} {unit}", count as f64 / (1u64 << (10 * power)) as f64)
        }
    }
}
