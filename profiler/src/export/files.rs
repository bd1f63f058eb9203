//! The files that `SPANLOCK_PROFILE_DIR` asks for.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use spanlock_base::stderr;

use super::kinds::KINDS;
use super::profile::{Profile, snapshot};
use crate::record::thread::unrecorded;

/// Writes `PROGRAM.PID.KIND.pb.gz` for each kind, and says on standard error what could not be written.
pub(crate) fn write_files(directory: &Path) {
    unrecorded(|| {
        if let Err(error) = fs::create_dir_all(directory) {
            return complain("create the profile directory", directory, &error);
        }
        let process = format!("{}.{}", program_name(), std::process::id());
        let profiles = KINDS
            .iter()
            .filter_map(|row| Some((snapshot(row.kind?), row.name)));
        // All are taken before the first is written, so that they show the same moment.
        for (profile, kind) in Vec::from_iter(profiles) {
            // Process ids come round again, in containers at every run.
            let names = (1..).map(|run| match run {
                1 => format!("{process}.{kind}.pb.gz"),
                _ => format!("{process}-{run}.{kind}.pb.gz"),
            });
            for name in names {
                let path = directory.join(&name);
                match write_new(&profile, &path, directory.join(format!(".{name}.part"))) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                    Err(error) => complain("write", &path, &error),
                    Ok(()) => {}
                }
                break;
            }
        }
    });
}

/// The file appears whole or not at all, and replaces nothing: whoever creates `partial` owns the name.
fn write_new(profile: &Profile, path: &Path, partial: PathBuf) -> io::Result<()> {
    let file = File::create_new(&partial)?;
    let written = match path.symlink_metadata() {
        Ok(_) => Err(ErrorKind::AlreadyExists.into()),
        Err(_) => profile
            .write_pprof(file)
            .and_then(|()| fs::rename(&partial, path)),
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
