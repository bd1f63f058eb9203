//! The files that `SPANLOCK_PROFILE_DIR` asks for.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use spanlock_base::stderr;

use super::kinds::{KINDS, Kind};
use super::profile::{Profile, snapshot};
use crate::record::thread::unrecorded;

/// The files that a process has written, and what is in each.
pub(crate) struct Written {
    process: u32,
    files: Vec<(PathBuf, Kind, Profile)>,
}

/// Writes `PROGRAM.PID.KIND.pb.gz` for each kind, and says on standard error what could not be written.
pub(crate) fn write_files(directory: &Path) -> Written {
    let (process, mut files) = (std::process::id(), Vec::new());
    unrecorded(|| {
        if let Err(error) = fs::create_dir_all(directory) {
            return complain("create the profile directory", directory, &error);
        }
        let stem = format!("{}.{process}", program_name());
        let profiles = KINDS
            .iter()
            .filter_map(|row| Some((snapshot(row.kind?), row.kind?, row.name)));
        // All are taken before the first is written, so that they show the same moment.
        for (profile, kind, name) in Vec::from_iter(profiles) {
            // Process ids come round again, in containers at every run.
            let paths = (1..).map(|run| match run {
                1 => directory.join(format!("{stem}.{name}.pb.gz")),
                _ => directory.join(format!("{stem}-{run}.{name}.pb.gz")),
            });
            for path in paths {
                match write(&profile, &path, || path.symlink_metadata().is_err()) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                    Err(error) => complain("write", &path, &error),
                    Ok(()) => files.push((path, kind, profile)),
                }
                break;
            }
        }
    });
    Written { process, files }
}

impl Written {
    /// Replaces each file whose profile has changed since. A forked child leaves them to its parent.
    pub(crate) fn update(&self) {
        let own = (self.files.iter()).filter(|_| self.process == std::process::id());
        unrecorded(|| {
            for (path, kind, earlier) in own {
                let profile = snapshot(*kind);
                if !profile.since(earlier).is_empty()
                    && let Err(error) = write(&profile, path, || true)
                {
                    complain("update", path, &error);
                }
            }
        });
    }
}

/// The file appears whole or not at all. Whoever creates the partial file owns the name, and only then
/// asks `is_ours`.
fn write(profile: &Profile, path: &Path, is_ours: impl FnOnce() -> bool) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default().display();
    let partial = path.with_file_name(format!(".{name}.part"));
    let file = File::create_new(&partial)?;
    let written = match is_ours() {
        false => Err(ErrorKind::AlreadyExists.into()),
        true => (profile.write_pprof(file)).and_then(|()| fs::rename(&partial, path)),
    };
    if written.is_err() {
        let _ = fs::remove_file(&partial);
    }
    written
}

fn program_name() -> String {
    const LONGEST: usize = 48;
    let path = std::env::current_exe().unwrap_or_default();
    let name = path
        .file_name()
        .map_or("program".into(), |name| name.to_string_lossy());
    name.trim_end_matches(" (deleted)")
        .chars()
        .take(LONGEST)
        .collect()
}

fn complain(action: &str, path: &Path, error: &io::Error) {
    stderr::write(format!("spanlock: cannot {action} {path:?}: {error}\n").as_bytes());
}
