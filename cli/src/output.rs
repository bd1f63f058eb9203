//! Standard output and standard error, for a terminal or a pipe.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use clap::builder::styling::Style;
use spanlock_report::{Profile, Source, printable};

/// A reader that has had enough, as `head` has, is no error and changes no status.
pub fn print(text: &str) -> Result<()> {
    let mut out = anstream::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}

pub fn print_json(value: &serde_json::Value) -> Result<()> {
    print(&format!("{value:#}\n"))
}

/// One line on standard error.
pub fn say(message: impl Display) {
    _ = writeln!(
        io::stderr(),
        "spanlock: {}",
        printable(&message.to_string())
    );
}

/// A line that is bold on a terminal.
pub fn heading(text: &str) -> String {
    let bold = Style::new().bold();
    format!("{bold}{}{bold:#}\n", printable(text))
}

pub fn notes(profile: &Profile) -> String {
    String::from_iter(
        profile
            .notes
            .iter()
            .map(|note| format!("  note: {}\n", printable(note))),
    )
}

/// What the JSON of any profile begins with.
pub fn describe(profile: &Profile) -> serde_json::Value {
    serde_json::json!({
        "kind": profile.kind.map(|kind| kind.title()),
        "sample_type": profile.sample_type,
        "unit": profile.unit.name(),
        "total": profile.total(),
        "notes": profile.notes,
    })
}

pub fn function(name: &str, source: Option<&Source>) -> serde_json::Value {
    let (file, line) = (source.map(|it| &*it.file), source.and_then(|it| it.line));
    serde_json::json!({"function": name, "file": file, "line": line})
}

/// How many rows to show.
#[derive(clap::Args)]
pub struct Rows {
    /// Show this many rows, or with 0 all [default: 20, and all as JSON]
    #[arg(short = 'n', long, value_name = "ROWS")]
    limit: Option<usize>,
    /// Print JSON, with values in nanoseconds or bytes
    #[arg(long)]
    pub json: bool,
}

impl Rows {
    pub fn most(&self) -> usize {
        match self.limit {
            None if !self.json => 20,
            None | Some(0) => usize::MAX,
            Some(limit) => limit,
        }
    }
}
