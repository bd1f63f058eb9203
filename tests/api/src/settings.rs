//! The settings: their functions, and their environment variables.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use spanlock::settings::*;

const _: fn(bool) = set_background_thread;
const _: fn(usize) = set_heap_sample_interval;
const _: fn(Option<&[&str]>) = set_http_hosts;
const _: fn(bool) = set_huge_pages;
const _: fn(bool) = set_lock_profile;
const _: fn(bool) = set_all_locks;
const _: fn(Duration) = set_lock_threshold;
const _: fn(Option<&Path>) = set_profile_dir;
const _: fn(Duration) = set_release_delay;

/// The argument that makes this program exit at once, with its settings read.
pub const ONLY_START: &str = "--only-start";

const SWITCHES: &[&str] = &[
    "on", "true", "yes", "1", "off", "false", "no", "0", " OFF ", "",
];
const SIZES: &[&str] = &[
    "4096", "9B", "512k", "512 KiB", "512kB", "1.5M", "1G", "off", "",
];
const TIMES: &[&str] = &[
    "9ns", "50us", "50µs", "250 ms", "1.5s", "2min", "1h", "0", "off", "",
];

const VARIABLES: [(&str, &[&str]); 7] = [
    ("SPANLOCK_BACKGROUND_THREAD", SWITCHES),
    ("SPANLOCK_HEAP_SAMPLE_INTERVAL", SIZES),
    ("SPANLOCK_HUGE_PAGES", SWITCHES),
    ("SPANLOCK_LOCK_PROFILE", SWITCHES),
    ("SPANLOCK_ALL_LOCKS", SWITCHES),
    ("SPANLOCK_LOCK_THRESHOLD", TIMES),
    ("SPANLOCK_RELEASE_DELAY", TIMES),
];

/// What this program writes to standard error when it starts with one variable set.
fn complaint(name: &str, value: &str) -> String {
    let mut program = Command::new(std::env::current_exe().unwrap());
    let output = program.arg(ONLY_START).env(name, value).output().unwrap();
    assert!(output.status.success(), "{name}={value}: {output:?}");
    String::from_utf8(output.stderr).unwrap()
}

pub fn check_variables() {
    // Silence means something only if mistakes are reported.
    assert!(complaint("SPANLOCK_NO_SUCH_THING", "on").contains("SPANLOCK_NO_SUCH_THING"));
    for (name, values) in VARIABLES {
        assert!(
            complaint(name, "sideways").contains(name),
            "{name} is not read"
        );
        for value in values {
            assert_eq!(complaint(name, value), "", "{name}={value}");
        }
    }
    assert_eq!(complaint("SPANLOCK_HTTP_HOSTS", "localhost,addresses"), "");
    // Only the preload serves, and so says which port it got.
    assert_eq!(complaint("SPANLOCK_HTTP", "127.0.0.1:0"), "");
    #[cfg(feature = "has-profile")]
    check_profile_dir();
    println!("ok: variables");
}

#[cfg(feature = "has-profile")]
fn check_profile_dir() {
    let directory = std::env::temp_dir().join(format!("spanlock-api-{}", std::process::id()));
    assert_eq!(
        complaint("SPANLOCK_PROFILE_DIR", directory.to_str().unwrap()),
        ""
    );
    let files = std::fs::read_dir(&directory).unwrap();
    let names: Vec<_> = files
        .map(|file| file.unwrap().file_name().into_string().unwrap())
        .collect();
    std::fs::remove_dir_all(&directory).unwrap();
    for kind in ["mutex", "block", "heap"] {
        let is_its_file = |name: &String| {
            let pid = name
                .strip_prefix("spanlock-api.")
                .and_then(|rest| rest.strip_suffix(&format!(".{kind}.pb.gz")));
            pid.is_some_and(|pid| pid.parse::<u32>().is_ok())
        };
        assert!(names.iter().any(is_its_file), "no {kind} in {names:?}");
    }
}

fn limits_and_intervals(bytes: usize, interval: Option<std::time::Duration>) {
    use spanlock::settings::{MemoryLimit, set_memory_limit, set_profile_interval};
    for limit in [
        MemoryLimit::Auto,
        MemoryLimit::Bytes(bytes),
        MemoryLimit::Off,
    ] {
        set_memory_limit(limit);
    }
    set_profile_interval(interval);
}
