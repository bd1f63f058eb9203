//! Reads the few fields of profile.proto that the comparison needs.

use super::{Delays, HANDOFF, scenarios::SITES};
use prost::Message;
use std::collections::HashMap;
use std::io::Read;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
}

/// The delay under each site. Whatever is under none, `[lost]` included, goes to `other`.
pub fn delays(profile: &spanlock::profile::Profile) -> Delays {
    let (mut packed, mut bytes) = (Vec::new(), Vec::new());
    profile.write_pprof(&mut packed).expect("writing to memory");
    flate2::read::GzDecoder::new(&packed[..])
        .read_to_end(&mut bytes)
        .expect("gzip");
    let profile = Profile::decode(&bytes[..]).expect("a pprof profile");

    let name = |function: &Function| (function.id, &profile.strings[function.name as usize]);
    let names: HashMap<_, _> = profile.functions.iter().map(name).collect();
    let lines: HashMap<_, _> = profile
        .locations
        .iter()
        .map(|at| (at.id, &at.lines))
        .collect();
    let mut delays = Delays::new();
    for sample in &profile.samples {
        let frames = sample.locations.iter().flat_map(|id| lines[id]);
        let site = frames
            .flat_map(|line| names[&line.function].split("::"))
            .find_map(|part| {
                SITES
                    .into_iter()
                    .chain([HANDOFF])
                    .find(|&site| site == part)
            });
        *delays.entry(site.unwrap_or("other")).or_default() += sample.values[1] as f64;
    }
    delays
}
