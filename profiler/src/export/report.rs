//! A profile as a reader sees it: named, trimmed, and with the stacks that became equal merged.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::origin::{self, Origin};
use super::profile::{self, Label, Profile, Shape, Stack, Values};
use super::symbols::{self, Function, Line, Lines, Mapping, Naming, Symbols};
use super::unrecorded;
use crate::contention::StackId;

/// Scrapers tell stacks apart by address, so each made-up frame has one, where no code can be.
const LOST_ADDRESS: u64 = 0x10;
const HANDOFF_ADDRESS: u64 = 0x20;

pub(super) struct Location {
    pub(super) address: u64,
    pub(super) mapping: Option<usize>,
    all_lines: Lines,
    /// How many of the inlined frames were trimmed.
    trimmed: usize,
}

impl Location {
    pub(super) fn lines(&self) -> &[Line] {
        &self.all_lines[self.trimmed..]
    }
}

pub(super) struct Row {
    /// Indices of locations, leaf first.
    pub(super) stack: Vec<usize>,
    pub(super) label: Label,
    pub(super) values: Values,
}

pub(super) struct Report {
    pub(super) locations: Locations,
    /// The heaviest first.
    pub(super) rows: Vec<Row>,
    pub(super) comments: Vec<String>,
}

impl Report {
    pub(super) fn of(profile: &Profile) -> Report {
        Report::with_labels(profile, |label| label)
    }

    /// Stacks are merged if `relabel` makes their labels equal.
    pub(super) fn with_labels(profile: &Profile, relabel: impl Fn(Label) -> Label) -> Report {
        let mut locations =
            Locations::for_stacks(profile.samples.iter().map(|sample| &sample.stack));
        // Time in spanlock is real CPU time.
        let trim = profile.shape != Shape::Cpu;
        let rows = profile.samples.iter().map(|sample| {
            (
                (locations.add(&sample.stack, trim), relabel(sample.label)),
                sample.values,
            )
        });
        let mut rows: Vec<Row> = profile::merged(rows)
            .map(|((stack, label), values)| Row {
                stack,
                label,
                values,
            })
            .collect();
        let column = profile.shape.default_column();
        rows.sort_unstable_by_key(|row| {
            std::cmp::Reverse((row.values[column].unsigned_abs(), row.values))
        });
        Report {
            comments: explain(profile, locations.mappings()),
            locations,
            rows,
        }
    }
}

/// Why a profile is empty, incomplete or without names.
fn explain(profile: &Profile, mappings: &[Mapping]) -> Vec<String> {
    let mut comments: Vec<String> = profile.notes.iter().map(|&note| note.to_owned()).collect();
    if profile.samples.is_empty() && comments.is_empty() {
        let reason = match profile.shape {
            Shape::Mutex => "no samples: no unlock of a spanlock lock has ended a wait",
            Shape::Block => "no samples: nothing has waited for a spanlock lock",
            Shape::Heap | Shape::Allocs => {
                "no samples: too little was allocated (see SPANLOCK_HEAP_SAMPLE_INTERVAL)"
            }
            Shape::Waiting => "no samples: nothing is waiting for a spanlock lock",
            Shape::Cpu => "no samples: the process used too little CPU time",
        };
        comments.push(reason.to_owned());
    }
    for (index, Mapping { path, naming, .. }) in mappings.iter().enumerate() {
        match naming {
            // System libraries always are stripped, and it is their exported names that matter.
            Naming::Stripped if index == 0 => {
                comments.push(format!(
                    "{path} is stripped: for names, run `pprof UNSTRIPPED_BINARY PROFILE`"
                ));
            }
            Naming::Unreadable if path != "[vdso]" => {
                comments.push(format!(
                    "{path} was replaced or cannot be read, so its frames have no names"
                ));
            }
            _ => {}
        }
    }
    comments
}

/// The distinct locations of some stacks.
pub(super) struct Locations {
    symbols: Symbols,
    pub(super) list: Vec<Location>,
    /// By address, and how many frames were trimmed there.
    indices: HashMap<(u64, usize), usize>,
}

impl Locations {
    fn for_stacks<'a>(stacks: impl Iterator<Item = &'a Stack>) -> Locations {
        let mut addresses = HashSet::new();
        for stack in stacks {
            if let Stack::Calls(calls) = stack {
                addresses.extend(calls);
            }
        }
        Locations {
            symbols: symbols::resolve(&addresses),
            list: Vec::new(),
            indices: HashMap::new(),
        }
    }

    pub(super) fn mappings(&self) -> &[Mapping] {
        &self.symbols.mappings
    }

    fn add(&mut self, stack: &Stack, trim: bool) -> Vec<usize> {
        let calls = match stack {
            Stack::Calls(calls) => calls,
            Stack::Lost => return vec![self.index(LOST_ADDRESS, 0)],
            Stack::Handoff => return vec![self.index(HANDOFF_ADDRESS, 0)],
        };
        let origins = |address: &u64| {
            let place = self.symbols.places.get(address);
            let (mapping, lines) =
                place.map_or((None, &[][..]), |(mapping, lines)| (Some(*mapping), lines));
            (0..lines.len().max(1)).map(move |index| {
                (
                    lines.get(index).map_or(Origin::Unknown, |line| line.origin),
                    mapping,
                )
            })
        };
        let mut to_trim = if trim {
            origin::frames_to_trim(calls.iter().flat_map(origins))
        } else {
            0
        };
        let mut calls = &calls[..];
        while let Some((leaf, callers)) = calls.split_first()
            && let Some(left) = to_trim.checked_sub(origins(leaf).len())
        {
            (calls, to_trim) = (callers, left);
        }
        calls
            .iter()
            .map(|&address| self.index(address, std::mem::take(&mut to_trim)))
            .collect()
    }

    fn index(&mut self, address: u64, trimmed: usize) -> usize {
        *self.indices.entry((address, trimmed)).or_insert_with(|| {
            let (mapping, all_lines) = match (address, self.symbols.places.get(&address)) {
                (_, Some((mapping, lines))) => (Some(*mapping), Arc::clone(lines)),
                (LOST_ADDRESS, _) => (None, made_up("[lost]")),
                (HANDOFF_ADDRESS, _) => (None, made_up("[handoff]")),
                _ => (None, Lines::default()),
            };
            self.list.push(Location {
                address,
                mapping,
                all_lines,
                trimmed,
            });
            self.list.len() - 1
        })
    }

    /// The frames of a stack, leaf first: each with its location, and its line if it has a name.
    pub(super) fn frames<'a>(
        &'a self,
        stack: &'a [usize],
    ) -> impl DoubleEndedIterator<Item = (&'a Location, Option<&'a Line>)> {
        stack.iter().flat_map(|&index| {
            let location = &self.list[index];
            (0..location.lines().len().max(1))
                .map(move |line| (location, location.lines().get(line)))
        })
    }

    /// A frame's name, or else its file and the offset there.
    pub(super) fn name(&self, location: &Location, line: Option<&Line>) -> String {
        match (line, location.mapping.map(|index| &self.mappings()[index])) {
            (Some(line), _) => line.function.name.clone(),
            (None, Some(mapping)) => {
                let file = mapping.path.rsplit(['/', '\\']).next().unwrap_or_default();
                format!(
                    "{file}+{:#x}",
                    location.address - mapping.start + mapping.file_offset
                )
            }
            (None, None) => format!("{:#x}", location.address),
        }
    }
}

fn made_up(name: &str) -> Lines {
    let function = Arc::new(Function {
        name: name.to_owned(),
        system_name: name.to_owned(),
        file: None,
    });
    Arc::new([Line {
        function,
        line: None,
        origin: Origin::User,
    }])
}

/// One frame of a stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The function's name, or else its file and the offset there.
    pub function: String,
    /// The source file, if there is debug info.
    pub file: Option<String>,
    /// The line in it.
    pub line: Option<u32>,
}

/// The frames of a stack, leaf first, without spanlock's own.
pub fn frames(stack: StackId) -> Vec<Frame> {
    unrecorded(|| frames_of(&[stack]).pop().unwrap_or_default())
}

/// [`frames`] for several stacks, which reads the debug info at most once.
pub fn frames_of(stacks: &[StackId]) -> Vec<Vec<Frame>> {
    unrecorded(|| {
        let stacks: Vec<Stack> = stacks.iter().map(|&id| id.into()).collect();
        let mut locations = Locations::for_stacks(stacks.iter());
        let frames = |stack| {
            let stack = locations.add(stack, true);
            let frames = locations.frames(&stack).map(|(location, line)| Frame {
                function: locations.name(location, line),
                file: line.and_then(|line| line.function.file.clone()),
                line: line.and_then(|line| line.line),
            });
            frames.collect()
        };
        stacks.iter().map(frames).collect()
    })
}

/// The name of the function that holds `address`, which may be any number.
pub fn symbol(address: usize) -> Option<String> {
    symbols(&[address]).pop().flatten()
}

/// [`symbol`] for several addresses, which reads the debug info at most once.
pub fn symbols(addresses: &[usize]) -> Vec<Option<String>> {
    unrecorded(|| {
        let found = symbols::resolve(&addresses.iter().map(|&address| address as u64).collect());
        let name = |&address| {
            Some(
                found
                    .places
                    .get(&(address as u64))?
                    .1
                    .last()?
                    .function
                    .name
                    .clone(),
            )
        };
        addresses.iter().map(name).collect()
    })
}

/// Why a profile is empty, incomplete or without names, as its pprof comments say.
pub fn comments(profile: &Profile) -> Vec<String> {
    unrecorded(|| {
        let locations = Locations::for_stacks(profile.samples.iter().map(|sample| &sample.stack));
        explain(profile, locations.mappings())
    })
}
