//! A profile with its names, which owns all its data: pprof's own message, known to be consistent.

#[cfg(native)]
mod naming;
mod read;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::kinds::{Descriptor, KINDS};
use super::proto;
use super::symbols::demangle;

/// A profile with its names, from [`symbolize`](super::symbolize) or from a file.
#[derive(Debug)]
pub struct Symbolized {
    /// Every id is one more than its item's index, every id and string that is referred to exists,
    /// every string is UTF-8, and each sample has one value for each sample type. So no look-up
    /// can fail.
    message: proto::Profile,
    /// By mapping id, what the loader added to the addresses of each file that is written with its own.
    biases: HashMap<u64, u64>,
}

/// A stack, and what is charged to it.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    profile: &'a Symbolized,
    message: &'a proto::Sample,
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

impl Symbolized {
    pub(super) fn new(message: proto::Profile, biases: HashMap<u64, u64>) -> Self {
        Self { message, biases }
    }

    /// Reads pprof's format, gzipped or not, whichever tool wrote it.
    ///
    /// # Errors
    /// Those of the reader, and `InvalidData` with one line that says what is wrong with the input.
    pub fn read_pprof(reader: impl io::Read) -> io::Result<Self> {
        Ok(Self::new(read::message(reader)?, HashMap::new()))
    }

    /// Writes pprof's format, gzipped, and flushes the writer.
    ///
    /// # Errors
    /// Those of the writer.
    pub fn write_pprof(self, writer: impl Write) -> io::Result<()> {
        PprofWriter::new(writer).finish(self)
    }

    /// Gives locations the addresses that they have in their files, for pprof to name.
    ///
    /// Versions of `go tool pprof` disagree about where a segment that does not start on a page was
    /// mapped, and one that guesses wrong prints wrong names without a warning. To all of them, a mapping
    /// of the whole address space means that there is nothing to adjust.
    fn use_file_addresses(&mut self) {
        for &id in self.biases.keys() {
            let mapping = &mut self.message.mapping[id as usize - 1];
            (mapping.memory_start, mapping.memory_limit) = (0, u64::MAX);
            mapping.file_offset = 0;
        }
        for location in &mut self.message.location {
            if let Some(&bias) = self.biases.get(&location.mapping_id) {
                location.address = location.address.wrapping_sub(bias);
            }
        }
    }

    /// The name and the unit of each value that a sample has.
    pub fn sample_types(&self) -> Vec<(&str, &str)> {
        let types = self.message.sample_type.iter();
        Vec::from_iter(types.map(|ty| (self.string(ty.r#type), self.string(ty.unit))))
    }

    /// The index of the sample type to show: the one that the profile names, or else the last.
    pub fn default_type(&self) -> usize {
        let default = self.string(self.message.default_sample_type);
        let types = self.sample_types();
        let named = types.iter().position(|&(name, _)| name == default);
        named.unwrap_or(types.len() - 1)
    }

    /// Its kind, if it says so, or else if `file_name` has that of a kind with its sample types. Failing those,
    /// the first kind that alone has them, such as `heap` for Go's.
    pub fn kind(&self, file_name: &str) -> Option<&'static Descriptor> {
        let (types, default) = (self.sample_types(), self.default_type());
        let fitting = || {
            KINDS
                .iter()
                .copied()
                .filter(|kind| kind.sample_types == types)
        };
        let is_marked = |kind: &&Descriptor| self.message.string_table.contains(&kind.mark());
        let words = file_name.rsplit(|letter: char| !letter.is_alphabetic());
        let mut named = words.filter_map(Descriptor::named);
        // Only the kinds of waits cannot be told by their values.
        let is_plain = |kind: &&Descriptor| {
            kind.default_type == default && kind.period_type.0 != "contentions"
        };
        (fitting().find(is_marked))
            .or_else(|| named.find(|kind| kind.sample_types == types))
            .or_else(|| fitting().find(is_plain))
    }

    /// Only Linux on x86-64 and aarch64 can name a profile from a binary.
    ///
    /// # Errors
    /// Always.
    #[cfg(not(native))]
    pub fn name_from(&mut self, _: &std::path::Path) -> io::Result<bool> {
        Err(io::Error::other(
            "binaries are read only on Linux for x86-64 and aarch64",
        ))
    }

    /// The path of the program, if it is known.
    pub fn program(&self) -> &str {
        self.message
            .mapping
            .first()
            .map_or("", |it| self.string(it.filename))
    }

    /// The time that it covers, if that is a window.
    pub fn duration(&self) -> Option<Duration> {
        let nanos = self.message.duration_nanos.try_into().ok();
        nanos.filter(|&nanos| nanos > 0).map(Duration::from_nanos)
    }

    /// Regular expressions for the functions that a reader should drop, with all that they called, and for
    /// the exceptions. Either may be empty.
    pub fn frames_to_drop_and_keep(&self) -> [&str; 2] {
        [self.message.drop_frames, self.message.keep_frames].map(|index| self.string(index))
    }

    /// Each address that a stack has: whether it is in no library, and its frames,
    /// innermost first.
    pub fn locations(&self) -> impl Iterator<Item = (bool, impl Iterator<Item = Frame>)> {
        let locations = self.message.location.iter();
        locations.map(|location| (location.mapping_id <= 1, self.frames_at(location)))
    }

    fn frames_at(&self, location: &proto::Location) -> impl DoubleEndedIterator<Item = Frame> {
        (0..location.line.len().max(1)).map(|index| self.frame(location, location.line.get(index)))
    }

    /// In our own profiles, why they are empty, incomplete or without names.
    pub fn comments(&self) -> impl Iterator<Item = &str> {
        self.message.comment.iter().map(|&index| self.string(index))
    }

    /// In our own profiles, the heaviest comes first.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = Sample<'_>> {
        let (profile, samples) = (self, self.message.sample.iter());
        samples.map(move |message| Sample { profile, message })
    }

    /// One line for each stack, as flame graph tools read them: the frames from the root with `;` between
    /// them, a space, and the value of the default type. Values below one are left out.
    pub fn folded(&self) -> Vec<String> {
        let default = self.default_type();
        let mut sums = BTreeMap::<String, i64>::new();
        for sample in self.samples() {
            let name = |frame: Frame| frame.function.replace(';', ",");
            let stack = Vec::from_iter(sample.frames().rev().map(name)).join(";");
            let sum = sums.entry(one_line(&stack)).or_default();
            *sum = sum.saturating_add(sample.values()[default]);
        }
        let positive = sums.into_iter().filter(|(_, sum)| *sum > 0);
        Vec::from_iter(positive.map(|(stack, sum)| format!("{stack} {sum}")))
    }

    fn string(&self, index: i64) -> &str {
        str::from_utf8(&self.message.string_table[index as usize]).unwrap_or_default()
    }

    /// Some tools leave demangling to the reader.
    fn function_name(&self, function: &proto::Function) -> String {
        let [name, system_name] = [function.name, function.system_name].map(|it| self.string(it));
        if name.is_empty() || name == system_name {
            return demangle(system_name).unwrap_or_else(|| system_name.to_owned());
        }
        name.to_owned()
    }

    fn frame(&self, location: &proto::Location, line: Option<&proto::Line>) -> Frame {
        let function = line.map(|line| &self.message.function[line.function_id as usize - 1]);
        let mapping = (location.mapping_id as usize).checked_sub(1);
        let name = match (function, mapping.map(|index| &self.message.mapping[index])) {
            (Some(function), _) => self.function_name(function),
            (None, Some(mapping)) => {
                let file = self.string(mapping.filename).rsplit(['/', '\\']).next();
                let offset = location.address.wrapping_sub(mapping.memory_start);
                let offset = offset.wrapping_add(mapping.file_offset);
                format!("{}+{offset:#x}", file.unwrap_or_default())
            }
            (None, None) => format!("{:#x}", location.address),
        };
        let file = function.map(|function| self.string(function.filename));
        Frame {
            function: name,
            file: file.filter(|file| !file.is_empty()).map(str::to_owned),
            line: line.and_then(|line| line.line.try_into().ok().filter(|&line| line != 0)),
        }
    }
}

/// Writes pprof's format a sample at a time. The fields of a message may come in any order.
pub(super) struct PprofWriter<W: Write> {
    gzip: GzEncoder<W>,
    buffer: Vec<u8>,
}

impl<W: Write> PprofWriter<W> {
    pub(super) fn new(writer: W) -> Self {
        let (gzip, buffer) = (GzEncoder::new(writer, Compression::fast()), Vec::new());
        Self { gzip, buffer }
    }

    pub(super) fn write_sample(&mut self, sample: &proto::Sample) -> io::Result<()> {
        const WORTH_PACKING: usize = 32 << 10;
        self.buffer.push(proto::SAMPLE_KEY);
        sample.encode_length_delimited(&mut self.buffer)?;
        if self.buffer.len() >= WORTH_PACKING {
            self.gzip.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    /// Adds the profile that the samples belong to, and flushes the writer.
    pub(super) fn finish(mut self, mut profile: Symbolized) -> io::Result<()> {
        profile.use_file_addresses();
        profile.message.encode(&mut self.buffer)?;
        self.gzip.write_all(&self.buffer)?;
        self.gzip.finish()?.flush()
    }
}

impl<'a> Sample<'a> {
    /// One for each of [`Symbolized::sample_types`].
    pub fn values(self) -> &'a [i64] {
        &self.message.value
    }

    /// The text of a label, such as `lock`.
    pub fn label(self, key: &str) -> Option<&'a str> {
        let mut labels = self.message.label.iter();
        let label = labels.find(|label| self.profile.string(label.key) == key)?;
        Some(self.profile.string(label.str))
    }

    /// The stack, leaf first, as positions in [`Symbolized::locations`].
    pub fn stack(self) -> impl ExactSizeIterator<Item = usize> + DoubleEndedIterator {
        self.message.location_id.iter().map(|&id| id as usize - 1)
    }

    /// The stack's frames, leaf first.
    pub fn frames(self) -> impl DoubleEndedIterator<Item = Frame> {
        self.locations().flat_map(|(_, frames)| frames)
    }

    /// The stack's addresses, leaf first, each with its frames: several where calls were inlined.
    pub fn locations(
        self,
    ) -> impl DoubleEndedIterator<Item = (u64, impl DoubleEndedIterator<Item = Frame>)> {
        self.message.location_id.iter().map(move |&id| {
            let location = &self.profile.message.location[id as usize - 1];
            (location.address, self.profile.frames_at(location))
        })
    }
}

pub(super) fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
