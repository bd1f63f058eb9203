//! The files that `SPANLOCK_PROFILE_DIR` asks for. Run all of this `unrecorded`.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use spanlock_base::fork::ProcessLock;
use spanlock_base::stderr;

use super::kinds::{KINDS, Kind};
use super::profile::{Profile, snapshot_for_file};

/// A forked child has files of its own.
static FILES: ProcessLock<Files> = ProcessLock::new();
/// For [`tell`], which need not wait for a round.
static UNTOLD: ProcessLock<Complaint> = ProcessLock::new();

#[derive(Default)]
struct Files {
    directory: PathBuf,
    /// Process ids come round again, in containers at every run. This tells the runs apart.
    run: usize,
    /// The file of each kind that has been written, which is ours to replace.
    paths: HashMap<Kind, PathBuf>,
    /// The last round failed.
    is_failing: bool,
    /// What was written at exit. After that, only [`update_after_exit`] writes.
    at_exit: Option<Vec<(Kind, Profile)>>,
}

/// A line for standard error.
type Complaint = Option<String>;

pub(crate) fn all_kinds() -> impl Iterator<Item = Kind> {
    KINDS.iter().filter_map(|row| row.kind)
}

/// Writes or replaces `PROGRAM.PID.KIND.pb.gz` for each kind.
pub(crate) fn write(directory: &Path, kinds: impl Iterator<Item = Kind>) {
    let mut files = FILES.lock();
    if files.at_exit.is_none() {
        files.write_all(directory, kinds.map(|kind| (kind, snapshot_for_file(kind))));
    }
}

pub(crate) fn write_at_exit(directory: &Path) {
    let mut files = FILES.lock();
    // All are taken before the first is written, so that they show the same moment.
    let profiles = Vec::from_iter(all_kinds().map(|kind| (kind, snapshot_for_file(kind))));
    files.write_all(directory, profiles.iter().map(|(kind, it)| (*kind, it)));
    files.at_exit = Some(profiles);
}

/// Replaces each file whose profile has changed since.
pub(crate) fn update_after_exit() {
    let mut files = FILES.lock();
    let earlier = files.at_exit.as_mut().map(std::mem::take);
    let Some(earlier) = earlier else { return };
    let directory = files.directory.clone();
    let changed = earlier.into_iter().filter_map(|(kind, earlier)| {
        let profile = snapshot_for_file(kind);
        (!profile.since(&earlier).is_empty()).then_some((kind, profile))
    });
    files.write_all(&directory, changed);
}

/// Reports a failure of any round so far. The thread that writes may have no standard error, so this
/// is a step of its own. It keeps the lock, so that an exit cannot come between taking the line and printing it.
pub(crate) fn tell() {
    let mut untold = UNTOLD.lock();
    if let Some(line) = untold.take() {
        stderr::write(line.as_bytes());
    }
}

impl Files {
    /// Only the first failure is told, until a round has none.
    fn write_all(
        &mut self,
        directory: &Path,
        profiles: impl Iterator<Item = (Kind, impl Borrow<Profile>)>,
    ) {
        if self.directory != directory {
            (self.directory, self.paths) = (directory.into(), HashMap::new());
        }
        if self.paths.is_empty() {
            let is_taken = |path: PathBuf| exists(&path) || exists(&partial(&path));
            let is_free = |&run: &usize| !all_kinds().any(|kind| is_taken(self.path(kind, run)));
            self.run = (1..).find(is_free).unwrap_or(1);
        }
        let failure = match fs::create_dir_all(directory) {
            Err(error) => Some(complaint("create the profile directory", directory, &error)),
            Ok(()) => profiles.fold(None, |first, (kind, it)| {
                first.or(self.write(kind, it.borrow()))
            }),
        };
        let was_failing = std::mem::replace(&mut self.is_failing, failure.is_some());
        if let Some(line) = failure.filter(|_| !was_failing) {
            UNTOLD.lock().get_or_insert(line);
        }
    }

    fn write(&mut self, kind: Kind, profile: &Profile) -> Complaint {
        if let Some(path) = self.paths.get(&kind) {
            let error = write_whole(profile, path, || true).err()?;
            return Some(complaint("write", path, &error));
        }
        for run in self.run.. {
            let path = self.path(kind, run);
            match (!exists(&path)).then(|| write_whole(profile, &path, || !exists(&path))) {
                None => {}
                Some(Err(error)) if error.kind() == ErrorKind::AlreadyExists => {}
                Some(Err(error)) => return Some(complaint("write", &path, &error)),
                Some(Ok(())) => return self.paths.insert(kind, path).and(None),
            }
        }
        None
    }

    fn path(&self, kind: Kind, run: usize) -> PathBuf {
        let name = KINDS
            .iter()
            .find(|row| row.kind == Some(kind))
            .map_or("", |row| row.name);
        let run = if run == 1 {
            String::new()
        } else {
            format!("-{run}")
        };
        let file = format!(
            "{}.{}{run}.{name}.pb.gz",
            program_name(),
            std::process::id()
        );
        self.directory.join(file)
    }
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn partial(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().display();
    path.with_file_name(format!(".{name}.part"))
}

/// The file appears whole or not at all. Whoever creates the partial file owns the name, and only then
/// asks `is_ours`.
fn write_whole(profile: &Profile, path: &Path, is_ours: impl FnOnce() -> bool) -> io::Result<()> {
    let partial = partial(path);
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

fn complaint(action: &str, path: &Path, error: &io::Error) -> String {
    format!("spanlock: cannot {action} {path:?}: {error}\n")
}
