//! Reads a profile with the pprof crate's decoder, which shares no code with our encoder.

#![allow(dead_code, reason = "each test program uses a part")]

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::time::Duration;

use pprof::protos::{self, Message};
use spanlock::profile::{self, Kind, Profile};

pub const CONTENTIONS: usize = 0;
pub const DELAY: usize = 1;
pub const ALLOC_OBJECTS: usize = 0;
pub const ALLOC_SPACE: usize = 1;
pub const INUSE_OBJECTS: usize = 2;
pub const INUSE_SPACE: usize = 3;

pub struct Decoded {
    pub raw: protos::Profile,
    pub samples: Vec<Sample>,
}

#[derive(Debug)]
pub struct Sample {
    /// Leaf first. A location without a name gives an empty string.
    pub frames: Vec<String>,
    pub addresses: Vec<u64>,
    pub lock: Option<String>,
    pub bytes: Option<i64>,
    pub values: Vec<i64>,
}

impl Sample {
    pub fn has(&self, function: &str) -> bool {
        self.frames.iter().any(|frame| frame.ends_with(function))
    }

    /// In a profile of locks.
    pub fn delay(&self) -> Duration {
        Duration::from_nanos(self.values[DELAY].try_into().unwrap())
    }
}

pub fn take(kind: Kind) -> Decoded {
    Decoded::of(&profile::snapshot(kind))
}

/// What `work` adds to a profile.
pub fn during(kind: Kind, work: impl FnOnce()) -> Decoded {
    let before = profile::snapshot(kind);
    work();
    Decoded::of(&profile::snapshot(kind).since(&before))
}

impl Decoded {
    pub fn of(profile: &Profile) -> Decoded {
        let mut gzipped = Vec::new();
        profile.write_pprof(&mut gzipped).unwrap();
        Decoded::from_gzip(&gzipped)
    }

    /// Also checks what pprof requires of every profile. The test's own decoding stays out of profiles.
    pub fn from_gzip(gzipped: &[u8]) -> Decoded {
        spanlock_profiler::export::unrecorded(|| {
            let mut bytes = Vec::new();
            flate2::read::GzDecoder::new(gzipped)
                .read_to_end(&mut bytes)
                .unwrap();
            let raw = protos::Profile::parse_from_bytes(&bytes).unwrap();
            assert_eq!(raw.string_table[0], "");
            let samples = samples(&raw);
            let distinct: HashSet<_> = samples
                .iter()
                .map(|sample| {
                    (
                        &sample.addresses,
                        &sample.frames,
                        &sample.lock,
                        sample.bytes,
                    )
                })
                .collect();
            assert_eq!(distinct.len(), samples.len(), "equal stacks are merged");
            Decoded { raw, samples }
        })
    }

    pub fn string(&self, index: i64) -> &str {
        &self.raw.string_table[index as usize]
    }

    pub fn comments(&self) -> String {
        self.raw
            .comment
            .iter()
            .map(|&index| self.string(index))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The samples whose leaf has a name that ends with `function`.
    pub fn at<'a>(&'a self, function: &'a str) -> impl Iterator<Item = &'a Sample> {
        self.samples
            .iter()
            .filter(move |sample| sample.frames[0].ends_with(function))
    }

    pub fn flat(&self, function: &str, column: usize) -> i64 {
        self.at(function).map(|sample| sample.values[column]).sum()
    }

    /// The sum of the column of that name, over the samples with `text` in any frame's name.
    pub fn cumulative(&self, column: &str, text: &str) -> i64 {
        let mut columns = self.raw.sample_type.iter();
        let column = columns
            .position(|kind| self.string(kind.ty) == column)
            .unwrap();
        let samples = self.samples.iter();
        samples
            .filter(|sample| sample.frames.iter().any(|frame| frame.contains(text)))
            .map(|sample| sample.values[column])
            .sum()
    }

    pub fn of_lock<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Sample> {
        self.samples
            .iter()
            .filter(move |sample| sample.lock.as_deref() == Some(name))
    }

    pub fn total(&self, column: usize) -> i64 {
        self.flat("", column)
    }
}

fn by_id<T>(items: &[T], id: impl Fn(&T) -> u64) -> HashMap<u64, &T> {
    let map: HashMap<_, _> = items.iter().map(|item| (id(item), item)).collect();
    assert!(
        map.len() == items.len() && !map.contains_key(&0),
        "ids are distinct and not zero"
    );
    map
}

fn samples(raw: &protos::Profile) -> Vec<Sample> {
    let string = |index: i64| raw.string_table[index as usize].clone();
    let mappings = by_id(&raw.mapping, |mapping| mapping.id);
    let locations = by_id(&raw.location, |location| location.id);
    let functions = by_id(&raw.function, |function| function.id);
    for location in raw
        .location
        .iter()
        .filter(|location| location.mapping_id != 0)
    {
        let mapping = mappings[&location.mapping_id];
        assert!((mapping.memory_start..mapping.memory_limit).contains(&location.address));
    }
    let decode = |sample: &protos::Sample| {
        assert_eq!(sample.value.len(), raw.sample_type.len());
        assert!(!sample.location_id.is_empty());
        let stack = || sample.location_id.iter().map(|id| locations[id]);
        let mut frames = Vec::new();
        for location in stack() {
            frames.extend(
                location
                    .line
                    .iter()
                    .map(|line| string(functions[&line.function_id].name)),
            );
            frames.extend(location.line.is_empty().then(String::new));
        }
        let label = |key: &str| sample.label.iter().find(|label| string(label.key) == key);
        Sample {
            frames,
            addresses: stack().map(|location| location.address).collect(),
            lock: label("lock").map(|label| string(label.str)),
            bytes: label("bytes").map(|label| label.num),
            values: sample.value.clone(),
        }
    };
    raw.sample.iter().map(decode).collect()
}
