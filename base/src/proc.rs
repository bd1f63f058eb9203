//! What `/proc` says of this process. These functions allocate, and may change `errno`.

use std::fs;
use std::path::{Path, PathBuf};

/// The names of the threads that spanlock keeps.
const SERVER_THREADS: [&str; 3] = ["spanlock-host", "spanlock-http", "spanlock-worker"];
const UPKEEP_THREADS: [&str; 2] = ["spanlock", "spanlock-files"];
const SUCCESSOR: &str = "spanlock-ending";

/// The fields of `/proc/self/stat` that follow the name, which may hold anything.
struct Stat(String);

impl Stat {
    const STATE: usize = 3;
    const THREADS: usize = 20;
    const START_TIME: usize = 22;

    fn read() -> Option<Self> {
        let bytes = fs::read("/proc/self/stat").ok()?;
        let text = String::from_utf8_lossy(&bytes);
        Some(Self(text.rsplit_once(')')?.1.to_owned()))
    }

    /// By its number in proc(5).
    fn field(&self, number: usize) -> Option<&str> {
        self.0.split_whitespace().nth(number - Self::STATE)
    }
}

/// When the process began, in the kernel's ticks. `exec` does not change it.
pub fn start_time() -> Option<String> {
    Stat::read()?.field(Stat::START_TIME).map(str::to_owned)
}

/// Whether the main thread has ended and all the others are ours. `None` without `/proc`.
///
/// A listing can miss a thread that another starts as it ends. The kernel's count cannot, so that is
/// compared with the threads of ours that were there both before and after it.
pub fn only_our_threads_are_left() -> Option<bool> {
    let names = [&SERVER_THREADS[..], &UPKEEP_THREADS, &[SUCCESSOR]].concat();
    let is_ours = |task: &PathBuf| is_named(task, &names);
    let main = fs::read_link("/proc/self").ok()?;
    let others = tasks()?.into_iter().filter(|task| !task.ends_with(&main));
    let ours = Vec::from_iter(others.filter(is_ours));
    let stat = Stat::read()?;
    // The main thread is counted until the process ends.
    let threads: usize = stat.field(Stat::THREADS)?.parse().ok()?;
    Some(stat.field(Stat::STATE)? == "Z" && threads == ours.len() + 1 && ours.iter().all(is_ours))
}

/// Whether the allocator's or the files' thread is still there, or if asked the `server`'s. `None` without `/proc`.
pub fn has_stopping_threads(server: bool) -> Option<bool> {
    let stops = |task: &PathBuf| {
        is_named(task, &UPKEEP_THREADS) || server && is_named(task, &SERVER_THREADS)
    };
    Some(tasks()?.iter().any(stops))
}

/// The directory is closed before any of these is read, since it may have taken the last free descriptor.
fn tasks() -> Option<Vec<PathBuf>> {
    let tasks = fs::read_dir("/proc/self/task").ok()?.flatten();
    Some(tasks.map(|task| task.path()).collect())
}

fn is_named(task: &Path, names: &[&str]) -> bool {
    let name = fs::read_to_string(task.join("comm")).unwrap_or_default();
    names.contains(&name.trim_end())
}
