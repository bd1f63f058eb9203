//! Which files the process has code mapped from.
//!
//! This reads `/proc/self/maps`. The loader's list would need its lock, which a forked child may
//! never get, and holds paths that were relative to some earlier working directory.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::os::linux::SMALLEST_PAGE;
use crate::unwind::module::Module;

/// A run of code from one file.
#[derive(Debug, PartialEq)]
pub(super) struct Region {
    pub(super) key: Key,
    pub(super) path: PathBuf,
    /// The path no longer leads to the file that is mapped.
    pub(super) deleted: bool,
    pub(super) is_executable: bool,
}

/// Tells a region from those that were mapped in its place before.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) addresses: Range<u64>,
    pub(super) file_offset: u64,
    inode: u64,
}

/// The executable's regions, which are known even without `/proc`, and then the libraries'.
pub(super) fn all() -> Vec<Region> {
    let read = |path| {
        let lines = (File::open(path).into_iter())
            .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
        Some(Vec::from_iter(lines.filter_map(|line| parse(&line)))).filter(|it| !it.is_empty())
    };
    // The first is empty once the main thread has exited, and emulators imitate only that one.
    let paths = ["/proc/self/maps", "/proc/thread-self/maps"];
    let mut listed = paths.into_iter().find_map(read).unwrap_or_default();
    let mut regions = Vec::new();
    if let Some(executable) = Module::executable() {
        for segment in executable.loaded(libc::PF_X) {
            let code = executable.addresses(segment);
            let slack = code.start % SMALLEST_PAGE;
            let addresses = code.start - slack..code.end.next_multiple_of(SMALLEST_PAGE);
            let overlaps = |region: &mut Region| {
                region.key.addresses.start < code.end && code.start < region.key.addresses.end
            };
            let own = listed.extract_if(.., overlaps).last();
            let (path, deleted) =
                own.map_or_else(|| (executable_path(), false), |own| (own.path, own.deleted));
            let key = Key {
                addresses,
                file_offset: segment.p_offset.saturating_sub(slack),
                inode: 0,
            };
            regions.push(Region {
                key,
                path,
                deleted,
                is_executable: true,
            });
        }
    }
    regions.append(&mut listed);
    regions
}

/// The addresses of all regions.
pub(in crate::export) fn code() -> Vec<Range<u64>> {
    Vec::from_iter(all().into_iter().map(|region| region.key.addresses))
}

fn executable_path() -> PathBuf {
    std::env::current_exe()
        .or_else(|_| std::fs::read_link("/proc/thread-self/exe"))
        .ok()
        .or_else(|| std::env::args_os().next().map(PathBuf::from))
        .unwrap_or_default()
}

/// Reads `start-end permissions offset device inode path`, if it is code that has a path.
fn parse(line: &[u8]) -> Option<Region> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let (range, permissions, offset, _device, inode) =
        (text()?, text()?, text()?, text()?, text()?);
    let path = fields.next()?.trim_ascii_start();
    if !permissions.contains('x') || !(path.starts_with(b"/") || path == b"[vdso]") {
        return None;
    }
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = range.split_once('-')?;
    let before_deletion = path.strip_suffix(b" (deleted)");
    Some(Region {
        key: Key {
            addresses: hex(start)?..hex(end)?,
            file_offset: hex(offset)?,
            inode: inode.parse().ok()?,
        },
        path: OsStr::from_bytes(before_deletion.unwrap_or(path)).into(),
        deleted: before_deletion.is_some(),
        is_executable: false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_from_files_is_listed() {
        let region =
            parse(b"7f00-8f00 r-xp 00026000 fe:01 1317     /opt/my app/\xff.so (deleted)").unwrap();
        assert_eq!(
            region.key,
            Key {
                addresses: 0x7f00..0x8f00,
                file_offset: 0x26000,
                inode: 1317
            }
        );
        assert_eq!(region.path.as_os_str().as_bytes(), b"/opt/my app/\xff.so");
        assert!(region.deleted);
        assert_eq!(
            parse(b"7f00-8f00 r--p 00000000 fe:01 1317     /lib/libc.so.6"),
            None
        );
        assert_eq!(parse(b"7f00-8f00 rwxp 00000000 00:00 0 "), None);
    }
}
