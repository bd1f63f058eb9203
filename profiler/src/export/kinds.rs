//! The one table of the kinds of profile. The routes, the index page, the files at exit and every
//! output format follow it, so a new kind is a row here and a function in `sources`.

use std::time::Duration;
use std::{fmt, io};

use super::samples::Samples;
use super::{sampler, sources};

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
    /// Time spent waiting for something to happen, by the stack that waited: on spanlock's condition variables
    /// and, with the feature `all-locks`, on all others, and on channels and parks. An exhausted pool shows
    /// here. Waits that are still going on count as far as they have got.
    Wait,
    /// The heap profile as it was when the most memory was in use: who caused the spike. Its time is that
    /// moment's.
    Peak,
}

/// A row of [`KINDS`].
pub struct Descriptor {
    /// What `snapshot` takes for it. The rows that have one are also written at exit.
    pub(super) kind: Option<Kind>,
    /// In summaries and in the names of files. Rows with one name are views of the same samples.
    pub(super) name: &'static str,
    /// Under `/debug/pprof/`. It is Go's name, which is what scrapers ask for.
    pub route: &'static str,
    /// The question that it answers.
    pub about: &'static str,
    /// What its default values cover.
    pub scope: Scope,
    pub(super) source: Source,
    pub(super) sample_types: &'static [ValueType],
    /// The index of the sample type that tools show unless asked for another.
    pub(super) default_type: usize,
    pub(super) period_type: ValueType,
    pub(super) subject: Subject,
    /// What is counted, and the end of "by the stack that", in a summary.
    pub(super) noun_and_verb: (&'static str, &'static str),
    /// Why there may be no samples.
    pub(super) if_empty: &'static str,
    /// The start of Go's text format, with `{}` for the totals.
    pub(super) text_header: &'static str,
}

/// The time that a profile's default values cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// They add up from the start of the process.
    SinceStart,
    /// They are a level, whose change over a window is worth seeing too.
    Level,
    /// They describe only this moment.
    Instant,
    /// They describe one moment of the past.
    Past,
    /// They are recorded only while somebody collects them.
    Window,
}

/// What the stacks are of, which decides what is done to them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subject {
    Locks,
    Events,
    Memory,
    /// Time in spanlock is real CPU time, so only these keep spanlock's frames at the leaf end.
    Cpu,
}

pub(super) enum Source {
    Snapshot(fn() -> Samples),
    /// Takes the length of the window, and a test for cancellation.
    Window(fn(Duration, &dyn Fn() -> bool) -> io::Result<Samples>),
}

/// A type and its unit, as pprof names them.
pub(super) type ValueType = (&'static str, &'static str);

/// Every kind of profile, in the order of the index page.
pub static KINDS: &[&Descriptor] = &[&MUTEX, &BLOCK, &WAIT, &WAITING, &HEAP, &PEAK, &ALLOCS, &CPU];

const MUTEX: Descriptor = Descriptor {
    kind: Some(Kind::Mutex),
    name: "mutex",
    route: "mutex",
    about: "Who held a lock while others waited",
    scope: Scope::SinceStart,
    source: Source::Snapshot(sources::mutex),
    sample_types: &[("contentions", "count"), ("delay", "nanoseconds")],
    default_type: 1,
    period_type: ("contentions", "count"),
    subject: Subject::Locks,
    noun_and_verb: ("wait", "held the lock"),
    if_empty: "no unlock of a profiled lock has ended a wait",
    text_header: "--- mutex:\ncycles/second=1000000000\nsampling period=1",
};

const BLOCK: Descriptor = Descriptor {
    kind: Some(Kind::Block),
    name: "block",
    route: "block",
    about: "Who waited for a lock",
    source: Source::Snapshot(sources::block),
    noun_and_verb: ("wait", "waited"),
    if_empty: "nothing has waited for a profiled lock",
    text_header: "--- contention:\ncycles/second=1000000000",
    ..MUTEX
};

const WAIT: Descriptor = Descriptor {
    kind: Some(Kind::Wait),
    name: "wait",
    route: "wait",
    about: "Who waited on a condition variable, a channel or a park",
    source: Source::Snapshot(sources::wait),
    subject: Subject::Events,
    if_empty: "nothing has waited on a profiled condition variable",
    ..BLOCK
};

/// The waits that are going on now, which stand in for Go's goroutines.
const WAITING: Descriptor = Descriptor {
    kind: None,
    name: "waiting",
    route: "goroutine",
    about: "Who is waiting for a lock right now",
    scope: Scope::Instant,
    source: Source::Snapshot(sources::waiting),
    sample_types: &[("goroutine", "count")],
    default_type: 0,
    period_type: ("goroutine", "count"),
    subject: Subject::Locks,
    noun_and_verb: ("waiter", "waits"),
    if_empty: "nothing is waiting for a profiled lock",
    text_header: "goroutine profile: total {}",
};

const HEAP: Descriptor = Descriptor {
    kind: Some(Kind::Heap),
    name: "heap",
    route: "heap",
    about: "Where the memory in use was allocated",
    scope: Scope::Level,
    source: Source::Snapshot(sources::heap),
    sample_types: &[
        ("alloc_objects", "count"),
        ("alloc_space", "bytes"),
        ("inuse_objects", "count"),
        ("inuse_space", "bytes"),
    ],
    default_type: 3,
    period_type: ("space", "bytes"),
    subject: Subject::Memory,
    noun_and_verb: ("block", "allocated"),
    if_empty: "too little was allocated (see SPANLOCK_HEAP_SAMPLE_INTERVAL)",
    text_header: "heap profile: {} @ heapprofile",
};

const PEAK: Descriptor = Descriptor {
    kind: Some(Kind::Peak),
    name: "peak",
    route: "peak",
    about: "Where the memory was allocated when the most was in use",
    scope: Scope::Past,
    source: Source::Snapshot(sources::peak),
    ..HEAP
};

const ALLOCS: Descriptor = Descriptor {
    kind: None,
    route: "allocs",
    about: "Where memory was allocated, freed or not",
    scope: Scope::SinceStart,
    default_type: 1,
    ..HEAP
};

pub(super) const CPU: Descriptor = Descriptor {
    kind: None,
    name: "CPU",
    route: "profile",
    about: "Where CPU time goes",
    scope: Scope::Window,
    source: Source::Window(sampler::collect),
    sample_types: &[("samples", "count"), ("cpu", "nanoseconds")],
    default_type: 1,
    period_type: ("cpu", "nanoseconds"),
    subject: Subject::Cpu,
    noun_and_verb: ("sample", "ran"),
    if_empty: "the process used too little CPU time",
    text_header: "--- cpu:\ncycles/second=1000000000",
};

impl Descriptor {
    /// By its route, or by its name in any case.
    pub fn named(name: &str) -> Option<&'static Self> {
        let is_named = |row: &&Self| {
            [row.route, row.name]
                .iter()
                .any(|it| it.eq_ignore_ascii_case(name))
        };
        KINDS.iter().copied().find(is_named)
    }

    /// What people call it, which is its route unless that says nothing.
    pub fn title(&self) -> &'static str {
        if self.subject == Subject::Cpu {
            "cpu"
        } else {
            self.route
        }
    }

    /// The kind whose file has the same samples. Only `allocs` has none of its own.
    pub fn stored_as(&self) -> Option<&'static Self> {
        Self::named(self.name)
    }

    /// The name and the unit of the sample type that it shows.
    pub fn default_sample_type(&self) -> (&'static str, &'static str) {
        self.sample_types[self.default_type]
    }

    /// Whether its stacks are of those who wait for something other than a lock.
    pub fn is_of_events(&self) -> bool {
        self.subject == Subject::Events
    }

    /// Several kinds have the same sample types, and the format has no field to tell them apart. So this
    /// is among a file's strings, where nothing refers to it and no other tool shows it.
    pub(super) fn mark(&self) -> Vec<u8> {
        format!("spanlock.kind={}", self.route).into()
    }
}

impl PartialEq for Descriptor {
    fn eq(&self, other: &Self) -> bool {
        self.route == other.route
    }
}

impl fmt::Debug for Descriptor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Some(kind) => kind.fmt(formatter),
            None => formatter.write_str(self.route),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_one_that_the_formats_and_routes_can_serve() {
        for (index, row) in KINDS.iter().enumerate() {
            assert!(matches!(row.sample_types.len(), 1 | 2 | 4), "{row:?}");
            assert!(row.default_type < row.sample_types.len(), "{row:?}");
            let is_window = matches!(row.source, Source::Window(_));
            assert_eq!(is_window, row.scope == Scope::Window, "{row:?}");
            assert!(!is_window || row.kind.is_none(), "{row:?} has no snapshot");
            for other in &KINDS[..index] {
                assert_ne!(row.route, other.route);
                assert!(row.kind.is_none() || row.kind != other.kind, "{row:?}");
                assert!(row.name != other.name || row.sample_types == other.sample_types);
            }
        }
    }
}
