//! One sample type of a profile, compactly, with each name kept once.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::ops::{Index, Range};
use std::sync::Arc;
use std::time::Duration;

use spanlock_profiler::export::{self, Descriptor, Symbolized, UNNAMED_LOCK};

use crate::role::Role;
use crate::text::{Unit, grouped, short_path};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct FunctionId(pub(crate) u32);
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct FrameId(pub(crate) u32);
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct LocationId(u32);
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct LockId(u32);

/// A place in the source code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    /// As the debug info has it.
    pub file: Arc<str>,
    /// Counted from one.
    pub line: Option<u32>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Frame {
    pub(crate) function: FunctionId,
    pub(crate) source: Option<Source>,
}

pub(crate) struct Sample {
    stack: Range<usize>,
    pub(crate) lock: Option<LockId>,
    pub(crate) value: i64,
    pub(crate) count: i64,
}

/// Items, each once, by their positions.
pub(crate) struct Set<T> {
    pub(crate) items: Vec<T>,
    positions: HashMap<T, u32>,
}

/// Which samples to keep.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// The whole name of their lock.
    pub lock: Option<String>,
    /// A part of the name of a function anywhere on their stack.
    pub function: Option<String>,
}

/// The stacks of one or more profiles, with their values of one sample type.
pub struct Profile {
    /// Where it is known.
    pub kind: Option<&'static Descriptor>,
    /// pprof's name for the values, such as `delay`.
    pub sample_type: String,
    /// That of the values.
    pub unit: Unit,
    /// What a reader should know.
    pub notes: Vec<String>,
    /// The time that it covers, if that is a window.
    pub duration: Option<Duration>,
    /// What has been applied to it.
    pub filter: Filter,
    /// What each sample's count is of, if the file has such a sample type.
    pub(crate) counted: Option<&'static str>,
    pub(crate) functions: Set<String>,
    roles: Vec<Role>,
    pub(crate) frames: Set<Frame>,
    locations: Set<Box<[FrameId]>>,
    locks: Set<String>,
    files: Set<Arc<str>>,
    /// How many profiles it is the sum of.
    parts: usize,
    stacks: Vec<LocationId>,
    pub(crate) samples: Vec<Sample>,
}

impl<T: Clone + Eq + Hash> Set<T> {
    fn new() -> Self {
        Self {
            items: Vec::new(),
            positions: HashMap::new(),
        }
    }

    fn add(&mut self, item: T) -> u32 {
        *self.positions.entry(item).or_insert_with_key(|item| {
            self.items.push(item.clone());
            self.items.len() as u32 - 1
        })
    }
}

impl Profile {
    /// An empty one for a sample type: pprof's name for it, and its unit.
    pub fn new(kind: Option<&'static Descriptor>, (name, unit): (&str, &str)) -> Self {
        Self {
            kind,
            sample_type: name.to_owned(),
            unit: Unit::of(unit).0,
            notes: Vec::new(),
            duration: None,
            filter: Filter::default(),
            counted: None,
            functions: Set::new(),
            roles: Vec::new(),
            frames: Set::new(),
            locations: Set::new(),
            locks: Set::new(),
            files: Set::new(),
            parts: 0,
            stacks: Vec::new(),
            samples: Vec::new(),
        }
    }

    /// Names a profile of this process.
    pub fn of_process(kind: &'static Descriptor, profile: &export::Profile) -> Self {
        let (mut new, named) = (
            Self::new(Some(kind), kind.default_sample_type()),
            export::symbolize(profile),
        );
        new.add(&named, named.default_type(), None);
        new
    }

    /// Adds the samples of a file, with the values of its sample type at `index`. As in pprof, a function
    /// that `is_dropped` is cut off with all that it called, unless only such functions called it.
    pub fn add(
        &mut self,
        file: &Symbolized,
        index: usize,
        is_dropped: Option<&dyn Fn(&str) -> bool>,
    ) {
        let types = file.sample_types();
        let factor = Unit::of(types[index].1).1;
        let counts = index
            .checked_sub(1)
            .filter(|&it| types[it].1 == "count" && types[index].1 != "count");
        self.counted = counts.map(|index| match types[index].0 {
            "contentions" => "waits",
            name if name.ends_with("objects") => "blocks",
            _ => "samples",
        });
        self.parts += 1;
        self.duration = self.duration.max(file.duration());
        for comment in file.comments() {
            if !self.notes.iter().any(|note| note == comment) {
                self.notes.push(comment.to_owned());
            }
        }
        let locations = Vec::from_iter(file.locations().map(|(in_program, frames)| {
            let frames = frames
                .map(|frame| self.add_frame(frame, in_program, file.program()))
                .collect();
            LocationId(self.locations.add(frames))
        }));
        let dropped =
            is_dropped.map(|test| Vec::from_iter(self.functions.items.iter().map(|it| test(it))));
        self.stacks
            .reserve_exact(file.samples().map(|it| it.stack().len()).sum());
        for sample in file.samples().filter(|sample| sample.values()[index] != 0) {
            let start = self.stacks.len();
            self.stacks
                .extend(sample.stack().map(|index| locations[index]));
            if self.stacks.len() == start {
                let frame = export::Frame {
                    function: "[no stack]".into(),
                    file: None,
                    line: None,
                };
                let frame = self.add_frame(frame, false, "");
                self.stacks
                    .push(LocationId(self.locations.add([frame].into())));
            }
            let start = dropped
                .as_ref()
                .map_or(start, |dropped| self.cut(start, dropped));
            self.samples.push(Sample {
                stack: start..self.stacks.len(),
                lock: sample
                    .label("lock")
                    .map(|name| LockId(self.locks.add(name.to_owned()))),
                value: sample.values()[index].saturating_mul(factor),
                count: counts.map_or(0, |index| sample.values()[index]),
            });
        }
        // These hold for one file, and not for the sum of several.
        let (has_samples, is_sum) = (!self.samples.is_empty(), self.parts > 1);
        self.notes.retain(|note| {
            !(has_samples && note.starts_with("no samples")
                || is_sum && note.starts_with("the peak was"))
        });
    }

    fn add_frame(&mut self, frame: export::Frame, in_program: bool, program: &str) -> FrameId {
        let role = Role::of(&frame, in_program, program);
        let function = FunctionId(self.functions.add(frame.function));
        match self.roles.get_mut(function.0 as usize) {
            Some(known) => *known = role.min(*known),
            None => self.roles.push(role),
        }
        let source = frame.file.map(|file| {
            let index = self.files.add(file.into());
            let file = Arc::clone(&self.files.items[index as usize]);
            Source {
                file,
                line: frame.line,
            }
        });
        FrameId(self.frames.add(Frame { function, source }))
    }

    /// Where the last stack, which begins at `start`, begins without the functions that are `dropped`.
    fn cut(&mut self, start: usize, dropped: &[bool]) -> usize {
        let mut has_caller = false;
        for at in (start..self.stacks.len()).rev() {
            let frames = &self[self.stacks[at]];
            match frames
                .iter()
                .rposition(|&frame| dropped.get(self[frame].function.0 as usize) == Some(&true))
            {
                Some(inner) if inner + 1 < frames.len() => {
                    let rest = frames[inner + 1..].into();
                    self.stacks[at] = LocationId(self.locations.add(rest));
                    return at;
                }
                Some(_) if has_caller => return at + 1,
                Some(_) => {}
                None => has_caller = true,
            }
        }
        start
    }

    /// Keeps the samples that pass.
    pub fn apply(&mut self, filter: &Filter) {
        let names = self.functions.items.iter();
        let matches = (filter.function.as_ref())
            .map(|text| Vec::from_iter(names.map(|it| it.contains(text))));
        self.retain(|profile, sample| {
            let mut functions = profile.functions_of(sample);
            filter
                .lock
                .as_ref()
                .is_none_or(|name| name == profile.lock_name(sample.lock))
                && (matches.as_ref())
                    .is_none_or(|matches| functions.any(|it| matches[it.0 as usize]))
        });
        self.filter = filter.clone();
    }

    /// Leaves out the workers that wait for work, if it is a profile of waits for events.
    pub fn drop_idle_workers(&mut self) {
        let before = self.samples.len();
        if self.kind.is_some_and(Descriptor::is_of_events) {
            self.retain(|profile, sample| {
                !export::is_idle_worker(profile.functions_of(sample).map(|it| &profile[it]))
            });
        }
        if self.samples.len() < before {
            self.notes
                .push("the idle workers of tokio and rayon are left out".into());
        }
    }

    /// Leaves out what forked children inherited, if it is the sum of several processes' files.
    pub fn count_forks_once(&mut self) {
        let mark = self
            .functions
            .positions
            .get(export::INHERITED_FRAME)
            .map(|&it| FunctionId(it));
        if self.parts > 1 && mark.is_some() {
            let before = self.total();
            self.retain(|profile, sample| profile.functions_of(sample).last() != mark);
            let inherited = self.unit.show(before.saturating_sub(self.total()));
            self.notes.push(format!(
                "{inherited} that forked children inherited is left out: each one's own file has it"
            ));
        }
    }

    fn retain(&mut self, keep: impl Fn(&Self, &Sample) -> bool) {
        let mut samples = std::mem::take(&mut self.samples);
        samples.retain(|sample| keep(self, sample));
        self.samples = samples;
    }

    /// Whether it has no sample.
    pub fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }

    /// The sum of the values.
    pub fn total(&self) -> i64 {
        self.samples
            .iter()
            .fold(0, |sum, sample| sum.saturating_add(sample.value))
    }

    /// What shares are taken of: the total, with values that fell counted as if they had risen.
    pub fn weight(&self) -> i64 {
        self.samples.iter().fold(0, |sum, sample| {
            sum.saturating_add(sample.value.saturating_abs())
        })
    }

    /// Its kind, or else its sample type.
    pub fn name(&self) -> &str {
        self.kind.map_or(&self.sample_type, |kind| kind.title())
    }

    /// Whether any sample has a lock's name.
    pub fn has_locks(&self) -> bool {
        !self.locks.items.is_empty()
    }

    /// One line, such as `block: 4.19s in 1,204 waits, lock "prices"`.
    pub fn headline(&self) -> String {
        let mut line = self.name().to_owned();
        if self
            .kind
            .is_some_and(|kind| kind.default_sample_type().0 != self.sample_type)
        {
            line += &format!(" ({})", self.sample_type);
        }
        line += &format!(": {}", self.unit.show(self.total()));
        let count = self
            .samples
            .iter()
            .fold(0, |sum, it| it.count.saturating_add(sum));
        // There a wait counts once for each hold that it lasted.
        if let Some(noun) = self
            .counted
            .filter(|_| count != 0 && self.name() != "mutex")
        {
            line += &format!(
                " in {} {}",
                grouped(count),
                &noun[..noun.len() - usize::from(count == 1)]
            );
        }
        line.extend(self.duration.map(|time| format!(" over {time:.1?}")));
        line.extend(
            self.filter
                .lock
                .iter()
                .map(|name| format!(", lock {name:?}")),
        );
        line.extend(
            self.filter
                .function
                .iter()
                .map(|text| format!(", under {text:?}")),
        );
        line
    }

    pub(crate) fn stack_of(&self, sample: &Sample) -> &[LocationId] {
        &self.stacks[sample.stack.clone()]
    }

    /// Leaf first.
    pub(crate) fn frames_of(&self, sample: &Sample) -> impl Iterator<Item = FrameId> {
        self.stack_of(sample)
            .iter()
            .flat_map(|&location| self[location].iter().copied())
    }

    /// Leaf first.
    pub(crate) fn functions_of(&self, sample: &Sample) -> impl Iterator<Item = FunctionId> {
        self.frames_of(sample).map(|frame| self[frame].function)
    }

    pub(crate) fn role(&self, function: FunctionId) -> Role {
        self.roles[function.0 as usize]
    }

    pub(crate) fn lock_name(&self, lock: Option<LockId>) -> &str {
        lock.map_or(UNNAMED_LOCK, |lock| &self.locks.items[lock.0 as usize])
    }

    /// A stack without its plumbing, leaf first. Where it ends in some, the leaf stays, and so does the
    /// function that the program called. One that has nothing else keeps its last few frames.
    pub(crate) fn folded(&self, sample: &Sample) -> impl Iterator<Item = FrameId> {
        const WITHOUT_OTHERS: usize = 4;
        let is_plumbing = |frame: FrameId| self.role(self[frame].function) == Role::Plumbing;
        let first_other = self.frames_of(sample).position(|frame| !is_plumbing(frame));
        let is_kept = move |&(index, frame): &(usize, FrameId)| match first_other {
            Some(first) => index == 0 || index + 1 == first || !is_plumbing(frame),
            None => index < WITHOUT_OTHERS,
        };
        self.frames_of(sample)
            .enumerate()
            .filter(is_kept)
            .map(|(_, frame)| frame)
    }
}

impl Index<FunctionId> for Profile {
    type Output = str;

    fn index(&self, id: FunctionId) -> &str {
        &self.functions.items[id.0 as usize]
    }
}

impl Index<FrameId> for Profile {
    type Output = Frame;

    fn index(&self, id: FrameId) -> &Frame {
        &self.frames.items[id.0 as usize]
    }
}

impl Index<LocationId> for Profile {
    type Output = [FrameId];

    fn index(&self, id: LocationId) -> &[FrameId] {
        &self.locations.items[id.0 as usize]
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(short_path(&self.file))?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

#[cfg(test)]
impl Profile {
    pub(crate) fn add_stack(&mut self, lock: Option<&str>, names: &[&str], value: i64) {
        let start = self.stacks.len();
        for (line, name) in (1..).zip(names) {
            let file = name
                .starts_with("app::")
                .then(|| "/app/src/main.rs".to_owned());
            let frame = export::Frame {
                function: (*name).into(),
                file,
                line: Some(line),
            };
            let frame = self.add_frame(frame, true, "app");
            self.stacks
                .push(LocationId(self.locations.add([frame].into())));
        }
        let lock = lock.map(|name| LockId(self.locks.add(name.into())));
        self.counted = Some("waits");
        self.samples.push(Sample {
            stack: start..self.stacks.len(),
            lock,
            value,
            count: 1,
        });
    }
}
