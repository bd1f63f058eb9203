//! Which files are a user's workloads. The driver and the workers' build must agree on it.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// The name and path of each `NAME.rs` in `directory`, by name. Editors' hidden files are left out.
pub fn custom_workloads(directory: &Path) -> io::Result<Vec<(String, PathBuf)>> {
    let mut workloads = Vec::new();
    if directory.exists() {
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            let file_name = entry.file_name();
            let name = file_name.to_str().and_then(|name| name.strip_suffix(".rs"));
            if let Some(name) = name.filter(|name| !name.starts_with('.')) {
                workloads.push((name.to_owned(), entry.path()));
            }
        }
    }
    workloads.sort();
    Ok(workloads)
}
