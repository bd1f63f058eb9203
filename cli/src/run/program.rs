//! Tells beforehand whether the loader will put the library into a program.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The programs that it starts may still be profiled.
    Static,
    SetId,
    /// Its loader would fail on the library, and perhaps refuse to start it.
    Foreign,
}

/// The file that `execvp` would run.
pub fn find(program: &OsStr) -> io::Result<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return Path::new(program).metadata().map(|_| program.into());
    }
    let path = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    let mut candidates = env::split_paths(&path).map(|directory| directory.join(program));
    let is_program = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0)
    };
    candidates
        .find(is_program)
        .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "it is not in PATH"))
}

/// For a script, its interpreter's. What cannot be read has none that is known.
pub fn obstacle(path: &Path) -> Option<Obstacle> {
    let path = interpreter(path).unwrap_or_else(|| path.into());
    let status = path.metadata().ok().filter(|it| it.is_file())?;
    // SAFETY: these calls take nothing, and cannot fail.
    let (user, group) = unsafe { (libc::getuid(), libc::getgid()) };
    let changes = |bit, own, owner| status.mode() & bit != 0 && own != owner;
    if changes(libc::S_ISUID, user, status.uid()) || changes(libc::S_ISGID, group, status.gid()) {
        return Some(Obstacle::SetId);
    }
    let is_musl = |loader: &Path| loader.to_string_lossy().contains("musl");
    let (machine, loader) = linkage(&path)?;
    match (loader, linkage(Path::new("/proc/self/exe"))?) {
        (Some(loader), (ours, Some(our_loader))) => (machine != ours
            || is_musl(&loader) != is_musl(&our_loader))
        .then_some(Obstacle::Foreign),
        _ => Some(Obstacle::Static),
    }
}

fn interpreter(script: &Path) -> Option<PathBuf> {
    let mut line = Vec::new();
    let file = script.is_file().then(|| File::open(script).ok())??;
    BufReader::new(file.take(256))
        .read_until(b'\n', &mut line)
        .ok()?;
    let mut words = line
        .strip_prefix(b"#!")?
        .trim_ascii()
        .split(u8::is_ascii_whitespace);
    Some(OsStr::from_bytes(words.next()?).into())
}

/// The processor that a 64-bit ELF file is for, and its loader.
fn linkage(path: &Path) -> Option<(impl PartialEq + use<>, Option<PathBuf>)> {
    let data = &ReadCache::new(File::open(path).ok()?);
    let header = FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let mut segments = header.program_headers(endian, data).ok()?.iter();
    let loader = segments.find_map(|it| it.interpreter(endian, data).ok()?);
    Some((
        header.e_machine(endian),
        loader.map(|it| OsStr::from_bytes(it).into()),
    ))
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Static => "it is statically linked",
            Self::SetId => "it is set-user-ID or set-group-ID",
            Self::Foreign => "it is for another C library or processor",
        })
    }
}
