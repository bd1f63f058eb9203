//! Reads a pprof file that anybody may have written, and checks every reference in it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, ErrorKind, Read};

use flate2::bufread::MultiGzDecoder;
use prost::Message;

use crate::export::proto;

/// Packed or unpacked. A million stacks of 30 frames take under half of this.
const LIMIT_MIB: u64 = 256;
/// Samples, mappings, locations and functions. Two bytes of a file can make one, which takes 70 in memory.
const MOST_RECORDS: usize = 8_000_000;
/// With those that are inlined.
const MOST_FRAMES: usize = 500_000_000;
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

pub(super) fn message(reader: impl Read) -> io::Result<proto::Profile> {
    let invalid = |reason: String| io::Error::new(ErrorKind::InvalidData, reason);
    let limit = LIMIT_MIB << 20;
    let mut bytes = Vec::new();
    reader.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.starts_with(GZIP_MAGIC) && bytes.len() as u64 <= limit {
        let packed = std::mem::take(&mut bytes);
        let mut gzip = MultiGzDecoder::new(&packed[..]).take(limit + 1);
        let damaged = |error| invalid(format!("the profile is truncated or damaged: {error}"));
        gzip.read_to_end(&mut bytes).map_err(damaged)?;
    }
    let decoded = match bytes.len() as u64 {
        0 => Err("the profile is empty".to_owned()),
        length if length > limit => Err(format!("the profile is larger than {LIMIT_MIB} MiB")),
        _ => decode(&bytes),
    };
    decoded.map_err(invalid)
}

fn decode(bytes: &[u8]) -> Result<proto::Profile, String> {
    // The format has no magic number and no end marker, but every profile has these two.
    let is_profile = |message: &proto::Profile| {
        !message.sample_type.is_empty() && message.string_table.first().is_some_and(Vec::is_empty)
    };
    const FOREIGN: &str = "this is not a pprof profile, or it is truncated";
    let outline = proto::Outline::decode(bytes).map_err(|_| FOREIGN)?;
    let tables = [
        outline.sample,
        outline.mapping,
        outline.location,
        outline.function,
    ];
    if tables.iter().map(Vec::len).sum::<usize>() > MOST_RECORDS {
        return Err(format!(
            "the profile has over {MOST_RECORDS} samples, locations and functions"
        ));
    }
    let decoded = proto::Profile::decode(bytes).ok().filter(is_profile);
    let mut message = decoded.ok_or(FOREIGN)?;
    check(&mut message).map_err(|fault| format!("the profile is damaged: {fault}"))?;
    let ids = message.sample.iter().flat_map(|sample| &sample.location_id);
    let frames = ids.map(|&id| message.location[id as usize - 1].line.len());
    if frames.fold(0, usize::saturating_add) > MOST_FRAMES {
        return Err(format!("the profile has over {MOST_FRAMES} frames"));
    }
    for text in &mut message.string_table {
        if let Cow::Owned(mended) = String::from_utf8_lossy(text) {
            *text = mended.into();
        }
    }
    Ok(message)
}

/// Establishes what `Symbolized` relies on. A file's ids may be any numbers, so they are replaced.
fn check(message: &mut proto::Profile) -> Result<(), String> {
    let mappings = renumber("mapping", &mut message.mapping, |item| &mut item.id)?;
    let functions = renumber("function", &mut message.function, |item| &mut item.id)?;
    let locations = renumber("location", &mut message.location, |item| &mut item.id)?;
    let count = message.string_table.len() as i64;
    let strings = |indices: &[i64]| match indices.iter().find(|index| !(0..count).contains(index)) {
        Some(index) => Err(format!("string {index} is missing")),
        None => Ok(()),
    };
    strings(&[
        message.drop_frames,
        message.keep_frames,
        message.default_sample_type,
    ])?;
    strings(&message.comment)?;
    for value_type in message.sample_type.iter().chain(&message.period_type) {
        strings(&[value_type.r#type, value_type.unit])?;
    }
    for mapping in &message.mapping {
        strings(&[mapping.filename, mapping.build_id])?;
    }
    for function in &message.function {
        strings(&[function.name, function.system_name, function.filename])?;
    }
    for location in &mut message.location {
        if location.mapping_id != 0 {
            mappings(&mut location.mapping_id)?;
        }
        for line in &mut location.line {
            functions(&mut line.function_id)?;
        }
    }
    for sample in &mut message.sample {
        let (values, types) = (sample.value.len(), message.sample_type.len());
        if values != types {
            return Err(format!("a sample has {values} values for {types} types"));
        }
        sample.location_id.iter_mut().try_for_each(&locations)?;
        for label in &sample.label {
            strings(&[label.key, label.str])?;
        }
    }
    Ok(())
}

/// Numbers `items` from one, and returns a function that updates a reference to one of them.
fn renumber<T>(
    what: &'static str,
    items: &mut [T],
    id: fn(&mut T) -> &mut u64,
) -> Result<impl Fn(&mut u64) -> Result<(), String> + use<T>, String> {
    let mut new_ids = HashMap::new();
    for (new, item) in (1..).zip(items) {
        let old = std::mem::replace(id(item), new);
        if old == 0 || new_ids.insert(old, new).is_some() {
            return Err(format!("{what} id {old} is zero or is used twice"));
        }
    }
    Ok(move |id: &mut u64| {
        let missing = || format!("{what} {id} is missing");
        *id = *new_ids.get(id).ok_or_else(missing)?;
        Ok(())
    })
}
