//! What the user names: a file, a directory, a URL or standard input.

use std::fmt;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use spanlock_profiler::export::{Descriptor, Symbolized};

use crate::http::Url;

/// Holds one profile.
#[derive(Clone)]
pub enum Single {
    File(PathBuf),
    Url(Url),
    Input,
}

pub enum Source {
    Single(Single),
    Directory(PathBuf),
    Service(Url),
}

impl Source {
    /// `HOST:PORT` is a URL too, unless there is such a file.
    pub fn parse(path: &Path) -> Result<Self> {
        let text = path.to_string_lossy();
        let authority = text.split('/').next().and_then(|it| it.rsplit_once(':'));
        let url = match authority.filter(|(_, port)| port.parse::<u16>().is_ok()) {
            _ if text == "-" => return Ok(Self::Single(Single::Input)),
            _ if path.is_dir() => return Ok(Self::Directory(path.into())),
            _ if path.exists() => None,
            _ if text.contains("://") => Some(text.trim().to_owned()),
            Some(("", _)) => Some(format!("http://127.0.0.1{text}")),
            Some(_) => Some(format!("http://{text}")),
            None => None,
        };
        Ok(match url.map(|url| Url::parse(&url)).transpose()? {
            Some(url) if url.is_service() => Self::Service(url),
            Some(url) => Self::Single(Single::Url(url)),
            None => Self::Single(Single::File(path.into())),
        })
    }

    /// The places that have its profile of a kind. A single one is whatever it is.
    pub fn of_kind(&self, kind: &'static Descriptor) -> Result<Vec<Single>> {
        Ok(match self {
            Self::Single(single) => vec![single.clone()],
            Self::Service(url) => vec![Single::Url(url.of_kind(kind)?)],
            Self::Directory(path) => {
                let mut files = profiles_in(path)?;
                let has_own = files.iter().any(|(_, it)| *it == kind);
                files.retain(|&(_, it)| {
                    Some(it)
                        == if has_own {
                            Some(kind)
                        } else {
                            kind.stored_as()
                        }
                });
                files
                    .into_iter()
                    .map(|(path, _)| Single::File(path))
                    .collect()
            }
        })
    }
}

/// The files that end in `KIND.pb.gz`, in the order of their names.
pub fn profiles_in(directory: &Path) -> Result<Vec<(PathBuf, &'static Descriptor)>> {
    let entries = fs::read_dir(directory).with_context(|| directory.display().to_string())?;
    let mut files = Vec::from_iter(entries.flatten().filter_map(|entry| {
        let name = entry.file_name();
        let kind = name
            .to_string_lossy()
            .strip_suffix(".pb.gz")?
            .rsplit('.')
            .next()
            .and_then(Descriptor::named);
        Some((entry.path(), kind?))
    }));
    files.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(files)
}

impl Single {
    /// The profile, and its kind where that is known.
    pub fn read(&self, seconds: Option<u64>) -> Result<(Symbolized, Option<&'static Descriptor>)> {
        let read = || {
            ensure!(
                seconds.is_none() || matches!(self, Self::Url(_)),
                "--seconds needs a URL"
            );
            Ok(match self {
                Self::Url(url) => (url.fetch(seconds)?, url.name().into()),
                Self::Input => (Symbolized::read_pprof(io::stdin().lock())?, "".into()),
                Self::File(path) => {
                    let name = path.file_name().unwrap_or_default().to_string_lossy();
                    (Symbolized::read_pprof(File::open(path)?)?, name)
                }
            })
        };
        let (file, name) = read().with_context(|| self.to_string())?;
        let kind = file.kind(&name);
        Ok((file, kind))
    }
}

impl fmt::Display for Single {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Url(url) => url.fmt(f),
            Self::Input => f.write_str("standard input"),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Single(single) => single.fmt(f),
            Self::Directory(path) => path.display().fmt(f),
            Self::Service(url) => url.fmt(f),
        }
    }
}
