//! `spanlock report`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use spanlock_profiler::export::{Descriptor, KINDS, Scope, Symbolized};
use spanlock_report::{FlameGraph, Links, Profile, SCRIPT, attribute, page, views};

use crate::http::Url;
use crate::load::Selection;
use crate::output;
use crate::source::{Single, Source};

const MOST_LOCKS: usize = 20;
const MOST_FUNCTIONS: usize = 5;

#[derive(clap::Args)]
pub struct Report {
    /// The profiles. Those of one kind are added up
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// The page to write, or - for standard output
    #[arg(short, long, value_name = "FILE.html")]
    output: PathBuf,
    /// Keep the runtime's frames in the flame graphs
    #[arg(long)]
    all_frames: bool,
    #[command(flatten)]
    selection: Selection,
}

impl Report {
    pub fn run(self) -> Result<ExitCode> {
        let sources = Result::<Vec<_>>::from_iter(self.sources.iter().map(|it| Source::parse(it)))?;
        let mut sums = Sums::new(&self.selection);
        sources
            .iter()
            .try_for_each(|source| sums.add_source(source))?;
        self.selection.finish()?;
        let subject = Vec::from_iter(sources.iter().map(ToString::to_string)).join(", ");
        let html = html(&subject, &sums.finish(), self.all_frames);
        if self.output == Path::new("-") {
            output::print(&html)?;
        } else {
            let is_profile = fs::File::open(&self.output)
                .is_ok_and(|it| self.output.is_file() && Symbolized::read_pprof(it).is_ok());
            ensure!(
                !is_profile,
                "{} is a profile, and would be overwritten",
                self.output.display()
            );
            save(&self.output, &html)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// One profile for each kind.
pub struct Sums<'a> {
    selection: &'a Selection,
    profiles: Vec<Option<Profile>>,
}

impl<'a> Sums<'a> {
    pub fn new(selection: &'a Selection) -> Self {
        Self {
            selection,
            profiles: Vec::new(),
        }
    }

    fn kinds(&self) -> impl Iterator<Item = &'static Descriptor> + use<> {
        let chosen = self.selection.kind;
        KINDS
            .iter()
            .copied()
            .filter(move |&kind| chosen.is_none_or(|it| it == kind))
    }

    fn add_source(&mut self, source: &Source) -> Result<()> {
        match source {
            Source::Single(single) => self.add_single(single, self.selection.kind),
            Source::Service(url) => self.add_service(url),
            Source::Directory(_) => {
                let mut has_any = false;
                for kind in self.kinds() {
                    for single in source.of_kind(kind)? {
                        self.add_single(&single, Some(kind))?;
                        has_any = true;
                    }
                }
                let name = self.selection.kind.map_or("KIND", Descriptor::title);
                ensure!(has_any, "{source} has no file that ends in {name}.pb.gz");
                Ok(())
            }
        }
    }

    pub fn add_single(
        &mut self,
        single: &Single,
        wanted: Option<&'static Descriptor>,
    ) -> Result<()> {
        let (file, kind) = self.selection.read(single, wanted)?;
        self.add(&file, kind).with_context(|| single.to_string())
    }

    /// All are fetched at once, so that they cover the same window. A service need not have every kind.
    fn add_service(&mut self, url: &Url) -> Result<()> {
        let selection = self.selection;
        let suits = |kind: &&Descriptor| match kind.scope {
            _ if selection.kind.is_some() => true,
            Scope::Window => selection.seconds.is_some(),
            Scope::Past | Scope::Instant => selection.seconds.is_none(),
            Scope::SinceStart | Scope::Level => true,
        };
        let fetch = |kind| selection.read(&Single::Url(url.of_kind(kind)?), Some(kind));
        let answers = thread::scope(|scope| {
            let threads = Vec::from_iter(
                self.kinds()
                    .filter(suits)
                    .map(|kind| scope.spawn(move || fetch(kind))),
            );
            Vec::from_iter(
                threads
                    .into_iter()
                    .map(|it| it.join().unwrap_or_else(|_| Err(anyhow!("a fetch failed")))),
            )
        });
        let has_any = answers.iter().any(Result::is_ok);
        for answer in answers {
            match answer {
                Ok((file, kind)) => self.add(&file, kind)?,
                Err(error) if has_any => output::say(format_args!("left out {error:#}")),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn add(&mut self, file: &Symbolized, kind: Option<&'static Descriptor>) -> Result<()> {
        let (name, unit) = file.sample_types()[file.default_type()];
        let new = Profile::new(kind, (name, unit));
        let is_same = |it: &Profile| {
            it.kind == kind && (kind.is_some() || it.sample_type == name && it.unit == new.unit)
        };
        let known = self
            .profiles
            .iter()
            .position(|it| it.as_ref().is_some_and(is_same));
        let index = known.unwrap_or_else(|| {
            self.profiles.push(None);
            self.profiles.len() - 1
        });
        self.selection.add(&mut self.profiles[index], file, kind)
    }

    /// In the order of the server's index.
    pub fn finish(self) -> Vec<Profile> {
        let mut profiles = Vec::from_iter(self.profiles.into_iter().flatten());
        for profile in &mut profiles {
            profile.drop_idle_workers();
            self.selection.filter(profile);
        }
        profiles.sort_by_key(|it| {
            KINDS
                .iter()
                .position(|&kind| Some(kind) == it.kind)
                .unwrap_or(usize::MAX)
        });
        profiles
    }
}

pub fn html(subject: &str, profiles: &[Profile], all_frames: bool) -> String {
    let named = |name| {
        profiles
            .iter()
            .find(|it| it.name() == name && !it.is_empty())
    };
    let mut content = String::new();
    if let Some(waits) = named("block").or(named("mutex")) {
        content += &page::heading(
            "Locks",
            &format!("{} waited", waits.unit.show(waits.total())),
        );
        content += &views::locks(waits, named("mutex").unwrap_or(waits), None, MOST_LOCKS)
            .html(Links::SamePage);
    }
    for profile in profiles {
        let (name, about) = (
            profile.name(),
            profile.kind.map_or(profile.name(), |kind| kind.about),
        );
        content += &page::heading(about, &profile.headline());
        content += &views::leaves(profile, MOST_FUNCTIONS).html(Links::SamePage);
        content += &page::notes(profile);
        let graph = (!profile.is_empty()).then(|| {
            FlameGraph {
                profile,
                all_frames,
            }
            .element()
        });
        content += &format!(
            "<div id=\"{}\">{}</div>\n",
            attribute(name),
            graph.unwrap_or_default()
        );
    }
    if profiles.is_empty() {
        content += "<p>No profile was written.\n";
    }
    let links = Vec::from_iter(
        profiles
            .iter()
            .map(|it| (format!("#{}", it.name()), it.name())),
    );
    page::document(
        "Report",
        subject,
        &links,
        &format!("{content}<script>\n{SCRIPT}</script>\n"),
    )
}

/// A page that is there already is replaced only by a whole one.
pub fn save(path: &Path, html: &str) -> Result<()> {
    let write = || {
        // A new file gets the usual permissions this way, and a device or a link is written through.
        let Some(old) = path.symlink_metadata().ok().filter(fs::Metadata::is_file) else {
            return fs::write(path, html);
        };
        let mut new =
            tempfile::NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))?;
        new.write_all(html.as_bytes())?;
        new.as_file().set_permissions(old.permissions())?;
        Ok(new.persist(path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
