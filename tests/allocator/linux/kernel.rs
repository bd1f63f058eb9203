//! What the kernel says about this process.

use std::time::{Duration, Instant};
use std::{fs, thread};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
pub const GIB: usize = 1 << 30;

/// The number after `key` at the start of a line.
pub fn field(path: &str, key: &str) -> usize {
    let text = fs::read_to_string(path).unwrap();
    let rest = text
        .lines()
        .find_map(|line| line.strip_prefix(key))
        .unwrap();
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

pub fn resident() -> usize {
    field("/proc/self/smaps_rollup", "Rss:") * KIB
}

pub fn anonymous() -> usize {
    field("/proc/self/smaps_rollup", "Anonymous:") * KIB
}

pub fn on_huge_pages() -> usize {
    field("/proc/self/smaps_rollup", "AnonHugePages:") * KIB
}

pub fn peak_resident() -> usize {
    field("/proc/self/status", "VmHWM:") * KIB
}

pub fn address_space() -> usize {
    field("/proc/self/status", "VmSize:") * KIB
}

pub fn threads() -> usize {
    field("/proc/self/status", "Threads:")
}

pub fn mappings() -> usize {
    fs::read_to_string("/proc/self/maps")
        .unwrap()
        .lines()
        .count()
}

pub fn has_huge_pages() -> bool {
    let mode = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    let disabled = unsafe { libc::prctl(libc::PR_GET_THP_DISABLE, 0, 0, 0, 0) } == 1;
    mode.is_ok_and(|mode| !mode.contains("[never]")) && !disabled && page_size() == 4 * KIB
}

pub fn page_size() -> usize {
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Whether the mapping around an address has a flag: `hg` is advice for huge pages, and `nh` against.
pub fn has_flag(smaps: &str, address: usize, flag: &str) -> bool {
    let covers = |line: &&str| {
        let range = line
            .split(' ')
            .next()
            .and_then(|range| range.split_once('-'));
        let hex = |text| usize::from_str_radix(text, 16).unwrap_or(0);
        range.is_some_and(|(start, end)| (hex(start)..hex(end)).contains(&address))
    };
    let mut lines = smaps.lines().skip_while(|line| !covers(line));
    lines
        .find(|line| line.starts_with("VmFlags:"))
        .unwrap()
        .split(' ')
        .any(|word| word == flag)
}

/// The status file of the allocator's thread.
pub fn background_thread() -> Option<String> {
    let mut tasks = fs::read_dir("/proc/self/task")
        .unwrap()
        .filter_map(|task| Some(task.ok()?.path()));
    let task = tasks
        .find(|task| fs::read_to_string(task.join("comm")).is_ok_and(|name| name == "spanlock\n"));
    task.map(|task| task.join("status").display().to_string())
}

/// The same, for a thread that has been started. It has its name only once it has run.
pub fn started_background_thread() -> String {
    loop {
        match background_thread() {
            Some(status) => return status,
            None => thread::sleep(Duration::from_millis(1)),
        }
    }
}

/// Waits until the allocator's thread sleeps for longer than it does while the heap grows.
pub fn until_background_thread_rests() {
    let path = started_background_thread();
    let switches_if_asleep = || {
        let status = fs::read_to_string(&path).unwrap();
        let (_, switches) = status.split_once("voluntary_ctxt_switches").unwrap();
        status.contains("State:\tS").then(|| switches.to_owned())
    };
    loop {
        let before = switches_if_asleep();
        thread::sleep(Duration::from_millis(50));
        if before.is_some() && switches_if_asleep() == before {
            return;
        }
    }
}

/// Watches resident memory without calling the allocator.
pub struct Watch(fs::File);

impl Watch {
    pub fn new() -> Self {
        Self(fs::File::open("/proc/self/statm").unwrap())
    }

    pub fn resident(&self) -> usize {
        let mut text = [0; 128];
        let len = std::os::unix::fs::FileExt::read_at(&self.0, &mut text, 0).unwrap();
        let pages = str::from_utf8(&text[..len])
            .unwrap()
            .split(' ')
            .nth(1)
            .unwrap();
        pages.parse::<usize>().unwrap() * page_size()
    }

    /// The harness measures how soon. Here the deadline leaves room for a busy machine.
    pub fn falls_below(&self, limit: usize) {
        let deadline = Instant::now() + Duration::from_secs(120);
        while self.resident() >= limit {
            assert!(
                Instant::now() < deadline,
                "{} MiB stay\n{}",
                self.resident() / MIB,
                spanlock::stats()
            );
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

#[track_caller]
pub fn assert_at_most(bytes: usize, limit: usize) {
    assert!(
        bytes <= limit,
        "{} KiB is over {} KiB\n{}",
        bytes / KIB,
        limit / KIB,
        spanlock::stats()
    );
}
