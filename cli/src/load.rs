//! Turns sources into profiles, by the options that the subcommands share.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use regex_lite::Regex;
use spanlock_profiler::export::{Descriptor, KINDS, Symbolized};
use spanlock_report::{Filter, Profile};

use crate::source::{Single, Source};

#[derive(clap::Args, Default)]
pub struct Selection {
    /// The profile to take from a directory or a service
    #[arg(long, ignore_case = true, value_parser = kinds())]
    pub kind: Option<&'static Descriptor>,
    /// The values to show, such as alloc_space [default: the profile's own choice]
    #[arg(long, value_name = "NAME", alias = "sample-index")]
    sample_type: Option<String>,
    /// Keep only the lock with this name
    #[arg(long, value_name = "NAME")]
    lock: Option<String>,
    /// Keep only the stacks with a function whose name contains this
    #[arg(long, value_name = "TEXT")]
    function: Option<String>,
    /// For a URL: collect over the next N seconds, and not since the start
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub seconds: Option<u64>,
    /// Name a stripped program's frames from this unstripped copy; may be repeated
    #[arg(long, value_name = "FILE", value_parser = |path: &str| Ok::<_, String>(Binary::new(path)))]
    binary: Vec<Binary>,
}

#[derive(Clone)]
struct Binary {
    path: PathBuf,
    /// Set once some profile has had its code.
    used: OnceLock<()>,
}

impl Binary {
    fn new(path: &str) -> Self {
        Self {
            path: path.into(),
            used: OnceLock::new(),
        }
    }
}

fn kinds() -> impl TypedValueParser<Value = &'static Descriptor> {
    PossibleValuesParser::new(KINDS.iter().map(|kind| kind.title())).map(|name| kind(&name))
}

/// By a name that is known to be one.
pub fn kind(name: &str) -> &'static Descriptor {
    Descriptor::named(name).expect("it is one of `KINDS`")
}

impl Selection {
    /// A source's one profile, or else all its processes' of the chosen or the `usual` kind, added up.
    pub fn load(&self, source: &Path, usual: &'static Descriptor) -> Result<Profile> {
        let (source, kind) = (Source::parse(source)?, self.kind.unwrap_or(usual));
        let wanted = if let Source::Single(_) = source {
            self.kind
        } else {
            Some(kind)
        };
        let mut sum = None;
        for single in source.of_kind(kind)? {
            let (file, kind) = self.read(&single, wanted)?;
            self.add(&mut sum, &file, kind)
                .with_context(|| single.to_string())?;
        }
        let mut profile =
            sum.ok_or_else(|| anyhow!("{source} has no file that ends in {}.pb.gz", kind.title()))?;
        self.filter(&mut profile);
        Ok(profile)
    }

    /// One file with its names, as the kind that is `wanted` if any.
    pub fn read(
        &self,
        single: &Single,
        wanted: Option<&'static Descriptor>,
    ) -> Result<(Symbolized, Option<&'static Descriptor>)> {
        let (mut file, kind) = single.read(self.seconds)?;
        if let Some(wanted) = wanted {
            let has_its_values = file.sample_types().contains(&wanted.default_sample_type());
            let is_like = kind.is_none_or(|kind| kind.stored_as() == wanted.stored_as());
            let is = kind.map_or(file.sample_types()[file.default_type()].0, |kind| {
                kind.title()
            });
            ensure!(
                has_its_values && is_like,
                "{single} is a profile of {is}, not of {}",
                wanted.title()
            );
        }
        for binary in &self.binary {
            if file
                .name_from(&binary.path)
                .with_context(|| binary.path.display().to_string())?
            {
                _ = binary.used.set(());
            }
        }
        Ok((file, wanted.or(kind)))
    }

    /// Adds a file to a profile, which it begins if there is none.
    pub fn add(
        &self,
        sum: &mut Option<Profile>,
        file: &Symbolized,
        kind: Option<&'static Descriptor>,
    ) -> Result<()> {
        let types = file.sample_types();
        let usual = kind.map_or(types[file.default_type()], |kind| {
            kind.default_sample_type()
        });
        let name = self.sample_type.as_deref().unwrap_or(usual.0);
        let Some(index) = types.iter().position(|&(it, _)| it == name) else {
            let names = Vec::from_iter(types.iter().map(|&(name, _)| name)).join(", ");
            bail!("there is no sample type {name}, only {names}");
        };
        // pprof also does without an expression that it cannot compile.
        let [drop, keep] = file.frames_to_drop_and_keep().map(|pattern| {
            (!pattern.is_empty()).then(|| Regex::new(&format!("^(?:{pattern})$")).ok())?
        });
        let is_dropped = drop.map(|drop| {
            move |name: &str| {
                drop.is_match(name) && !keep.as_ref().is_some_and(|it| it.is_match(name))
            }
        });
        let profile = sum.get_or_insert_with(|| Profile::new(kind, types[index]));
        profile.add(file, index, is_dropped.as_ref().map(|it| it as _));
        Ok(())
    }

    /// Call when all its files are added.
    pub fn filter(&self, profile: &mut Profile) {
        profile.count_forks_once();
        let (lock, function, was_empty) =
            (self.lock.clone(), self.function.clone(), profile.is_empty());
        profile.apply(&Filter { lock, function });
        if profile.is_empty() && !was_empty {
            profile.notes.push("no sample passes the filter".into());
        }
    }

    /// Call when all is loaded. A binary of another build would give wrong names, and has given none.
    pub fn finish(&self) -> Result<()> {
        match self
            .binary
            .iter()
            .find(|binary| binary.used.get().is_none())
        {
            Some(Binary { path, .. }) => bail!(
                "{} is not of the build that was profiled: its build ID differs",
                path.display()
            ),
            None => Ok(()),
        }
    }
}
