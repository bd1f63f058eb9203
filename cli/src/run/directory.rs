//! The directory for a run's files.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{output, source};

pub const REPORT: &str = "report.html";

/// Makes the directory. What an earlier run left in it moves aside, so that it is neither counted nor lost.
pub fn prepare(chosen: Option<&Path>) -> Result<PathBuf> {
    let Some(directory) = chosen else {
        return create_next(Path::new("spanlock"))
            .context("cannot create a directory here: give --out");
    };
    let cannot = |action| format!("cannot {action} {}", directory.display());
    fs::create_dir_all(directory).with_context(|| cannot("create"))?;
    tempfile::tempfile_in(directory).with_context(|| cannot("write in"))?;
    let mut earlier = Vec::from_iter(
        source::profiles_in(directory)?
            .into_iter()
            .map(|(path, _)| path),
    );
    earlier.extend(Some(directory.join(REPORT)).filter(|path| path.is_file()));
    if !earlier.is_empty() {
        let aside = create_next(&directory.join("earlier")).with_context(|| cannot("write in"))?;
        for path in earlier {
            let new = aside.join(path.file_name().unwrap_or_default());
            fs::rename(&path, new).with_context(|| format!("cannot move {}", path.display()))?;
        }
        output::say(format_args!(
            "the earlier profiles are now in {}",
            aside.display()
        ));
    }
    Ok(directory.into())
}

/// Creates the first of `STEM-1`, `STEM-2` and so on that is free.
fn create_next(stem: &Path) -> io::Result<PathBuf> {
    let mut number = 0;
    loop {
        number += 1;
        let mut path = stem.as_os_str().to_owned();
        path.push(format!("-{number}"));
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return created.map(|()| path.into()),
        }
    }
}
