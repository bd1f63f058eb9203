//! The `spanlock` command. docs/command.md is its manual.
//!
//! Each subcommand is a module. `source` turns what the user named into pprof files, fetching them through
//! `http`, and `load` turns those into the profiles that `spanlock-report` shows.

mod check;
mod diff;
mod http;
mod load;
mod output;
mod report;
#[cfg(target_os = "linux")]
mod run;
mod source;
mod top;

use std::process::ExitCode;

use clap::Parser;

/// Who held the locks, who waited, and where the memory went.
#[derive(Parser)]
#[command(name = "spanlock", version, after_help = SOURCES)]
enum Command {
    /// Run a program, unmodified, and report on its locks and its heap
    #[cfg(target_os = "linux")]
    Run(run::Run),
    /// Print the heaviest functions
    #[command(after_help = SOURCES)]
    Top(top::Top),
    /// Show what grew and shrank, by function
    #[command(after_help = SOURCES)]
    Diff(diff::Diff),
    /// Exit with status 1 if a profile is over a budget
    #[command(after_help = SOURCES)]
    Check(check::Check),
    /// Write one HTML page with tables and flame graphs
    #[command(after_help = SOURCES)]
    Report(report::Report),
}

const SOURCES: &str = "A source is a pprof file, a directory of them, the URL of a profile or of a service, \
    or - for standard input.";
const BAD_INPUT: u8 = 2;

// This and the directory are meant for the programs that are profiled, and this one links the profiler too.
spanlock_base::at_load!(Host, {
    spanlock_base::settings::store_profile_interval(None)
});

fn main() -> ExitCode {
    spanlock_profiler::set_profile_dir(None);
    let outcome = match Command::parse() {
        #[cfg(target_os = "linux")]
        Command::Run(command) => command.run(),
        Command::Top(command) => command.run(),
        Command::Diff(command) => command.run(),
        Command::Check(command) => command.run(),
        Command::Report(command) => command.run(),
    };
    outcome.unwrap_or_else(|error| {
        output::say(format_args!("{error:#}"));
        ExitCode::from(BAD_INPUT)
    })
}
