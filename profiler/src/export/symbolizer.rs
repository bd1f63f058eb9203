//! Names the addresses of stacks, trims them, and merges the samples that have become equal.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::UNIX_EPOCH;

use super::kinds::{Descriptor, Subject, ValueType};
use super::origin::{self, DROP_FRAMES, Origin};
use super::proto;
use super::samples::{Label, Samples, Stack, merged, signed};
use super::stacks::{lock_stack, resolve};
use super::symbolized::{Frame, Symbolized};
use super::symbols::{self, Function, Line, Mapping, Naming, Symbols};
use super::tail_calls;
use crate::record::sleeps::all_locks_in_use;
use crate::record::thread::unrecorded;
use crate::wait::StackId;
use spanlock_base::settings;

/// The heaviest sample comes first. Only the labels that `keep` accepts tell samples apart.
pub(super) fn samples(
    kind: &Descriptor,
    samples: &Samples,
    keep: fn(&Label) -> bool,
) -> Symbolized {
    let stacks = samples.rows.iter().map(|((stack, _), _)| stack);
    let may_have_jumped = kind.subject == Subject::Locks && all_locks_in_use();
    let callees = tail_calls::callees(stacks.clone().filter(|_| may_have_jumped));
    let entries = Stack::from_iter(callees.values().copied());
    let symbols = resolve(stacks.chain([&entries]), &samples.names);
    let trimmed = kind.subject != Subject::Cpu;
    let comments = explain(kind, samples, &symbols.mappings);
    let mut builder = Builder::new(&symbols);
    builder.callees = callees;
    let rows = samples.rows.iter().map(|((stack, label), values)| {
        let stack = builder.stack(stack, trimmed);
        ((stack, label.filter(keep)), *values)
    });
    let mut rows: Vec<_> = merged(rows).collect();
    rows.sort_unstable_by_key(|&(_, row)| Reverse((row[kind.default_type].unsigned_abs(), row)));

    let rows = rows.into_iter().map(|((stack, label), row)| proto::Sample {
        location_id: stack,
        value: row[..kind.sample_types.len()].to_vec(),
        label: Vec::from_iter(label.map(|label| builder.label(label))),
    });
    let since_epoch = samples.taken.duration_since(UNIX_EPOCH);
    let nameless = (symbols.mappings.first()).filter(|program| program.naming != Naming::Full);
    let untrimmed = nameless.is_some() && trimmed;
    builder.message = proto::Profile {
        sample: rows.collect(),
        sample_type: Vec::from_iter(kind.sample_types.iter().map(|&ty| builder.value_type(ty))),
        default_sample_type: builder.string(kind.sample_types[kind.default_type].0),
        period_type: Some(builder.value_type(kind.period_type)),
        period: signed(samples.period),
        time_nanos: signed(since_epoch.unwrap_or_default().as_nanos()),
        duration_nanos: signed(samples.duration.unwrap_or_default().as_nanos()),
        comment: comments.iter().map(|text| builder.string(text)).collect(),
        drop_frames: builder.string(if untrimmed { DROP_FRAMES } else { "" }),
        ..builder.message
    };
    // Other libraries keep their real addresses, by which scrapers tell stacks apart.
    let by_file = (1..).zip(&symbols.mappings).filter(|(id, mapping)| {
        mapping.naming != Naming::Full && (*id == 1 || mapping.starts_mid_page)
    });
    let biases = by_file.map(|(id, mapping)| (id, mapping.bias));
    Symbolized::new(builder.message, biases.collect())
}

/// Why a profile is empty, incomplete or without names.
fn explain(kind: &Descriptor, samples: &Samples, mappings: &[Mapping]) -> Vec<String> {
    let mut comments = Vec::from_iter(samples.comments.iter().map(|&text| text.to_owned()));
    if samples.rows.is_empty() && comments.is_empty() {
        comments.push(format!("no samples: {}", kind.if_empty));
    }
    if all_locks_in_use() && matches!(kind.subject, Subject::Locks | Subject::Events) {
        const UNSEEN: &str = "not seen: spin locks, async locks other than spanlock's, glibc's inner \
            locks, robust, priority and process-shared pthread locks, and raw system calls";
        const OFF: &str = "other libraries' locks are not seen: SPANLOCK_ALL_LOCKS is off";
        comments.push(if settings::all_locks() { UNSEEN } else { OFF }.to_owned());
    }
    for (index, Mapping { path, naming, .. }) in mappings.iter().enumerate() {
        let trouble = match naming {
            // System libraries always are stripped, and it is their exported names that matter.
            Naming::Stripped if index == 0 => {
                "is stripped: for names, run `pprof UNSTRIPPED_BINARY PROFILE`"
            }
            Naming::Unreadable if path != "[vdso]" => {
                "was replaced or cannot be read, so its frames have no names"
            }
            _ => continue,
        };
        comments.push(format!("{path} {trouble}"));
    }
    comments
}

/// Fills in a message's tables, with one copy of each string, function and location.
struct Builder<'a> {
    symbols: &'a Symbols,
    message: proto::Profile,
    strings: HashMap<&'a str, i64>,
    functions: HashMap<&'a Function, u64>,
    /// By address, and how many inlined frames were trimmed there.
    locations: HashMap<(u64, usize), u64>,
    /// What `tail_calls` has found.
    callees: HashMap<u64, u64>,
}

impl<'a> Builder<'a> {
    fn new(symbols: &'a Symbols) -> Self {
        let mut builder = Builder {
            symbols,
            message: proto::Profile::default(),
            strings: HashMap::new(),
            functions: HashMap::new(),
            locations: HashMap::new(),
            callees: HashMap::new(),
        };
        // The format keeps index zero for the empty string.
        builder.string("");
        for (id, mapping) in (1..).zip(&symbols.mappings) {
            let mapping = proto::Mapping {
                id,
                memory_start: mapping.start,
                memory_limit: mapping.limit,
                file_offset: mapping.file_offset,
                filename: builder.string(&mapping.path),
                build_id: builder.string(&mapping.build_id),
                // pprof looks for the original of a file only if its mapping claims no names.
                has_functions: mapping.naming == Naming::Full,
                ..Default::default()
            };
            builder.message.mapping.push(mapping);
        }
        builder
    }

    fn string(&mut self, text: &'a str) -> i64 {
        *self.strings.entry(text).or_insert_with(|| {
            self.message.string_table.push(text.to_owned());
            self.message.string_table.len() as i64 - 1
        })
    }

    fn value_type(&mut self, (name, unit): ValueType) -> proto::ValueType {
        let (r#type, unit) = (self.string(name), self.string(unit));
        proto::ValueType { r#type, unit }
    }

    fn label(&mut self, label: Label) -> proto::Label {
        let (key, str, num) = match label {
            Label::Lock(name) => (self.string("lock"), self.string(name), 0),
            Label::Bytes(size) => (self.string("bytes"), 0, signed(size)),
        };
        proto::Label { key, str, num }
    }

    /// The ids of a stack's locations.
    fn stack(&mut self, mut stack: &[u64], trim: bool) -> Vec<u64> {
        let symbols = self.symbols;
        let origins = |&address: &u64| origins(symbols, address);
        let to_trim = trim.then(|| origin::frames_to_trim(stack.iter().flat_map(origins)));
        let mut to_trim = to_trim.unwrap_or(0);
        while let Some((leaf, callers)) = stack.split_first()
            && let Some(left) = to_trim.checked_sub(origins(leaf).len())
        {
            (stack, to_trim) = (callers, left);
        }
        let jumper = (stack.first().filter(|_| to_trim == 0)).and_then(|call| self.jumper(*call));
        let location = |&address| self.location(address, std::mem::take(&mut to_trim));
        jumper
            .into_iter()
            .chain(stack.iter().map(location))
            .collect()
    }

    /// The location of the user's function that the leaf `call` went to, and that left by a jump.
    fn jumper(&mut self, call: u64) -> Option<u64> {
        let entry = *self.callees.get(&call)?;
        let (real, inlined) = self.symbols.at(entry).1.split_last()?;
        let is_users = real.is_entry && real.function.origin == Origin::User;
        is_users.then(|| self.location(entry, inlined.len()))
    }

    fn location(&mut self, address: u64, trimmed: usize) -> u64 {
        let next = self.locations.len() as u64 + 1;
        let id = *self.locations.entry((address, trimmed)).or_insert(next);
        if id == next {
            let (mapping, lines) = self.symbols.at(address);
            let line = Vec::from_iter(lines[trimmed..].iter().map(|line| proto::Line {
                function_id: self.function(&line.function),
                line: line.line.unwrap_or(0).into(),
            }));
            if let Some(mapping) = mapping.map(|index| &mut self.message.mapping[index])
                && mapping.has_functions
                && line.iter().any(|line| line.line != 0)
            {
                mapping.has_filenames = true;
                mapping.has_line_numbers = true;
                mapping.has_inline_frames = true;
            }
            self.message.location.push(proto::Location {
                id,
                mapping_id: mapping.map_or(0, |index| index as u64 + 1),
                address,
                line,
            });
        }
        id
    }

    fn function(&mut self, function: &'a Function) -> u64 {
        let next = self.functions.len() as u64 + 1;
        let id = *self.functions.entry(function).or_insert(next);
        if id == next {
            // Were the two names equal, pprof would delete whatever is in angle brackets.
            let function = proto::Function {
                id,
                name: self.string(&function.name),
                system_name: self.string(&function.system_name),
                filename: self.string(function.file.as_deref().unwrap_or_default()),
            };
            self.message.function.push(function);
        }
        id
    }
}

/// The frames of a stack, leaf first, without spanlock's own.
pub fn frames(stack: StackId) -> Vec<Frame> {
    unrecorded(|| frames_of(&[stack]).pop().unwrap_or_default())
}

/// [`frames`] for several stacks, which reads the debug info at most once.
pub fn frames_of(stacks: &[StackId]) -> Vec<Vec<Frame>> {
    unrecorded(|| {
        let stacks: Vec<Stack> = stacks.iter().copied().map(lock_stack).collect();
        let symbols = resolve(stacks.iter(), &HashMap::new());
        name(&stacks, &symbols, true)
    })
}

/// The frames of each stack. Of each run of std's and our frames only the outermost is left, which is
/// the function that the program called.
pub(super) fn outlines(stacks: &[Stack]) -> Vec<Vec<Frame>> {
    let symbols = resolve(stacks.iter(), &HashMap::new());
    let outline = |(stack, frames): (&Stack, Vec<Frame>)| {
        let origins = stack.iter().flat_map(|&address| origins(&symbols, address));
        // `catch_unwind` calls a function that the compiler makes, in no crate.
        let is_inner = |((origin, _), frame): (_, &Frame)| {
            matches!(origin, Origin::Std | Origin::Ours) || frame.function == "__rust_try"
        };
        let inner = Vec::from_iter(origins.zip(&frames).map(is_inner));
        let is_kept = |index: usize| inner.get(index..index + 2) != Some(&[true, true]);
        let frames = frames.into_iter().enumerate();
        Vec::from_iter(frames.filter_map(|(index, frame)| is_kept(index).then_some(frame)))
    };
    let named = name(stacks, &symbols, false);
    stacks.iter().zip(named).map(outline).collect()
}

fn name(stacks: &[Stack], symbols: &Symbols, trim: bool) -> Vec<Vec<Frame>> {
    let mut builder = Builder::new(symbols);
    builder.message.sample = Vec::from_iter(stacks.iter().map(|stack| proto::Sample {
        location_id: builder.stack(stack, trim),
        ..Default::default()
    }));
    let profile = Symbolized::new(builder.message, HashMap::new());
    Vec::from_iter(profile.samples().map(|sample| sample.frames().collect()))
}

/// Whose code each frame at an address is, with the index of its mapping.
fn origins(
    symbols: &Symbols,
    address: u64,
) -> impl ExactSizeIterator<Item = (Origin, Option<usize>)> {
    let (mapping, lines) = symbols.at(address);
    let origin = |index| lines.get(index).map(|line: &Line| line.function.origin);
    (0..lines.len().max(1)).map(move |index| (origin(index).unwrap_or(Origin::Unknown), mapping))
}

/// The name of the function that holds each address, which may be any number.
pub fn symbols(addresses: &[usize]) -> Vec<Option<String>> {
    unrecorded(|| {
        let addresses = addresses.iter().map(|&address| address as u64);
        let found = symbols::resolve(&addresses.clone().collect());
        let name = |address| Some(found.at(address).1.last()?.function.name.clone());
        addresses.map(name).collect()
    })
}
