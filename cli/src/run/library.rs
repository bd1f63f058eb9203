//! The preloaded library, which this program has inside it.

use std::ffi::{CString, OsString};
use std::fs::{self, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, mem};

use anyhow::{Context, Result};
use tempfile::{NamedTempFile, TempDir};

static BYTES: Option<&[u8]> = spanlock_embed::preload!();
const NAME: &str = "libspanlock_preload.so";

/// The library as a file.
pub struct Library {
    path: PathBuf,
    _temporary: Option<TempDir>,
}

impl Library {
    /// In the user's cache it outlasts this run, as the program's children may. Without a cache that can
    /// be used, it lasts until this is dropped.
    pub fn unpack() -> Result<Self> {
        let bytes = BYTES.context(
            "this build has no library to preload: it needs a target with shared libraries",
        )?;
        let cached = cache(bytes).and_then(|directory| write_in(&directory, bytes).ok());
        if let Some(path) = cached {
            return Ok(Self {
                path,
                _temporary: None,
            });
        }
        let temporary = || {
            let mut builder = tempfile::Builder::new();
            let directory = builder
                .prefix("spanlock-")
                .permissions(Permissions::from_mode(0o755))
                .tempdir()?;
            let path = write_in(&std::path::absolute(directory.path())?, bytes)?;
            io::Result::Ok(Self {
                path,
                _temporary: Some(directory),
            })
        };
        temporary().with_context(|| {
            format!(
                "cannot put the library in {}: set TMPDIR",
                env::temp_dir().display()
            )
        })
    }

    /// A value for `LD_PRELOAD`. A run within a run has the library once.
    pub fn before(&self, others: Option<OsString>) -> OsString {
        let mut value = self.path.clone().into_os_string();
        let others = others.unwrap_or_default();
        for other in others.as_bytes().split(is_separator) {
            if !other.is_empty() && !other.ends_with(NAME.as_bytes()) {
                value.extend([":".as_ref(), std::ffi::OsStr::from_bytes(other)]);
            }
        }
        value
    }
}

/// The loader has no way to quote these.
fn is_separator(byte: &u8) -> bool {
    b" :".contains(byte)
}

/// Under `sudo -E` the home is another user's, who could swap the file.
fn cache(bytes: &[u8]) -> Option<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|it| it.is_absolute());
    let cache = chosen.or_else(|| Some(env::home_dir()?.join(".cache")))?;
    let owner = cache.ancestors().find_map(|it| it.metadata().ok())?.uid();
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    // SAFETY: the call takes nothing, and cannot fail.
    let is_own = owner == unsafe { libc::geteuid() } && cache.is_absolute();
    is_own.then(|| cache.join(format!("spanlock/preload-{:016x}", hasher.finish())))
}

fn write_in(directory: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
    let path = directory.join(NAME);
    if path
        .as_os_str()
        .as_bytes()
        .iter()
        .any(|byte| is_separator(byte) || *byte == b'$')
    {
        return Err(io::Error::other(
            "the loader cannot take a path with a space, a colon or a dollar sign",
        ));
    }
    fs::create_dir_all(directory)?;
    if forbids_programs(directory) {
        return Err(io::Error::other("it is mounted with noexec"));
    }
    if fs::read(&path).ok().as_deref() != Some(bytes) {
        // Another run may have the old one mapped.
        let mut new = NamedTempFile::new_in(directory)?;
        new.write_all(bytes)?;
        new.as_file()
            .set_permissions(Permissions::from_mode(0o644))?;
        new.persist(&path)?;
    }
    Ok(path)
}

fn forbids_programs(directory: &Path) -> bool {
    CString::new(directory.as_os_str().as_bytes()).is_ok_and(|path| {
        // SAFETY: zeros are a valid `statvfs`, and the path is a C string.
        unsafe {
            let mut status: libc::statvfs = mem::zeroed();
            libc::statvfs(path.as_ptr(), &mut status) == 0 && status.f_flag & libc::ST_NOEXEC != 0
        }
    })
}
