//! Names the addresses of stacks, trims them, and merges the samples that have become equal.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io;
use std::time::UNIX_EPOCH;

use super::kinds::{Descriptor, Subject, ValueType};
use super::origin::{self, DROP_FRAMES, Origin};
use super::proto;
use super::samples::{FOLDED, Label, Samples, Stack, Values, add, merged, signed};
use super::stacks::{lock_stack, resolve};
use super::symbolized::{Frame, PprofWriter, Symbolized};
use super::symbols::{self, Function, Line, Mapping, Naming, Symbols};
use super::tail_calls;
use crate::record::sleeps::all_locks_in_use;
use crate::record::thread::unrecorded;
use crate::wait::StackId;
use spanlock_base::settings;

/// Writes every sample as soon as it has its locations, and then the tables that they refer to.
pub(super) fn write_pprof(
    kind: &Descriptor,
    samples: &Samples,
    out: impl io::Write,
) -> io::Result<()> {
    let (symbols, callees) = look_up(kind, samples);
    let comments = explain(kind, samples, &symbols.mappings);
    let (mut builder, mut writer) = (Builder::new(&symbols, callees), PprofWriter::new(out));
    for row in builder.rows(kind, samples, |_| true) {
        writer.write_sample(&builder.sample(kind, row))?;
    }
    writer.finish(builder.finish(kind, samples, &comments))
}

/// The heaviest sample comes first. Only the labels that `keep` accepts tell samples apart. Those that would
/// take its text beyond about `most_bytes` are folded into one.
pub(super) fn for_people(
    kind: &Descriptor,
    samples: &Samples,
    keep: fn(&Label) -> bool,
    most_bytes: usize,
) -> Symbolized {
    let (symbols, callees) = look_up(kind, samples);
    let mut comments = explain(kind, samples, &symbols.mappings);
    let mut builder = Builder::new(&symbols, callees);
    let (mut rows, mut bytes) = (builder.rows(kind, samples, keep), 0);
    let fits = |((stack, _), _): &&TrimmedRow| {
        bytes += text_length(&symbols, stack.addresses);
        bytes <= most_bytes
    };
    let kept = rows.iter().take_while(fits).count();
    let (folded, mut sums) = (rows.len() - kept, [0; 4]);
    rows.drain(kept..)
        .for_each(|(_, values)| add(&mut sums, &values));
    if folded > 0 {
        rows.push(((builder.trim(&[FOLDED], false), None), sums));
        comments.push(format!(
            "{folded} stacks are folded into [smaller stacks]: pprof's format has them"
        ));
    }
    builder.message.sample = Vec::from_iter(rows.into_iter().map(|row| builder.sample(kind, row)));
    builder.finish(kind, samples, &comments)
}

/// The names, and what `tail_calls` finds.
fn look_up(kind: &Descriptor, samples: &Samples) -> (Symbols, HashMap<u64, u64>) {
    let stacks = samples.rows.iter().map(|((stack, _), _)| stack);
    let may_have_jumped = kind.subject == Subject::Locks && all_locks_in_use();
    let callees = tail_calls::callees(stacks.clone().filter(|_| may_have_jumped));
    let entries = Stack::from_iter(callees.values().copied());
    (resolve(stacks.chain([&entries]), &samples.names), callees)
}

/// With the addresses and separators of the longest format.
fn text_length(symbols: &Symbols, stack: &[u64]) -> usize {
    let length =
        |line: &Line| line.function.name.len() + line.function.file.as_ref().map_or(0, String::len);
    let frames = |&address: &u64| {
        symbols
            .at(address)
            .1
            .iter()
            .map(|line| 24 + length(line))
            .sum::<usize>()
    };
    stack
        .iter()
        .map(|address| 16 + frames(address).max(48))
        .sum()
}

/// A stack without the frames that a reader has no use for. It borrows, since there may be very many.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Trimmed<'a> {
    addresses: &'a [u64],
    /// How many of the first address's frames are left out.
    inlined: usize,
}

type TrimmedRow<'a> = ((Trimmed<'a>, Option<Label>), Values);

/// Why a profile is empty, incomplete or without names.
fn explain(kind: &Descriptor, samples: &Samples, mappings: &[Mapping]) -> Vec<String> {
    let mut comments = Vec::from_iter(samples.comments.iter().map(|text| text.to_string()));
    if samples.rows.is_empty() && comments.is_empty() {
        comments.push(format!("no samples: {}", kind.if_empty));
    }
    if all_locks_in_use() && matches!(kind.subject, Subject::Locks | Subject::Events) {
        const UNSEEN: &str = "not seen: spin locks, async locks other than spanlock's, glibc's inner \
            locks, robust, priority and process-shared pthread locks, and raw system calls";
        const OFF: &str = "other libraries' locks are not seen: SPANLOCK_ALL_LOCKS is off";
        comments.push(if settings::all_locks() { UNSEEN } else { OFF }.to_owned());
    }
    for (
        index,
        Mapping {
            path,
            naming,
            lacks_lines,
            ..
        },
    ) in mappings.iter().enumerate()
    {
        let trouble = match naming {
            // System libraries always are stripped, and it is their exported names that matter.
            Naming::Stripped if index == 0 => {
                "is stripped: for names, run `pprof UNSTRIPPED_BINARY PROFILE`"
            }
            Naming::Unreadable if path != "[vdso]" => {
                "was replaced or cannot be read, so its frames have no names"
            }
            _ if *lacks_lines => {
                "has no lines here: its debug info would not fit under the memory limit"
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
    fn new(symbols: &'a Symbols, callees: HashMap<u64, u64>) -> Self {
        let mut builder = Builder {
            symbols,
            message: proto::Profile::default(),
            strings: HashMap::new(),
            functions: HashMap::new(),
            locations: HashMap::new(),
            callees,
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
            self.message.string_table.push(text.into());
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

    /// The heaviest comes first.
    fn rows<'s>(
        &self,
        kind: &Descriptor,
        samples: &'s Samples,
        keep: fn(&Label) -> bool,
    ) -> Vec<TrimmedRow<'s>> {
        let rows = samples.rows.iter().map(|((stack, label), values)| {
            let stack = self.trim(stack, kind.subject != Subject::Cpu);
            ((stack, label.filter(keep)), *values)
        });
        let mut rows: Vec<_> = merged(rows).collect();
        rows.sort_unstable_by_key(|&(_, row)| {
            Reverse((row[kind.default_type].unsigned_abs(), row))
        });
        rows
    }

    fn sample(&mut self, kind: &Descriptor, ((stack, label), values): TrimmedRow) -> proto::Sample {
        proto::Sample {
            location_id: self.locations(stack),
            value: values[..kind.sample_types.len()].to_vec(),
            label: Vec::from_iter(label.map(|label| self.label(label))),
        }
    }

    fn finish(
        mut self,
        kind: &Descriptor,
        samples: &Samples,
        comments: &'a [String],
    ) -> Symbolized {
        self.message.string_table.push(kind.mark());
        let mappings = &self.symbols.mappings;
        let since_epoch = samples.taken.duration_since(UNIX_EPOCH);
        let nameless = mappings
            .first()
            .filter(|program| program.naming != Naming::Full);
        let untrimmed = nameless.is_some() && kind.subject != Subject::Cpu;
        let message = proto::Profile {
            sample_type: Vec::from_iter(kind.sample_types.iter().map(|&ty| self.value_type(ty))),
            default_sample_type: self.string(kind.sample_types[kind.default_type].0),
            period_type: Some(self.value_type(kind.period_type)),
            period: signed(samples.period),
            time_nanos: signed(since_epoch.unwrap_or_default().as_nanos()),
            duration_nanos: signed(samples.duration.unwrap_or_default().as_nanos()),
            comment: comments.iter().map(|text| self.string(text)).collect(),
            drop_frames: self.string(if untrimmed { DROP_FRAMES } else { "" }),
            ..self.message
        };
        // Other libraries keep their real addresses, by which scrapers tell stacks apart.
        let by_file = (1..).zip(mappings).filter(|(id, mapping)| {
            mapping.naming != Naming::Full && (*id == 1 || mapping.starts_mid_page)
        });
        Symbolized::new(
            message,
            by_file.map(|(id, mapping)| (id, mapping.bias)).collect(),
        )
    }

    fn trim<'s>(&self, addresses: &'s [u64], trim: bool) -> Trimmed<'s> {
        let locations = addresses.iter().map(|&it| origins(self.symbols, it));
        let (whole, inlined) = if trim {
            origin::locations_to_trim(locations)
        } else {
            (0, 0)
        };
        let addresses = &addresses[whole..];
        Trimmed { addresses, inlined }
    }

    /// The ids of a stack's locations.
    fn locations(
        &mut self,
        Trimmed {
            addresses,
            mut inlined,
        }: Trimmed,
    ) -> Vec<u64> {
        let jumper =
            (addresses.first().filter(|_| inlined == 0)).and_then(|call| self.jumper(*call));
        let location = |&address| self.location(address, std::mem::take(&mut inlined));
        jumper
            .into_iter()
            .chain(addresses.iter().map(location))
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
    let mut builder = Builder::new(symbols, HashMap::new());
    builder.message.sample = Vec::from_iter(stacks.iter().map(|stack| proto::Sample {
        location_id: builder.locations(builder.trim(stack, trim)),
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
