//! Finds the file that a program's or library's debug info was moved to, in the places where gdb looks.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object};

pub(super) type Elf<'a> = ElfFile64<'a, LittleEndian>;

/// Where the system's packages put debug info.
pub(super) const SYSTEM_ROOT: &str = "/usr/lib/debug";

/// Shows `visit` the file at `path`, if it is ELF.
pub(super) fn with_elf<T>(path: &Path, visit: impl FnOnce(&Elf) -> Option<T>) -> Option<T> {
    // SAFETY: it holds a program, a library or their debug info. None of those is changed in place.
    let bytes = unsafe { Mmap::map(&open(path)?) }.ok()?;
    visit(&Elf::parse(&*bytes).ok()?)
}

/// Opening a FIFO would wait for ever.
fn open(path: &Path) -> Option<File> {
    path.is_file().then(|| File::open(path).ok())?
}

/// The debug file of `file`, which was loaded from `path`. One from another build is passed over.
pub(super) fn find(file: &Elf, path: &Path, root: &Path) -> Option<PathBuf> {
    let by_id = || {
        let id = file.build_id().ok()??;
        path_for_id(id, root).filter(|path| has_id(path, id))
    };
    by_id().or_else(|| {
        let (name, checksum) = file.gnu_debuglink().ok()??;
        let beside = path.parent()?;
        let mirrored = root.join(beside.strip_prefix("/").unwrap_or(beside));
        let directories = [beside.to_owned(), beside.join(".debug"), mirrored].into_iter();
        let mut paths = directories.map(|directory| directory.join(OsStr::from_bytes(name)));
        paths.find(|path| checksum_of(path) == Some(checksum))
    })
}

/// The file that `dwz` moved a part of the debug info at `path` to, which packages share.
pub(super) fn supplement(path: &Path, root: &Path) -> Option<PathBuf> {
    with_elf(path, |file| {
        let (name, id) = file.gnu_debugaltlink().ok()??;
        let named = path
            .canonicalize()
            .ok()?
            .parent()?
            .join(OsStr::from_bytes(name));
        let mut paths = [named].into_iter().chain(path_for_id(id, root));
        paths.find(|path| has_id(path, id))
    })
}

pub(super) fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn path_for_id(id: &[u8], root: &Path) -> Option<PathBuf> {
    let (first, rest) = id.split_at_checked(1)?;
    let [first, rest] = [first, rest].map(hexadecimal);
    Some(root.join(format!(".build-id/{first}/{rest}.debug")))
}

fn has_id(path: &Path, id: &[u8]) -> bool {
    with_elf(path, |file| Some(file.build_id().ok()?? == id)) == Some(true)
}

fn checksum_of(path: &Path) -> Option<u32> {
    let mut reader = flate2::CrcReader::new(open(path)?);
    io::copy(&mut reader, &mut io::sink()).ok()?;
    Some(reader.crc().sum())
}

#[cfg(all(test, target_env = "gnu"))]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_file_is_found_by_build_id_only_if_it_has_that_id() {
        let program = std::env::current_exe().unwrap();
        let root = program.with_extension(format!("debug-{}", std::process::id()));
        with_elf(&program, |file| {
            let id = hexadecimal(file.build_id().unwrap().unwrap());
            let place = root.join(format!(".build-id/{}/{}.debug", &id[..2], &id[2..]));
            fs::create_dir_all(place.parent().unwrap()).unwrap();
            for (target, is_right) in [(Path::new("/bin/sh"), false), (&program, true)] {
                symlink(target, &place).unwrap();
                assert_eq!(find(file, &program, &root), is_right.then(|| place.clone()));
                fs::remove_file(&place).unwrap();
            }
            fs::remove_dir_all(&root).ok()
        })
        .unwrap();
    }
}
