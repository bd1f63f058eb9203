//! A profile: a copy of the counters, with addresses that have no names yet.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use super::report::Report;
use super::{pprof, text, unrecorded};
use crate::clock::{self, Nanos};
use crate::contention::{self, Ledger, LockName, StackId};
use crate::tables::table::{EntryId, Table};
use crate::{heap, settings};

/// Which profile to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// Time spent waiting for locks, by the stack that held the lock: who made others wait.
    Mutex,
    /// The same time, by the stack that waited. Waits that are still going on count as far as they have got.
    Block,
    /// Memory allocated and memory still in use, by the stack that allocated it. Needs spanlock's allocator.
    Heap,
}

/// What [`snapshot`] returns: stacks, and the totals charged to each.
///
/// `Display` shows the heaviest stacks, with files and lines where the program has debug info.
#[derive(Clone)]
pub struct Profile {
    pub(super) shape: Shape,
    /// No two have the same stack and label, and none is all zeros.
    pub(super) samples: Vec<Sample>,
    /// What a reader should know about the recording.
    pub(super) notes: Vec<&'static str>,
    pub(super) taken: SystemTime,
    taken_at: Nanos,
    /// The time covered, unless that is the whole life of the process.
    pub(super) duration: Option<Duration>,
}

/// Every kind of profile, with those that only the routes serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Mutex,
    Block,
    Heap,
    Allocs,
    Waiting,
    #[cfg_attr(not(all(native, feature = "cpu")), allow(dead_code))]
    Cpu,
}

/// A type and its unit, as pprof names them.
pub(super) type Column = (&'static str, &'static str);

/// The CPU time between samples.
pub(super) const CPU_PERIOD: Nanos = Nanos(10_000_000);

impl Shape {
    pub(super) fn columns(self) -> &'static [Column] {
        match self {
            Shape::Mutex | Shape::Block => &[("contentions", "count"), ("delay", "nanoseconds")],
            Shape::Heap | Shape::Allocs => &[
                ("alloc_objects", "count"),
                ("alloc_space", "bytes"),
                ("inuse_objects", "count"),
                ("inuse_space", "bytes"),
            ],
            Shape::Waiting => &[("goroutine", "count")],
            Shape::Cpu => &[("samples", "count"), ("cpu", "nanoseconds")],
        }
    }

    /// The column that tools show unless asked for another.
    pub(super) fn default_column(self) -> usize {
        match self {
            Shape::Allocs => 1,
            _ => self.columns().len() - 1,
        }
    }
}

/// One value for each column, and zeros after them.
pub(super) type Values = [i64; 4];

#[derive(Clone)]
pub(super) struct Sample {
    pub(super) stack: Stack,
    pub(super) label: Label,
    pub(super) values: Values,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Stack {
    Calls(Box<[u64]>),
    Lost,
    Handoff,
}

impl Stack {
    fn in_table(table: &Table, id: Option<EntryId>) -> Stack {
        id.and_then(|id| table.get(id))
            .map_or(Stack::Lost, |entry| Stack::Calls(entry.key().collect()))
    }
}

impl From<StackId> for Stack {
    fn from(id: StackId) -> Stack {
        match id {
            StackId::HANDOFF => Stack::Handoff,
            _ => Stack::in_table(&contention::TABLE, EntryId::from_word(id.0.into())),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Label {
    None,
    Lock(&'static str),
    Bytes(u64),
}

impl From<LockName> for Label {
    fn from(lock: LockName) -> Label {
        lock.map_or(Label::None, Label::Lock)
    }
}

/// Adds up the values that have the same key, and drops the sums that are all zeros.
pub(super) fn merged<K: Eq + std::hash::Hash>(
    rows: impl IntoIterator<Item = (K, Values)>,
) -> impl Iterator<Item = (K, Values)> {
    let mut sums = HashMap::<K, Values>::new();
    for (key, values) in rows {
        for (sum, value) in sums.entry(key).or_default().iter_mut().zip(values) {
            *sum = sum.saturating_add(value);
        }
    }
    sums.into_iter().filter(|(_, values)| *values != [0; 4])
}

fn signed(counters: [u64; 4]) -> Values {
    counters.map(|counter| i64::try_from(counter).unwrap_or(i64::MAX))
}

pub(super) const TABLE_FULL: &str =
    "the table of stacks is full or could not grow: new stacks count under [lost]";

/// Takes a profile, with totals since the process began. No other thread is stopped.
pub fn snapshot(kind: Kind) -> Profile {
    unrecorded(|| match kind {
        Kind::Mutex => lock_profile(Shape::Mutex, Ledger::Mutex),
        Kind::Block => {
            contention::advance_open_waits(|_, _, _| {});
            lock_profile(Shape::Block, Ledger::Block)
        }
        Kind::Heap => heap_profile(),
    })
}

/// The waits that are going on now, counted by stack. This stands in for Go's `goroutine` profile.
pub fn waiting() -> Profile {
    unrecorded(|| {
        let mut waits = Vec::new();
        contention::advance_open_waits(|stack, lock, _| waits.push(((stack, lock), [1, 0, 0, 0])));
        let rows =
            merged(waits).map(|((stack, lock), values)| ((stack.into(), lock.into()), values));
        Profile::new(Shape::Waiting, rows, lock_notes())
    })
}

/// Makes a heap profile show what was allocated, not what is in use, unless asked otherwise.
pub fn as_allocs(mut profile: Profile) -> Profile {
    if profile.shape == Shape::Heap {
        profile.shape = Shape::Allocs;
    }
    profile
}

/// The unit of the values that [`folded`](super::folded) gives: `nanoseconds`, `bytes` or `count`.
pub fn unit(profile: &Profile) -> &'static str {
    profile.shape.columns()[profile.shape.default_column()].1
}

fn lock_profile(shape: Shape, ledger: Ledger) -> Profile {
    let rows = contention::sites(ledger).map(|site| {
        let [count, delay] = site.read();
        (
            (site.stack.into(), site.lock.into()),
            signed([count, delay, 0, 0]),
        )
    });
    Profile::new(shape, rows, lock_notes())
}

fn lock_notes() -> Vec<&'static str> {
    notes_that_apply([
        (
            !settings::lock_profile(),
            "lock sampling is off (SPANLOCK_LOCK_PROFILE)",
        ),
        (contention::TABLE.has_refused(), TABLE_FULL),
    ])
}

fn heap_profile() -> Profile {
    let rows = heap::sites().map(|site| {
        let label = if site.size_label == 0 {
            Label::None
        } else {
            Label::Bytes(site.size_label)
        };
        (
            (Stack::in_table(&heap::TABLE, site.stack), label),
            signed(site.values),
        )
    });
    let notes = notes_that_apply([
        (
            settings::heap_sample_interval() == 0,
            "heap sampling is off (SPANLOCK_HEAP_SAMPLE_INTERVAL)",
        ),
        (
            !heap::allocator_in_use(),
            "another allocator is in use: only spanlock's own allocator samples the heap",
        ),
        (heap::TABLE.has_refused(), TABLE_FULL),
        (
            heap::blocks_overflowed(),
            "the table of sampled blocks was full, so the in-use columns are too low: raise SPANLOCK_HEAP_SAMPLE_INTERVAL",
        ),
    ]);
    Profile::new(Shape::Heap, rows, notes)
}

pub(super) fn notes_that_apply<const N: usize>(
    notes: [(bool, &'static str); N],
) -> Vec<&'static str> {
    notes
        .into_iter()
        .filter_map(|(applies, note)| applies.then_some(note))
        .collect()
}

impl Profile {
    pub(super) fn new(
        shape: Shape,
        rows: impl IntoIterator<Item = ((Stack, Label), Values)>,
        notes: Vec<&'static str>,
    ) -> Profile {
        Profile {
            shape,
            samples: merged(rows)
                .map(|((stack, label), values)| Sample {
                    stack,
                    label,
                    values,
                })
                .collect(),
            notes,
            taken: SystemTime::now(),
            taken_at: clock::now(),
            duration: None,
        }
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
        let kind = |profile: &Profile| {
            if profile.shape == Shape::Allocs {
                Shape::Heap
            } else {
                profile.shape
            }
        };
        assert!(
            kind(self) == kind(earlier),
            "cannot subtract a {:?} profile from a {:?} profile",
            earlier.shape,
            self.shape
        );
        unrecorded(|| {
            let now = self.samples.iter().map(|sample| (sample, sample.values));
            let then = earlier
                .samples
                .iter()
                .map(|sample| (sample, sample.values.map(i64::saturating_neg)));
            let changes = merged(
                now.chain(then)
                    .map(|(sample, values)| ((&sample.stack, sample.label), values)),
            );
            Profile {
                samples: changes
                    .map(|((stack, label), values)| Sample {
                        stack: stack.clone(),
                        label,
                        values,
                    })
                    .collect(),
                notes: self.notes.clone(),
                duration: Some(self.taken_at.since(earlier.taken_at).into()),
                ..*self
            }
        })
    }

    /// Writes the profile in pprof's format, gzipped, and flushes the writer.
    ///
    /// Names, files and lines are included, so it can be read on a machine without the program. The
    /// first call reads the program's debug info; later ones reuse the names that it found.
    ///
    /// # Errors
    /// Those of the writer.
    pub fn write_pprof(&self, writer: impl io::Write) -> io::Result<()> {
        unrecorded(|| pprof::write(self, &Report::of(self), writer))
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        unrecorded(|| text::summarize(self, formatter))
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Profile");
        fields
            .field("kind", &self.shape)
            .field("stacks", &self.samples.len());
        fields
            .field("duration", &self.duration)
            .finish_non_exhaustive()
    }
}
