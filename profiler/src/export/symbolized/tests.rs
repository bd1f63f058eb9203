use std::io::{ErrorKind, Read};

use fastrand::Rng;

use super::*;

fn list<T>(
    rng: &mut Rng,
    count: std::ops::Range<u64>,
    item: impl Fn(&mut Rng, u64) -> T,
) -> Vec<T> {
    (1..=rng.u64(count)).map(|id| item(rng, id)).collect()
}

/// A consistent message in which every table has something.
fn random_message(rng: &mut Rng) -> proto::Profile {
    let mut string_table = vec![Vec::new()];
    string_table.extend(list(rng, 1..20, |rng, _| {
        String::from_iter((0..rng.usize(..9)).map(|_| rng.char(..))).into()
    }));
    let string = |rng: &mut Rng| rng.i64(0..string_table.len() as i64);
    let value_type = |rng: &mut Rng, _| proto::ValueType {
        r#type: string(rng),
        unit: string(rng),
    };
    let sample_type = list(rng, 1..6, value_type);
    let mapping = list(rng, 1..4, |rng, id| proto::Mapping {
        id,
        memory_start: rng.u64(..),
        memory_limit: rng.u64(..),
        file_offset: rng.u64(..),
        filename: string(rng),
        build_id: string(rng),
        has_functions: rng.bool(),
        has_filenames: rng.bool(),
        has_line_numbers: rng.bool(),
        has_inline_frames: rng.bool(),
    });
    let function = list(rng, 1..9, |rng, id| proto::Function {
        id,
        name: string(rng),
        system_name: string(rng),
        filename: string(rng),
    });
    let location = list(rng, 1..12, |rng, id| proto::Location {
        id,
        mapping_id: rng.u64(..=mapping.len() as u64),
        address: rng.u64(..),
        line: list(rng, 0..3, |rng, _| proto::Line {
            function_id: rng.u64(1..=function.len() as u64),
            line: rng.i64(-1..99),
        }),
    });
    let sample = list(rng, 1..9, |rng, _| proto::Sample {
        location_id: list(rng, 0..6, |rng, _| rng.u64(1..=location.len() as u64)),
        value: sample_type.iter().map(|_| rng.i64(..)).collect(),
        label: list(rng, 0..3, |rng, _| proto::Label {
            key: string(rng),
            str: string(rng),
            num: rng.i64(..),
        }),
    });
    proto::Profile {
        drop_frames: string(rng),
        keep_frames: string(rng),
        time_nanos: rng.i64(..),
        duration_nanos: rng.i64(..),
        period_type: Some(value_type(rng, 0)),
        period: rng.i64(..),
        comment: list(rng, 0..3, |rng, _| string(rng)),
        default_sample_type: string(rng),
        sample_type,
        sample,
        mapping,
        location,
        function,
        string_table,
    }
}

fn gzipped(message: proto::Profile) -> Vec<u8> {
    let mut bytes = Vec::new();
    let profile = Symbolized::new(message, Default::default());
    profile.write_pprof(&mut bytes).unwrap();
    bytes
}

fn refusal(input: impl Read) -> String {
    let error = Symbolized::read_pprof(input).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidData);
    error.to_string()
}

#[test]
fn what_is_written_is_read_back_gzipped_or_not_and_whatever_its_ids() {
    for seed in 0..200 {
        let message = || random_message(&mut Rng::with_seed(seed));
        let expected = message().encode_to_vec();
        let mut sparse = message();
        let scatter = |id: &mut u64| *id = id.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (sparse.mapping.iter_mut()).for_each(|mapping| scatter(&mut mapping.id));
        (sparse.function.iter_mut()).for_each(|function| scatter(&mut function.id));
        for location in &mut sparse.location {
            scatter(&mut location.id);
            scatter(&mut location.mapping_id);
            (location.line.iter_mut()).for_each(|line| scatter(&mut line.function_id));
        }
        for sample in &mut sparse.sample {
            sample.location_id.iter_mut().for_each(scatter);
        }
        for bytes in [gzipped(message()), expected.clone(), gzipped(sparse)] {
            let read = Symbolized::read_pprof(&bytes[..]).unwrap();
            assert_eq!(read.message.encode_to_vec(), expected, "seed {seed}");
        }
    }
}

#[test]
fn empty_truncated_and_foreign_input_is_refused_with_the_reason() {
    assert_eq!(refusal(io::empty()), "the profile is empty");
    let nothing = gzipped(proto::Profile::default());
    assert_eq!(refusal(&nothing[..]), "the profile is empty");
    let whole = gzipped(random_message(&mut Rng::with_seed(1)));
    for length in 1..whole.len() {
        assert!(refusal(&whole[..length]).contains("truncated"), "{length}");
    }
    for foreign in [
        "<!DOCTYPE html>",
        "404 page not found\n",
        "\x7fELF",
        "H\x01",
    ] {
        assert!(refusal(foreign.as_bytes()).contains("not a pprof profile"));
    }
    assert!(refusal(io::repeat(0)).contains("larger than 256 MiB"));
}

#[test]
fn a_dangling_reference_is_refused_and_named() {
    type Damage = fn(&mut proto::Profile);
    fn line(function_id: u64) -> Vec<proto::Line> {
        let line = 1;
        vec![proto::Line { function_id, line }]
    }
    let cases: [(Damage, &str); 9] = [
        (
            |m| m.sample[0].location_id.push(77),
            "location 77 is missing",
        ),
        (|m| m.location[0].mapping_id = 77, "mapping 77 is missing"),
        (|m| m.location[0].line = line(77), "function 77 is missing"),
        (|m| m.location[0].line = line(0), "function 0 is missing"),
        (|m| m.function[0].name = 77, "string 77 is missing"),
        (|m| m.comment.push(-1), "string -1 is missing"),
        (|m| m.mapping[0].id = 0, "mapping id 0"),
        (
            |m| {
                m.function.push(proto::Function {
                    id: 1,
                    ..Default::default()
                })
            },
            "used twice",
        ),
        (|m| m.sample[0].value.clear(), "has 0 values"),
    ];
    for (damage, expected) in cases {
        let mut message = random_message(&mut Rng::with_seed(2));
        damage(&mut message);
        let reason = refusal(&gzipped(message)[..]);
        assert!(reason.contains(expected), "{reason}");
    }
}

#[test]
fn whatever_is_accepted_after_random_damage_can_be_used() {
    let mut rng = Rng::with_seed(3);
    let mut accepted = 0;
    for _ in 0..3000 {
        let mut bytes = random_message(&mut rng).encode_to_vec();
        let position = rng.usize(..bytes.len());
        bytes[position] = rng.u8(..);
        if let Ok(profile) = Symbolized::read_pprof(&bytes[..]) {
            accepted += 1;
            assert!(profile.folded().len() <= profile.samples().len());
            assert_eq!(profile.comments().count(), profile.message.comment.len());
            for sample in profile.samples() {
                assert_eq!(sample.values().len(), profile.sample_types().len());
                assert_eq!(sample.label("a key that no profile has"), None);
            }
        }
    }
    assert!((300..2700).contains(&accepted), "{accepted}");
}

#[test]
fn a_name_that_is_not_utf_8_is_mended() {
    let mut message = random_message(&mut Rng::with_seed(4));
    message.comment = vec![message.string_table.len() as i64];
    message.string_table.push(b"caf\xe9".into());
    let read = Symbolized::read_pprof(&gzipped(message)[..]).unwrap();
    assert_eq!(Vec::from_iter(read.comments()), ["caf\u{fffd}"]);
}

#[test]
fn a_small_file_that_would_take_gigabytes_is_refused() {
    let empty_samples = [proto::SAMPLE_KEY, 0].repeat(8_000_001);
    assert!(refusal(&empty_samples[..]).contains("over 8000000 samples"));

    let mut message = random_message(&mut Rng::with_seed(5));
    let line = |_| proto::Line {
        function_id: 1,
        line: 1,
    };
    message.location[0].line = Vec::from_iter((0..30_000).map(line));
    message.sample[0].location_id = vec![1; 30_000];
    assert!(refusal(&gzipped(message)[..]).contains("over 500000000 frames"));
}
