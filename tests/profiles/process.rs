//! What the tests do with their processes, and read of them.

use std::fs::{self, File};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use crate::isolation::DEADLINE;
pub use crate::isolation::{Child, child, child_of, is_child, isolated};

/// Runs `body` in a child that samples every allocation.
pub fn sampling_everything(body: impl FnOnce()) {
    assert_eq!(
        child(body).env("SPANLOCK_HEAP_SAMPLE_INTERVAL", "1").run(),
        ""
    );
}

/// Runs `body` in a fork of this process, which then exits as a program would, and returns its id.
pub fn in_fork(body: impl FnOnce()) -> u32 {
    // SAFETY: the child never returns into the test harness, and the parent waits for it.
    unsafe {
        let pid = libc::fork();
        assert!(pid >= 0);
        if pid == 0 {
            libc::exit(
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(body))
                    .is_err()
                    .into(),
            );
        }
        let mut status = 0;
        assert_eq!((libc::waitpid(pid, &mut status, 0), status), (pid, 0));
        pid as u32
    }
}

pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < DEADLINE, "waited in vain");
        thread::sleep(Duration::from_millis(2));
    }
}

/// A directory beside the test program, where files can be linked and run.
pub fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub fn file_names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// Resident memory that no file backs, in bytes.
pub fn anonymous_memory() -> usize {
    let status = std::io::read_to_string(File::open("/proc/self/status").unwrap()).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"))
        .unwrap();
    line.trim()
        .trim_end_matches(" kB")
        .parse::<usize>()
        .unwrap()
        << 10
}
