//! Builds a word index of the text files under a directory, on several threads, and shows which code
//! made the others wait.
//!
//! ```sh
//! cargo run --release --example quickstart -- ~/.cargo/registry/src
//! go tool pprof -top mutex.pb.gz
//! cargo run --release --example quickstart -- ~/.cargo/registry/src --shards 64
//! ```

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use spanlock::profile::{self, Kind};
use spanlock::{Mutex, RawMutex};

#[global_allocator]
static ALLOC: spanlock::Allocator = spanlock::Allocator::new();

const USAGE: &str = "usage: quickstart [DIRECTORY] [--shards N]";
const MOST_SHARDS: usize = 4096;
const PROFILE_FILE: &str = "mutex.pb.gz";

/// For each word, the numbers of the files that it occurs in.
type Postings = HashMap<String, Vec<usize>>;

/// With one shard, every thread needs the same lock. With more, a word's hash chooses among them.
struct Index {
    shards: Vec<Mutex<Postings>>,
    hasher: RandomState,
}

impl Index {
    fn new(shards: usize) -> Index {
        let shard = |_| Mutex::from_raw(RawMutex::named("index"), Postings::new());
        Index {
            shards: (0..shards).map(shard).collect(),
            hasher: RandomState::new(),
        }
    }

    fn add_file(&self, file: usize, text: &str) {
        let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let mut batches = vec![Vec::new(); self.shards.len()];
        for word in words
            .filter(|word| !word.is_empty())
            .collect::<HashSet<_>>()
        {
            batches[self.hasher.hash_one(word) as usize % self.shards.len()].push(word);
        }
        // Files start at different shards, or the threads would follow each other from lock to lock.
        let pairs = self
            .shards
            .iter()
            .zip(&batches)
            .cycle()
            .skip(file % self.shards.len());
        for (shard, words) in pairs
            .take(self.shards.len())
            .filter(|(_, words)| !words.is_empty())
        {
            add_words(shard, file, words);
        }
    }
}

/// This is what holds the lock, and so what the profile names.
#[inline(never)]
fn add_words(shard: &Mutex<Postings>, file: usize, words: &[&str]) {
    let mut postings = shard.lock();
    for word in words {
        postings.entry(word.to_string()).or_default().push(file);
    }
}

#[derive(Default)]
struct Tally {
    indexed: AtomicUsize,
    binary: AtomicUsize,
    unreadable: AtomicUsize,
}

/// The files under `root`, apart from hidden directories and build output. Links to directories are
/// not followed.
fn list_files(root: &Path, tally: &Tally) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut directories = vec![root.to_owned()];
    while let Some(directory) = directories.pop() {
        let entries =
            match fs::read_dir(&directory).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
                Ok(entries) => entries,
                Err(error) if directory == root => return Err(error),
                Err(_) => {
                    tally.unreadable.fetch_add(1, Relaxed);
                    continue;
                }
            };
        for entry in entries {
            let path = entry.path();
            if !path.is_dir() {
                files.push(path);
            } else if !path.is_symlink()
                && !entry.file_name().as_encoded_bytes().starts_with(b".")
                && !path.join("CACHEDIR.TAG").exists()
            {
                directories.push(path);
            }
        }
    }
    Ok(files)
}

/// `None` if the file is binary, which its first bytes usually show.
fn read_text(path: &Path) -> io::Result<Option<String>> {
    // Opening a pipe would wait for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    Read::take(&mut file, 8192).read_to_end(&mut bytes)?;
    if bytes.contains(&0) {
        return Ok(None);
    }
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8(bytes).ok())
}

fn index_files(files: &[PathBuf], next: &AtomicUsize, index: &Index, tally: &Tally) {
    loop {
        let number = next.fetch_add(1, Relaxed);
        let Some(path) = files.get(number) else {
            return;
        };
        let outcome = match read_text(path) {
            Ok(Some(text)) => {
                index.add_file(number, &text);
                &tally.indexed
            }
            Ok(None) => &tally.binary,
            Err(_) => &tally.unreadable,
        };
        outcome.fetch_add(1, Relaxed);
    }
}

fn run(root: &Path, shards: usize) -> Result<String, String> {
    let started = Instant::now();
    let tally = Tally::default();
    let files = list_files(root, &tally)
        .map_err(|error| format!("cannot read the directory {}: {error}", root.display()))?;
    let threads = thread::available_parallelism().map_or(4, |cores| cores.get().clamp(4, 16));
    let (index, next) = (Index::new(shards), AtomicUsize::new(0));
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| index_files(&files, &next, &index, &tally));
        }
    });
    let elapsed = started.elapsed();
    let memory = spanlock::stats();

    let contention = profile::snapshot(Kind::Mutex);
    File::create(PROFILE_FILE)
        .and_then(|file| contention.write_pprof(file))
        .map_err(|error| format!("cannot write {PROFILE_FILE}: {error}"))?;

    let words: usize = index.shards.iter().map(|shard| shard.lock().len()).sum();
    let [indexed, binary, unreadable] =
        [tally.indexed, tally.binary, tally.unreadable].map(AtomicUsize::into_inner);
    let heap = memory.resident().max(1) as f64;
    let huge_pages = match memory.huge_pages {
        Some(0) => "none on huge pages (the first few MiB never are)".to_owned(),
        Some(bytes) => format!(
            "{:.0}% on huge pages",
            (100.0 * bytes as f64 / heap).min(100.0)
        ),
        None => "this system does not say how much is on huge pages".to_owned(),
    };
    let advice = if shards == 1 {
        "Now split the lock, and compare: --shards 64\n"
    } else {
        ""
    };
    Ok(format!(
        "indexed {words} words from {indexed} files in {elapsed:.2?} (threads: {threads}, shards: {shards})\n\
         skipped {binary} binary and {unreadable} unreadable\n\
         heap: {:.1} MiB, {huge_pages}\n\n\
         {contention}\n\n\
         Wrote {PROFILE_FILE}. Open it with: go tool pprof -top {PROFILE_FILE}\n{advice}",
        heap / f64::from(1 << 20),
    ))
}

/// The directory and the number of shards, or `None` if help was asked for.
fn parse_arguments() -> Result<Option<(PathBuf, usize)>, String> {
    let (mut root, mut shards) = (None, 1);
    let mut arguments = std::env::args_os().skip(1);
    while let Some(argument) = arguments.next() {
        let text = argument.to_string_lossy().into_owned();
        let (option, attached) = text
            .split_once('=')
            .map_or((&*text, None), |(option, value)| (option, Some(value)));
        match option {
            "-h" | "--help" => return Ok(None),
            "--shards" => {
                let value = attached.map(Into::into).or_else(|| arguments.next());
                let number = value.and_then(|value| value.to_str()?.parse().ok());
                shards = number
                    .filter(|number| (1..=MOST_SHARDS).contains(number))
                    .ok_or(format!("--shards needs a number from 1 to {MOST_SHARDS}"))?;
            }
            _ if root.is_none() && !text.starts_with('-') => root = Some(argument.into()),
            _ => return Err(format!("unexpected argument {text:?}\n{USAGE}")),
        }
    }
    Ok(Some((
        root.unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into()),
        shards,
    )))
}

fn main() -> ExitCode {
    let report = parse_arguments().and_then(|arguments| match arguments {
        Some((root, shards)) => run(&root, shards),
        None => Ok(format!("{USAGE}\n")),
    });
    match report {
        Ok(report) => {
            // A reader such as `head` may have left already.
            let _ = io::stdout().write_all(report.as_bytes());
            ExitCode::SUCCESS
        }
        Err(message) => {
            eprintln!("quickstart: {message}");
            ExitCode::FAILURE
        }
    }
}
