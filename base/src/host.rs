//! The small text files in which Linux describes the host and the process, read without allocating.

use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

/// The longest path, and the longest line. Kubernetes's cgroups take about a third of it.
const LONGEST: usize = 1024;

/// Null, or a box that is never freed.
static ROOT: AtomicPtr<Path> = AtomicPtr::new(null_mut());

/// For tests: from now on the files are looked for under `directory`.
pub fn set_root(directory: &std::path::Path) {
    let mut root = Path::EMPTY;
    root.extend(directory.as_os_str().as_encoded_bytes().iter().copied());
    ROOT.store(Box::into_raw(Box::new(root)), Release);
}

/// A path on the stack, which may be a small one: lend it, and do not move it. One that has become too long
/// names no file.
#[derive(Clone, Copy)]
pub struct Path {
    bytes: [u8; LONGEST],
    len: usize,
}

impl Path {
    const EMPTY: Self = Self {
        bytes: [0; _],
        len: 0,
    };

    /// Where the host's absolute paths begin.
    pub fn root() -> Self {
        // SAFETY: it is null, or a box that is never freed. Acquire: pairs with the store in `set_root`.
        let root = unsafe { ROOT.load(Acquire).as_ref() };
        *root.unwrap_or(&Self::EMPTY)
    }

    /// Appends to it.
    pub fn extend(&mut self, bytes: impl IntoIterator<Item = u8>) {
        for byte in bytes {
            if let Some(place) = self.bytes.get_mut(self.len) {
                (*place, self.len) = (byte, self.len + 1);
            }
        }
    }

    /// Its length in bytes.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Goes up one directory, unless that would leave less than `least` bytes.
    pub(crate) fn pop(&mut self, least: usize) -> bool {
        let slash = self.bytes.iter().take(self.len).rposition(|&it| it == b'/');
        let shorter = slash.filter(|&len| len >= least);
        shorter.map(|len| self.len = len).is_some()
    }

    /// The file `name` in this directory.
    pub(crate) fn open(&mut self, name: &str) -> Option<File> {
        let len = self.len;
        self.extend([b'/'].into_iter().chain(name.bytes()).chain([0]));
        let file = self.bytes.get(..self.len).and_then(File::open);
        self.len = len;
        file
    }

    /// What `parse` makes of the first line that it accepts, of the file `name` in this directory. Lines
    /// that are too long are passed over.
    pub fn find<T>(&mut self, name: &str, parse: impl FnMut(&[u8]) -> Option<T>) -> Option<T> {
        self.open(name)?.find(parse)
    }

    /// The number that follows `key` at the start of a line.
    pub fn number(&mut self, name: &str, key: &str) -> Option<usize> {
        self.find(name, |line| number(line, key))
    }
}

impl File {
    pub(crate) fn find<T>(&self, mut parse: impl FnMut(&[u8]) -> Option<T>) -> Option<T> {
        let (mut kept, mut skipping) = (0, false);
        let mut buffer = [0; LONGEST];
        loop {
            let read = self.read(buffer.get_mut(kept..)?)?;
            let mut lines = buffer.get(..kept + read)?.split(|&byte| byte == b'\n');
            let unfinished = if read == 0 {
                0
            } else {
                lines.next_back()?.len()
            };
            let mut whole = lines.filter(|_| !std::mem::take(&mut skipping));
            let found = whole.find_map(&mut parse);
            if found.is_some() || read == 0 {
                return found;
            }
            buffer.copy_within(kept + read - unfinished..kept + read, 0);
            skipping |= unfinished == LONGEST;
            kept = unfinished % LONGEST;
        }
    }
}

pub(crate) fn number(line: &[u8], key: &str) -> Option<usize> {
    let rest = str::from_utf8(line.strip_prefix(key.as_bytes())?).ok()?;
    rest.split_ascii_whitespace().next()?.parse().ok()
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) struct File(libc::c_long);

// The calls are made directly, since libc's are points of cancellation and often interposed.
#[cfg(target_os = "linux")]
impl File {
    fn open(path: &[u8]) -> Option<Self> {
        let path = std::ffi::CStr::from_bytes_with_nul(path).ok()?.as_ptr();
        let flags = libc::O_RDONLY | libc::O_CLOEXEC;
        // SAFETY: the path is a C string.
        let open = || unsafe { libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path, flags) };
        Some(crate::errno::keep(open))
            .filter(|&file| file >= 0)
            .map(Self)
    }

    fn read(&self, buffer: &mut [u8]) -> Option<usize> {
        let (start, len) = (buffer.as_mut_ptr(), buffer.len());
        // SAFETY: the pointer and the length are those of a slice.
        let read =
            crate::errno::keep(|| unsafe { libc::syscall(libc::SYS_read, self.0, start, len) });
        read.try_into().ok()
    }
}

#[cfg(target_os = "linux")]
impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        crate::errno::keep(|| unsafe { libc::syscall(libc::SYS_close, self.0) });
    }
}

#[cfg(not(target_os = "linux"))]
impl File {
    fn open(_: &[u8]) -> Option<Self> {
        None
    }

    fn read(&self, _: &mut [u8]) -> Option<usize> {
        None
    }
}

#[cfg(all(test, target_os = "linux"))]
pub(crate) mod tests {
    use super::*;

    /// A directory with these files, and its path.
    pub(crate) fn tree(files: &[(&str, &str)]) -> (tempfile::TempDir, Path) {
        let (directory, mut path) = (tempfile::tempdir().unwrap(), Path::EMPTY);
        for (name, text) in files {
            let file = directory.path().join(name);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, text).unwrap();
        }
        path.extend(directory.path().to_str().unwrap().bytes());
        (directory, path)
    }

    #[test]
    fn every_line_that_fits_is_seen_once_wherever_the_reads_end() {
        for long in (0..3 * LONGEST).step_by(7).chain(LONGEST - 3..LONGEST + 3) {
            let lines = [
                "first".into(),
                "x".repeat(long),
                "y".repeat(700),
                "last".into(),
            ];
            let (_directory, mut path) = tree(&[("file", &lines.join("\n"))]);
            let mut seen = Vec::new();
            path.find("file", |line| {
                seen.push(String::from_utf8(line.into()).unwrap());
                None::<()>
            });
            assert!(lines.iter().filter(|line| line.len() < LONGEST).eq(&seen));
        }
    }

    #[test]
    fn a_path_that_is_too_long_names_no_file() {
        let (_directory, mut path) = tree(&[("n", "size: 12 kB")]);
        assert_eq!(path.number("n", "size:"), Some(12));
        path.extend([b'/'; LONGEST].into_iter().skip(path.len() + 2));
        assert_eq!(path.number("n-and-more", "size:"), None);
    }
}
