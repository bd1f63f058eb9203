//! A profile with its names, which owns all its data: pprof's own message, known to be consistent.

mod read;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::proto;

/// A profile with its names, from [`symbolize`](super::symbolize) or from a file.
#[derive(Debug)]
pub struct Symbolized {
    /// Every id is one more than its item's index, every id and string that is referred to exists,
    /// and each sample has one value for each sample type. So no look-up can fail.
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
        &self.message.string_table[index as usize]
    }

    fn frame(&self, location: &proto::Location, line: Option<&proto::Line>) -> Frame {
        let function = line.map(|line| &self.message.function[line.function_id as usize - 1]);
        let mapping = (location.mapping_id as usize).checked_sub(1);
        let name = match (function, mapping.map(|index| &self.message.mapping[index])) {
            (Some(function), _) => self.string(function.name).to_owned(),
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
            let frame = move |index| self.profile.frame(location, location.line.get(index));
            (location.address, (0..location.line.len().max(1)).map(frame))
        })
    }
}

pub(super) fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
