//! What a result says about where it was measured.

use std::collections::BTreeMap;
use std::process::Command;
use std::{env, fs};

use serde::{Deserialize, Serialize};

/// Variables that change how a contender is built or behaves.
const SETTING_PREFIXES: &[&str] = &[
    "CARGO_PROFILE_RELEASE_",
    "GLIBC_TUNABLES",
    "LD_PRELOAD",
    "MALLOC_",
    "MIMALLOC_",
    "RUSTFLAGS",
    "SPANLOCK_",
    "TCMALLOC_",
    "_RJEM_",
];

/// What cannot be found out is `None`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub cpu: Option<String>,
    pub cores: usize,
    pub memory_bytes: Option<u64>,
    pub os: String,
    pub arch: String,
    pub kernel: Option<String>,
    pub transparent_huge_pages: Option<String>,
    pub rustc: Option<String>,
    /// spanlock's, with `-dirty` after uncommitted changes.
    pub commit: Option<String>,
    pub environment: BTreeMap<String, String>,
}

impl Machine {
    pub fn describe() -> Machine {
        let memory_kib = field("/proc/meminfo", "MemTotal")
            .and_then(|text| text.strip_suffix(" kB")?.parse::<u64>().ok());
        let huge_pages = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled").ok();
        let environment = env::vars_os()
            .map(|(name, value)| (name.display().to_string(), value.display().to_string()))
            .filter(|(name, _)| SETTING_PREFIXES.iter().any(|p| name.starts_with(p)));
        Machine {
            cpu: field("/proc/cpuinfo", "model name"),
            cores: cores(),
            memory_bytes: memory_kib.map(|kib| kib * 1024),
            os: env::consts::OS.to_owned(),
            arch: env::consts::ARCH.to_owned(),
            kernel: answer("uname", &["-r"]),
            // The mode in force is the one in brackets.
            transparent_huge_pages: huge_pages
                .and_then(|modes| Some(modes.split(['[', ']']).nth(1)?.to_owned())),
            rustc: answer("rustc", &["--version"]),
            commit: answer("git", &["describe", "--always", "--dirty"]),
            environment: environment.collect(),
        }
    }
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The value of the first `name: value` line of a file.
fn field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(key, _)| key.trim() == name)?;
    Some(value.trim().to_owned())
}

fn answer(program: &str, arguments: &[&str]) -> Option<String> {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .current_dir(crate::harness_directory());
    let output = command.output().ok().filter(|o| o.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
