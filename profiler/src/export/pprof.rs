//! Writes a report as pprof's `profile.proto`.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::origin::DROP_FRAMES;
use super::profile::{CPU_PERIOD, Column, Label, Profile, Shape};
use super::report::{Report, Row};
use super::symbols::{Function, Naming};
use crate::settings;

pub(super) fn write(profile: &Profile, report: &Report, writer: impl Write) -> io::Result<()> {
    let bytes = Encoder::default().profile(profile, report).encode_to_vec();
    let mut gzip = GzEncoder::new(writer, Compression::fast());
    gzip.write_all(&bytes)?;
    gzip.finish()?.flush()
}

/// Ids count from one, and zero means none.
fn id(index: usize) -> u64 {
    index as u64 + 1
}

fn nanos(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX)
}

/// Gives the executable's locations the addresses that they have in its file, for pprof to name.
///
/// Versions of `go tool pprof` disagree about where a segment that does not start on a page was
/// mapped, and one that guesses wrong prints wrong names without a warning. To all of them, a mapping
/// of the whole address space means that there is nothing to adjust.
fn use_file_addresses(message: &mut proto::Profile, bias: u64) {
    let executable = &mut message.mapping[0];
    (
        executable.memory_start,
        executable.memory_limit,
        executable.file_offset,
    ) = (0, u64::MAX, 0);
    for location in message
        .location
        .iter_mut()
        .filter(|location| location.mapping_id == executable.id)
    {
        location.address = location.address.wrapping_sub(bias);
    }
}

#[derive(Default)]
struct Encoder<'a> {
    message: proto::Profile,
    strings: HashMap<&'a str, i64>,
    functions: HashMap<&'a Function, u64>,
}

impl<'a> Encoder<'a> {
    fn profile(mut self, profile: &Profile, report: &'a Report) -> proto::Profile {
        // The format keeps index zero for the empty string.
        self.string("");
        let shape = profile.shape;
        let (period_type, period) = match shape {
            Shape::Mutex | Shape::Block | Shape::Waiting => (shape.columns()[0], 1),
            Shape::Heap | Shape::Allocs => {
                (("space", "bytes"), settings::heap_sample_interval() as i64)
            }
            Shape::Cpu => (shape.columns()[1], CPU_PERIOD.0 as i64),
        };
        let executable = report.locations.mappings().first();
        let mut message = proto::Profile {
            sample_type: shape
                .columns()
                .iter()
                .map(|&column| self.value_type(column))
                .collect(),
            sample: report
                .rows
                .iter()
                .map(|row| self.sample(row, shape))
                .collect(),
            mapping: self.mappings(report),
            location: self.locations(report),

            time_nanos: nanos(profile.taken.duration_since(UNIX_EPOCH).unwrap_or_default()),
            duration_nanos: nanos(profile.duration.unwrap_or_default()),
            period_type: Some(self.value_type(period_type)),
            period,
            comment: report
                .comments
                .iter()
                .map(|comment| self.string(comment))
                .collect(),
            default_sample_type: self.string(shape.columns()[shape.default_column()].0),
            ..self.message
        };
        if let Some(nameless) = executable.filter(|executable| executable.naming != Naming::Full) {
            use_file_addresses(&mut message, nameless.bias);
            if shape != Shape::Cpu {
                message.drop_frames = message.string_table.len() as i64;
                message.string_table.push(DROP_FRAMES.to_owned());
            }
        }
        message
    }

    fn string(&mut self, text: &'a str) -> i64 {
        *self.strings.entry(text).or_insert_with(|| {
            self.message.string_table.push(text.to_owned());
            self.message.string_table.len() as i64 - 1
        })
    }

    fn value_type(&mut self, (name, unit): Column) -> proto::ValueType {
        proto::ValueType {
            r#type: self.string(name),
            unit: self.string(unit),
        }
    }

    fn sample(&mut self, row: &Row, shape: Shape) -> proto::Sample {
        let label = match row.label {
            Label::None => None,
            Label::Lock(name) => Some(proto::Label {
                key: self.string("lock"),
                str: self.string(name),
                num: 0,
            }),
            Label::Bytes(size) => Some(proto::Label {
                key: self.string("bytes"),
                str: 0,
                num: size as i64,
            }),
        };
        proto::Sample {
            location_id: row.stack.iter().copied().map(id).collect(),
            value: row.values[..shape.columns().len()].to_vec(),
            label: label.into_iter().collect(),
        }
    }

    fn mappings(&mut self, report: &'a Report) -> Vec<proto::Mapping> {
        let mut mappings = Vec::new();
        for (index, mapping) in report.locations.mappings().iter().enumerate() {
            // pprof looks for the file of each mapping that claims no names, and warns if it is
            // missing. That is worth it for the executable, and not for a library of the system.
            let has_functions = mapping.naming == Naming::Full
                || (index != 0 && mapping.naming == Naming::Stripped);
            let mut locations = report
                .locations
                .list
                .iter()
                .filter(|location| location.mapping == Some(index));
            let has_lines = has_functions
                && locations
                    .any(|location| location.lines().iter().any(|line| line.line.is_some()));
            mappings.push(proto::Mapping {
                id: id(index),
                memory_start: mapping.start,
                memory_limit: mapping.limit,
                file_offset: mapping.file_offset,
                filename: self.string(&mapping.path),
                build_id: self.string(&mapping.build_id),
                has_functions,
                has_filenames: has_lines,
                has_line_numbers: has_lines,
                has_inline_frames: has_lines,
            });
        }
        mappings
    }

    fn locations(&mut self, report: &'a Report) -> Vec<proto::Location> {
        let mut locations = Vec::new();
        for (index, location) in report.locations.list.iter().enumerate() {
            let lines = location.lines().iter().map(|line| proto::Line {
                function_id: self.function(&line.function),
                line: line.line.unwrap_or(0).into(),
            });
            locations.push(proto::Location {
                id: id(index),
                mapping_id: location.mapping.map_or(0, id),
                address: location.address,
                line: lines.collect(),
            });
        }
        locations
    }

    fn function(&mut self, function: &'a Function) -> u64 {
        if let Some(&id) = self.functions.get(function) {
            return id;
        }
        let id = id(self.functions.len());
        // Were the two names equal, pprof would delete whatever is in angle brackets.
        let message = proto::Function {
            id,
            name: self.string(&function.name),
            system_name: self.string(&function.system_name),
            filename: self.string(function.file.as_deref().unwrap_or_default()),
        };
        self.message.function.push(message);
        self.functions.insert(function, id);
        id
    }
}

/// The messages and fields that we write. Every `int64` that names a string is an index into `string_table`.
mod proto {
    use prost::Message;

    #[derive(Message)]
    pub(super) struct Profile {
        #[prost(message, repeated, tag = "1")]
        pub(super) sample_type: Vec<ValueType>,
        #[prost(message, repeated, tag = "2")]
        pub(super) sample: Vec<Sample>,
        #[prost(message, repeated, tag = "3")]
        pub(super) mapping: Vec<Mapping>,
        #[prost(message, repeated, tag = "4")]
        pub(super) location: Vec<Location>,
        #[prost(message, repeated, tag = "5")]
        pub(super) function: Vec<Function>,
        #[prost(string, repeated, tag = "6")]
        pub(super) string_table: Vec<String>,
        #[prost(int64, tag = "7")]
        pub(super) drop_frames: i64,
        #[prost(int64, tag = "9")]
        pub(super) time_nanos: i64,
        #[prost(int64, tag = "10")]
        pub(super) duration_nanos: i64,
        #[prost(message, optional, tag = "11")]
        pub(super) period_type: Option<ValueType>,
        #[prost(int64, tag = "12")]
        pub(super) period: i64,
        #[prost(int64, repeated, tag = "13")]
        pub(super) comment: Vec<i64>,
        #[prost(int64, tag = "14")]
        pub(super) default_sample_type: i64,
    }

    #[derive(Message)]
    pub(super) struct ValueType {
        #[prost(int64, tag = "1")]
        pub(super) r#type: i64,
        #[prost(int64, tag = "2")]
        pub(super) unit: i64,
    }

    #[derive(Message)]
    pub(super) struct Sample {
        #[prost(uint64, repeated, tag = "1")]
        pub(super) location_id: Vec<u64>,
        #[prost(int64, repeated, tag = "2")]
        pub(super) value: Vec<i64>,
        #[prost(message, repeated, tag = "3")]
        pub(super) label: Vec<Label>,
    }

    #[derive(Message)]
    pub(super) struct Label {
        #[prost(int64, tag = "1")]
        pub(super) key: i64,
        #[prost(int64, tag = "2")]
        pub(super) str: i64,
        #[prost(int64, tag = "3")]
        pub(super) num: i64,
    }

    #[derive(Message)]
    pub(super) struct Mapping {
        #[prost(uint64, tag = "1")]
        pub(super) id: u64,
        #[prost(uint64, tag = "2")]
        pub(super) memory_start: u64,
        #[prost(uint64, tag = "3")]
        pub(super) memory_limit: u64,
        #[prost(uint64, tag = "4")]
        pub(super) file_offset: u64,
        #[prost(int64, tag = "5")]
        pub(super) filename: i64,
        #[prost(int64, tag = "6")]
        pub(super) build_id: i64,
        #[prost(bool, tag = "7")]
        pub(super) has_functions: bool,
        #[prost(bool, tag = "8")]
        pub(super) has_filenames: bool,
        #[prost(bool, tag = "9")]
        pub(super) has_line_numbers: bool,
        #[prost(bool, tag = "10")]
        pub(super) has_inline_frames: bool,
    }

    #[derive(Message)]
    pub(super) struct Location {
        #[prost(uint64, tag = "1")]
        pub(super) id: u64,
        #[prost(uint64, tag = "2")]
        pub(super) mapping_id: u64,
        #[prost(uint64, tag = "3")]
        pub(super) address: u64,
        #[prost(message, repeated, tag = "4")]
        pub(super) line: Vec<Line>,
    }

    #[derive(Message)]
    pub(super) struct Line {
        #[prost(uint64, tag = "1")]
        pub(super) function_id: u64,
        #[prost(int64, tag = "2")]
        pub(super) line: i64,
    }

    #[derive(Message)]
    pub(super) struct Function {
        #[prost(uint64, tag = "1")]
        pub(super) id: u64,
        #[prost(int64, tag = "2")]
        pub(super) name: i64,
        #[prost(int64, tag = "3")]
        pub(super) system_name: i64,
        #[prost(int64, tag = "4")]
        pub(super) filename: i64,
    }
}
