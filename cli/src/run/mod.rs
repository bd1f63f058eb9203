//! `spanlock run`.

mod child;
mod directory;
mod library;
mod program;

use std::env;
use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Result;
use spanlock_base::settings::{HTTP, PROFILE_DIR};
use spanlock_profiler::export::KINDS;
use spanlock_report::{Profile, views};

use crate::load::Selection;
use crate::source::Source;
use crate::{output, report};
use library::Library;
use program::Obstacle;

const INTERVAL: &str = "SPANLOCK_PROFILE_INTERVAL";
/// What a program that is killed loses of its profiles, against the cost of writing them.
const USUAL_INTERVAL: &str = "500ms";
const SUMMARY: [(&str, &str); 3] = [
    ("mutex", "Who held locks while others waited"),
    ("block", "Who waited"),
    ("peak", "What the heap held at its peak"),
];
const SUMMARY_ROWS: usize = 5;

#[derive(clap::Args)]
pub struct Run {
    /// Where to leave the profiles and report.html [default: a new directory, spanlock-N]
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also serve the live pages while it runs, at an address such as 127.0.0.1:6060
    #[arg(long, value_name = "ADDR")]
    serve: Option<String>,
    /// The program, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        let (program, arguments) = (&self.command[0], &self.command[1..]);
        let name = program.display();
        let cannot_run = |error: std::io::Error| {
            output::say(format_args!("cannot run {name}: {error}"));
            // As shells have it.
            ExitCode::from(if error.kind() == ErrorKind::NotFound {
                127
            } else {
                126
            })
        };
        let obstacle = match program::find(program) {
            Ok(path) => program::obstacle(&path),
            Err(error) => return Ok(cannot_run(error)),
        };
        let library = Library::unpack()?;
        let directory = directory::prepare(self.out.as_deref())?;

        let mut command = Command::new(program);
        command
            .args(arguments)
            .env(PROFILE_DIR, std::path::absolute(&directory)?);
        if obstacle != Some(Obstacle::Foreign) {
            command.env("LD_PRELOAD", library.before(env::var_os("LD_PRELOAD")));
        }
        if env::var_os(INTERVAL).is_none_or(|it| it.is_empty()) {
            command.env(INTERVAL, USUAL_INTERVAL);
        }
        command.envs(self.serve.iter().map(|address| (HTTP, address)));
        if let Some(obstacle) = obstacle {
            output::say(format_args!(
                "{name} cannot be profiled, and runs as it is: {obstacle}"
            ));
        }
        let status = match child::run(command) {
            Ok(status) => status,
            Err(error) => return Ok(cannot_run(error)),
        };

        // From here on nothing may change the status.
        let subject = Vec::from_iter(self.command.iter().map(|it| it.to_string_lossy())).join(" ");
        if let Err(error) = summarize(&directory, &subject, obstacle.is_some()) {
            output::say(format_args!("{error:#}"));
        }
        drop(library);
        Ok(child::end_as(status))
    }
}

fn summarize(directory: &Path, subject: &str, is_explained: bool) -> Result<()> {
    let profiles = gather(directory)?;
    let mut text = String::new();
    for (kind, heading) in SUMMARY {
        if let Some(profile) = profiles.iter().find(|it| it.name() == kind) {
            text += &format!(
                "\n{}",
                output::heading(&format!("{heading} ({})", profile.headline()))
            );
            text += &if profile.is_empty() {
                "  nothing\n".into()
            } else {
                views::leaves(profile, SUMMARY_ROWS).to_string()
            };
        }
    }
    _ = writeln!(anstream::stderr(), "{text}");
    if profiles.is_empty() && !is_explained {
        output::say(
            "no profile was written: the program ended by _exit or a signal in its first moments, or is privileged",
        );
    }
    let notes = profiles
        .iter()
        .filter(|it| it.name() == "heap")
        .flat_map(|it| &it.notes);
    notes
        .filter(|note| !note.starts_with("no samples"))
        .take(SUMMARY_ROWS)
        .for_each(output::say);
    let page = directory.join(directory::REPORT);
    report::save(&page, &report::html(subject, &profiles, false))?;
    output::say(format_args!(
        "the report is {}, beside the profiles",
        page.display()
    ));
    Ok(())
}

/// One bad file does not cost the others.
fn gather(directory: &Path) -> Result<Vec<Profile>> {
    let (source, selection) = (Source::Directory(directory.into()), Selection::default());
    let mut sums = report::Sums::new(&selection);
    for &kind in KINDS {
        for single in source.of_kind(kind)? {
            if let Err(error) = sums.add_single(&single, Some(kind)) {
                output::say(format_args!("left out {error:#}"));
            }
        }
    }
    Ok(sums.finish())
}
