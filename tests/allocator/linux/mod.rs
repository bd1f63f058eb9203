//! Lists the cases, and runs each in a child.

mod blocks;
mod footprint;
mod hosts;
mod kernel;
mod processes;
mod release;
mod requests;
mod sandbox;
mod shadow;

use std::alloc::{GlobalAlloc, Layout, System};
use std::process::{Command, Output};
use std::sync::OnceLock;

use libtest_mimic::{Arguments, Trial};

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
    /// It is a part of another case.
    Never,
    /// It takes minutes: run it with `--ignored`.
    OnRequest,
}

type Case = (&'static str, When, fn());

macro_rules! cases {
    ($($when:ident $name:ident),* $(,)?) => {
        pub const CASES: &[super::Case] = &[$((stringify!($name), super::When::$when, $name)),*];
    };
}
use cases;

const GROUPS: [&[Case]; 6] = [
    footprint::CASES,
    hosts::CASES,
    processes::CASES,
    release::CASES,
    requests::CASES,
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

/// Runs a case in a new process, and returns what it printed.
fn passing_child(case: &str, environment: &[(&str, &str)]) -> String {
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
    stdout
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
            let ignored = match when {
                When::Always => false,
                When::Native => runner().is_some(),
                When::Glibc => runner().is_some() || !cfg!(target_env = "gnu"),
                When::Never | When::OnRequest => true,
            };
            let run = move || {
                let printed = passing_child(name, &[]);
                if when == When::OnRequest {
                    print!("{printed}");
                }
                Ok(())
            };
            Trial::test(name, run).with_ignored_flag(ignored)
        });
    let mut arguments = Arguments::from_args();
    // Most cases spend their time waiting for the release delay.
    arguments.test_threads.get_or_insert(4);
    libtest_mimic::run(&arguments, trials.collect()).exit();
}
