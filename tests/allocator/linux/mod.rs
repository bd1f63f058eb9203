//! Lists the cases, and runs each in a child.

mod blocks;
mod caches;
mod density;
mod footprint;
mod hosts;
mod kernel;
mod limit;
mod processes;
mod release;
mod requests;
mod reuse;
mod sandbox;
mod scaling;
mod scheduling;
mod shadow;

use std::alloc::{GlobalAlloc, Layout, System};
use std::process::{Command, Output};
use std::sync::OnceLock;

use libtest_mimic::{Arguments, Completion, Trial};

/// spanlock, unless the child was started as the baseline.
struct Chosen;

#[global_allocator]
static ALLOC: Chosen = Chosen;

fn chosen() -> &'static (dyn GlobalAlloc + Sync) {
    static BASELINE: OnceLock<bool> = OnceLock::new();
    static SPANLOCK: spanlock::Allocator = spanlock::Allocator::new();
    match BASELINE
        .get_or_init(|| unsafe { !libc::getenv(c"ALLOCATOR_TEST_BASELINE".as_ptr()).is_null() })
    {
        true => &System,
        false => &SPANLOCK,
    }
}

unsafe impl GlobalAlloc for Chosen {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { chosen().alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { chosen().alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { chosen().dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe { chosen().realloc(block, layout, size) }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum When {
    Always,
    /// It asks the kernel about the process, which under an emulator is the emulator.
    Native,
    /// As `Native`, and it needs glibc.
    Glibc,
    /// As `Native`, and it counts code, of which an unoptimized build has several MiB.
    Optimized,
    /// It is a part of another case.
    Never,
    /// It takes minutes: run it with `--ignored`.
    OnRequest,
}

impl When {
    /// Why the case cannot run here.
    fn obstacle(self) -> Option<&'static str> {
        match self {
            When::Native | When::Glibc | When::Optimized if runner().is_some() => {
                Some("it would measure the emulator")
            }
            When::Glibc if !cfg!(target_env = "gnu") => Some("it needs glibc"),
            When::Optimized if cfg!(debug_assertions) => Some("it needs --release"),
            _ => None,
        }
    }
}

/// Starts a line in which a child says what it could not check.
const SKIPPED: &str = "skipped: ";

/// Has the case counted as ignored, unless it fails. It goes on with what it can still check.
fn report_skipped(reason: &str) {
    println!("{SKIPPED}{reason}");
}

/// Whether the host has huge pages. Where it has none, the case counts as ignored.
fn can_check_huge_pages() -> bool {
    let able = kernel::has_huge_pages();
    if !able {
        report_skipped("it needs transparent huge pages");
    }
    able
}

type Case = (&'static str, When, fn());

macro_rules! cases {
    ($($when:ident $name:ident),* $(,)?) => {
        pub const CASES: &[super::Case] = &[$((stringify!($name), super::When::$when, $name)),*];
    };
}
use cases;

const GROUPS: [&[Case]; 13] = [
    caches::CASES,
    density::CASES,
    footprint::CASES,
    hosts::CASES,
    limit::CASES,
    processes::CASES,
    release::CASES,
    requests::CASES,
    reuse::CASES,
    sandbox::CASES,
    scaling::CASES,
    scheduling::CASES,
    shadow::CASES,
];

fn runner() -> Option<String> {
    std::env::var("ALLOCATOR_TEST_RUNNER").ok()
}

/// Runs a case in a new process.
fn child(case: &str, environment: &[(&str, &str)]) -> Output {
    let exe = std::env::current_exe().unwrap().display().to_string();
    let runner = runner().unwrap_or_default();
    let mut words = runner.split_whitespace().chain([exe.as_str()]);
    let mut command = Command::new(words.next().unwrap());
    command
        .args(words)
        .env("ALLOCATOR_TEST_CASE", case)
        .envs(environment.iter().copied());
    command.output().unwrap()
}

/// Runs a case in a new process, and returns what it printed and the first thing that it skipped.
fn outcome(case: &str, environment: &[(&str, &str)]) -> (String, Option<String>) {
    let Output {
        status,
        stdout,
        stderr,
    } = child(case, environment);
    let [stdout, stderr] =
        [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(
        status.success(),
        "{case} {environment:?}: {status}\n{stdout}{stderr}"
    );
    let (skips, printed): (Vec<_>, Vec<_>) = stdout
        .split_inclusive('\n')
        .partition(|line| line.starts_with(SKIPPED));
    let reason = skips
        .first()
        .map(|line| line[SKIPPED.len()..].trim().to_owned());
    (printed.concat(), reason)
}

/// Runs a part of this case in a new process, and returns what it printed.
fn passing_child(case: &str, environment: &[(&str, &str)]) -> String {
    let (printed, skipped) = outcome(case, environment);
    if let Some(reason) = skipped {
        report_skipped(&reason);
    }
    printed
}

pub fn main() {
    let mut cases = GROUPS.into_iter().flatten();
    if let Ok(wanted) = std::env::var("ALLOCATOR_TEST_CASE") {
        let (_, when, case) = cases.find(|(name, ..)| *name == wanted).unwrap();
        if *when != When::OnRequest {
            // A hang becomes a failure.
            unsafe { libc::alarm(300) };
        }
        return case();
    }
    let trials = cases
        .filter(|case| case.1 != When::Never)
        .map(|&(name, when, _)| {
            let run = move || {
                if let Some(reason) = when.obstacle() {
                    return Ok(Completion::ignored_with(reason));
                }
                let (printed, skipped) = outcome(name, &[]);
                if when == When::OnRequest {
                    print!("{printed}");
                }
                Ok(skipped.map_or(Completion::Completed, Completion::ignored_with))
            };
            Trial::ignorable_test(name, run).with_ignored_flag(when == When::OnRequest)
        });
    let mut arguments = Arguments::from_args();
    // Most cases spend their time waiting for the release delay.
    arguments.test_threads.get_or_insert(4);
    libtest_mimic::run(&arguments, trials.collect()).exit();
}
