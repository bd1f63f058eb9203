//! A profile: the samples of one kind. Their addresses get names only when it is written.

use std::fmt;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::time::Duration;

use spanlock_base::limit;

use super::kinds::{self, Descriptor, KINDS, Kind, Source, Subject};
use super::samples::{Label, Samples};
use super::symbolized::Symbolized;
use super::totals::{self, Sample, Total};
use super::{idle, symbolizer, text};
use crate::record::thread::unrecorded;

/// What [`snapshot`] returns: stacks, and the totals charged to each.
///
/// `Display` shows the heaviest stacks, with files and lines where the program has debug info.
#[derive(Clone)]
pub struct Profile {
    kind: &'static Descriptor,
    samples: Samples,
}

/// Takes a profile, with totals since the process began. No other thread is stopped.
pub fn snapshot(kind: Kind) -> Profile {
    let Profile { kind, samples } = snapshot_for_file(kind);
    let samples = unrecorded(|| samples.without_marks());
    Profile { kind, samples }
}

/// The same, with a frame that marks what a forked child has inherited.
pub(super) fn snapshot_for_file(kind: Kind) -> Profile {
    let row = KINDS.iter().find(|row| row.kind == Some(kind));
    let Some(
        &kind @ Descriptor {
            source: Source::Snapshot(read),
            ..
        },
    ) = row
    else {
        unreachable!("every `Kind` has a row with a snapshot")
    };
    let samples = unrecorded(read);
    Profile { kind, samples }
}

/// Takes a profile of any kind: of the coming `window` if there is one, and otherwise a snapshot.
/// `sleep` waits for the time that it is given, which may be zero, and returns false to cancel.
///
/// # Errors
/// `Interrupted` if it is cancelled, and those of [`cpu`].
pub fn collect(
    kind: &'static Descriptor,
    window: Option<Duration>,
    sleep: &dyn Fn(Duration) -> bool,
) -> io::Result<Profile> {
    /// For a kind that has no snapshot. It is Go's, which the pprof client's timeout allows for.
    const DEFAULT_WINDOW: Duration = Duration::from_secs(30);
    let samples = unrecorded(|| match (&kind.source, window) {
        (Source::Snapshot(read), None) => Ok(read().without_marks()),
        (Source::Snapshot(read), Some(window)) => {
            let before = read();
            let change = sleep(window).then(|| read().since(&before).without_marks());
            change.ok_or(ErrorKind::Interrupted.into())
        }
        (Source::Window(record), _) => {
            record(window.unwrap_or(DEFAULT_WINDOW), &|| !sleep(Duration::ZERO))
        }
    })?;
    Ok(Profile { kind, samples })
}

/// Samples the process's running threads for `duration`. Up to four collections can run at once.
///
/// # Errors
/// `Interrupted` as soon as `cancelled` returns true. `ResourceBusy` if too many collections are
/// running, or if the program has a `SIGPROF` handler of its own. `Unsupported` without the `cpu`
/// feature, and on targets where a signal handler cannot take a stack.
pub fn cpu(duration: Duration, cancelled: &dyn Fn() -> bool) -> io::Result<Profile> {
    collect(&kinds::CPU, Some(duration), &|_| !cancelled())
}

/// Names the addresses of a profile for people to read, after which it needs neither the process nor its files.
/// The smallest stacks of a huge one are folded into one.
pub fn symbolize(profile: &Profile) -> Symbolized {
    /// Drawing takes a few times the text's length, and no browser likes more.
    const TEXT_BYTES: RangeInclusive<usize> = 256 << 10..=16 << 20;
    let most_bytes = (limit::read().left / 16).clamp(*TEXT_BYTES.start(), *TEXT_BYTES.end());
    unrecorded(|| profile.for_people(|_| true, most_bytes))
}

/// Writes the stacks in the text format of Go's `debug=1`, with values that are already scaled.
///
/// # Errors
/// Those of the writer.
pub fn write_text(profile: &Profile, writer: impl io::Write) -> io::Result<()> {
    unrecorded(|| text::write_legacy(profile.kind, &symbolize(profile), writer))
}

impl Profile {
    pub(super) fn is_empty(&self) -> bool {
        self.samples.rows.is_empty()
    }

    fn for_people(&self, keep: fn(&Label) -> bool, most_bytes: usize) -> Symbolized {
        let is_events = self.kind.subject == Subject::Events;
        let busy = is_events.then(|| idle::without_idle_workers(&self.samples));
        symbolizer::for_people(
            self.kind,
            busy.as_ref().unwrap_or(&self.samples),
            keep,
            most_bytes,
        )
    }

    /// What happened between an `earlier` snapshot and this one.
    ///
    /// Stacks that did not change are left out. Memory in use can fall, so those values can be negative.
    ///
    /// # Panics
    /// If the two are of different kinds.
    #[must_use]
    #[track_caller]
    pub fn since(&self, earlier: &Profile) -> Profile {
        let (kind, other) = (self.kind, earlier.kind);
        assert!(
            kind.name == other.name,
            "cannot subtract a {other:?} profile from a {kind:?} profile"
        );
        self.with(|samples| samples.since(&earlier.samples))
    }

    /// The sum of its samples.
    ///
    /// It is an estimate, since short waits and small blocks are sampled: leave a budget some room.
    #[must_use]
    pub fn total(&self) -> Total {
        totals::total(self.kind, &self.samples)
    }

    /// Its stacks, the heaviest first. This looks up their names, as [`write_pprof`](Self::write_pprof) does.
    #[must_use]
    pub fn samples(&self) -> Vec<Sample> {
        unrecorded(|| {
            let named = symbolizer::for_people(self.kind, &self.samples, is_lock, usize::MAX);
            totals::samples(self.kind, &named)
        })
    }

    /// Only the samples of the locks with this name. For other libraries' locks, that is their kind, such
    /// as `std::sync::Mutex`.
    #[must_use]
    pub fn for_lock(&self, name: &str) -> Profile {
        self.with(|samples| totals::of_lock(samples, name))
    }

    /// Only the samples with a function anywhere on their stack whose name contains `text`.
    #[must_use]
    pub fn for_function(&self, text: &str) -> Profile {
        self.with(|samples| totals::of_function(samples, text))
    }

    fn with(&self, change: impl FnOnce(&Samples) -> Samples) -> Profile {
        let (kind, samples) = (self.kind, unrecorded(|| change(&self.samples)));
        Profile { kind, samples }
    }

    /// Writes the profile in pprof's format, gzipped, and flushes the writer.
    ///
    /// Names, files and lines are included, so it can be read on a machine without the program. The
    /// first call reads the program's debug info; later ones reuse the names that it found.
    ///
    /// # Errors
    /// Those of the writer.
    pub fn write_pprof(&self, writer: impl io::Write) -> io::Result<()> {
        unrecorded(|| symbolizer::write_pprof(self.kind, &self.samples, writer))
    }
}

/// With only these labels, a stack appears once whatever the sizes of its blocks.
fn is_lock(label: &Label) -> bool {
    matches!(label, Label::Lock(_))
}

impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        unrecorded(|| {
            let profile = self.for_people(is_lock, usize::MAX);
            text::summarize(self.kind, &profile, self.samples.duration, formatter)
        })
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Profile")
            .field("kind", self.kind)
            .field("stacks", &self.samples.rows.len())
            .field("duration", &self.samples.duration)
            .finish_non_exhaustive()
    }
}
