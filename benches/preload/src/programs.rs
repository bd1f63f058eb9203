//! The programs, and their inputs.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::Command;
use std::{env, process};

use anyhow::{Context, Result};
use bench_worker::{Job, Report, Words};

use crate::tally::{Missing, Tally, command, output_of};
use crate::{c, redis};

type Program = fn(&Job, &mut Tally) -> Result<()>;

pub fn run(job: &Job) -> Option<Report> {
    let tallied = |program: Program| {
        let mut tally = Tally::default();
        program(job, &mut tally).map(|()| tally.report())
    };
    let outcome = match job.workload.as_str() {
        "command" => tallied(users_command),
        name if let Some(steps) = c::steps(name) => in_scratch_directory(|| c::run(job, steps)),
        name => program(name).map(|program| in_scratch_directory(|| tallied(program)))?,
    };
    match outcome {
        Ok(report) => Some(report),
        Err(error) if error.is::<Missing>() => Some(Report::skip(error.to_string())),
        Err(error) => {
            eprintln!("{error:#}");
            process::exit(1)
        }
    }
}

fn program(name: &str) -> Option<Program> {
    Some(match name {
        "python" => python,
        "git" => git,
        "sqlite" => sqlite,
        "gcc" => gcc,
        "g++" => gxx,
        "cargo" => cargo,
        "redis" => redis::run,
        _ => return None,
    })
}

/// It follows the job on the worker's command line.
fn users_command(_: &Job, tally: &mut Tally) -> Result<()> {
    let mut words = env::args_os().skip(5);
    let program = words.next().context("no command follows the job")?;
    tally.run(Command::new(program).args(words))
}

fn in_scratch_directory(work: impl FnOnce() -> Result<Report>) -> Result<Report> {
    let directory = tempfile::tempdir()?;
    env::set_current_dir(&directory)?;
    work()
}

/// `template` once for each number below `count`, which takes the place of `NUMBER`.
fn repeated(template: &str, count: usize) -> String {
    (0..count)
        .map(|number| template.replace("NUMBER", &number.to_string()))
        .collect()
}

fn python(job: &Job, tally: &mut Tally) -> Result<()> {
    // `python3` may be a version manager's script, which is not what is to be timed.
    let interpreter = output_of(command("python3 -c").arg("import sys; print(sys.executable)"))?;
    let mut python = Command::new(interpreter.trim_end());
    python.args(["-I", "-c", include_str!("inputs/threads_and_fork.py")]);
    tally.run(python.arg(job.scaled(1_500).to_string()))
}

fn git(job: &Job, tally: &mut Tally) -> Result<()> {
    write_history(File::create("history")?, job.scaled(1_200))?;
    output_of(&mut command("git init --quiet --bare repository"))?;
    let git = |line| command(&format!("git --git-dir=repository {line}"));
    output_of(git("fast-import --quiet").stdin(File::open("history")?))?;
    [
        "repack -adfq",
        "log --patch --stat main",
        "blame main -- file0",
    ]
    .into_iter()
    .try_for_each(|line| tally.run(&mut git(line)))
}

/// A stream for `git fast-import` in which each commit edits a few lines of one file in twenty.
fn write_history(stream: File, commits: usize) -> Result<()> {
    let mut stream = BufWriter::new(stream);
    let mut words = Words::new(5_000);
    let mut files = vec![Vec::new(); 20];
    for commit in 0..commits {
        let number = commit % files.len();
        let lines = &mut files[number];
        for _ in 0..if lines.is_empty() { 100 } else { 4 } {
            let place = words.rng.usize(..=lines.len());
            lines.insert(place, words.phrase(10, " "));
        }
        lines.remove(words.rng.usize(..lines.len()));
        let (time, message, text) = (
            1_600_000_000 + commit,
            words.phrase(8, " "),
            lines.join("\n"),
        );
        writeln!(
            stream,
            "commit refs/heads/main\ncommitter A <a@example.com> {time} +0000\n\
             data <<END\n{message}\nEND\nM 644 inline file{number}\ndata <<END\n{text}\nEND"
        )?;
    }
    Ok(stream.flush()?)
}

fn sqlite(job: &Job, tally: &mut Tally) -> Result<()> {
    let rows = job.scaled(35_000).to_string();
    fs::write(
        "orders.sql",
        include_str!("inputs/orders.sql").replace(":rows", &rows),
    )?;
    let mut sqlite = command("sqlite3 -batch -bail -init /dev/null :memory:");
    tally.run(sqlite.stdin(File::open("orders.sql")?))
}

fn gcc(job: &Job, tally: &mut Tally) -> Result<()> {
    fs::write(
        "tables.c",
        repeated(include_str!("inputs/table.c.in"), job.scaled(16)),
    )?;
    tally.run(&mut command("gcc -O2 -S -o - tables.c"))
}

fn gxx(job: &Job, tally: &mut Tally) -> Result<()> {
    fs::write(
        "indexes.cc",
        repeated(include_str!("inputs/index.cc.in"), job.scaled(1)),
    )?;
    tally.run(&mut command("g++ -std=c++14 -S -o - indexes.cc"))
}

fn cargo(job: &Job, tally: &mut Tally) -> Result<()> {
    let modules = job.scaled(1);
    let calls = repeated("println!(\"{}\", ledger_NUMBER::report());", modules);
    let source = repeated(include_str!("inputs/ledger.rs.in"), modules);
    fs::create_dir("src")?;
    fs::write("src/main.rs", format!("{source}fn main() {{ {calls} }}"))?;
    fs::write(
        "Cargo.toml",
        "[package]\nname = 'ledger'\nedition = '2021'\n[workspace]\n",
    )?;
    let mut build = command("cargo build --quiet --offline --target-dir target");
    // An empty wrapper overrides a compiler cache in the user's configuration.
    tally.run(build.env("RUSTC_WRAPPER", ""))?;
    let printed = output_of(&mut command("target/debug/ledger"))?;
    tally.checksum.add_bytes(printed.as_bytes());
    Ok(())
}
