//! What pprof tools expect of a profile, and what a profile says about itself.

use std::hint::black_box;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use pprof::protos::ValueType;
use spanlock::profile::{self, Kind};
use spanlock_profiler::export;

use crate::decode::{ALLOC_SPACE, Decoded, during, take};
use crate::heap::allocate;
use crate::process::{self, child, child_of, isolated, sampling_everything};
use crate::watch;

fn type_name(profile: &Decoded, value: &ValueType) -> String {
    format!(
        "{}/{}",
        profile.string(value.ty),
        profile.string(value.unit)
    )
}

#[test]
fn sample_types_and_periods_are_gos() {
    isolated(|| {
        const WAITS: &str = "contentions/count delay/nanoseconds";
        const HEAP: &str =
            "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes";
        let allocs = crate::served("allocs");
        for (profile, types, default, period_type, period) in [
            (take(Kind::Mutex), WAITS, "delay", "contentions/count", 1),
            (take(Kind::Block), WAITS, "delay", "contentions/count", 1),
            (
                take(Kind::Heap),
                HEAP,
                "inuse_space",
                "space/bytes",
                512 << 10,
            ),
            (
                Decoded::of(&allocs),
                HEAP,
                "alloc_space",
                "space/bytes",
                512 << 10,
            ),
        ] {
            let names: Vec<_> = profile
                .raw
                .sample_type
                .iter()
                .map(|value| type_name(&profile, value))
                .collect();
            assert_eq!(names.join(" "), types);
            assert_eq!(profile.string(profile.raw.default_sample_type), default);
            assert_eq!(type_name(&profile, &profile.raw.period_type), period_type);
            assert_eq!(profile.raw.period, period);
        }
    });
}

#[test]
fn a_delta_has_the_time_of_its_end_and_its_measured_length() {
    let wall = || {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_nanos() as i64
    };
    let started = Instant::now();
    let before = profile::snapshot(Kind::Block);
    std::thread::sleep(Duration::from_millis(20));
    let (earliest, after, latest) = (wall(), profile::snapshot(Kind::Block), wall());
    let longest = started.elapsed().as_nanos() as i64;
    let delta = Decoded::of(&after.since(&before)).raw;
    assert!((earliest..=latest).contains(&delta.time_nanos));
    assert!((20_000_000..=longest).contains(&delta.duration_nanos));
}

#[test]
#[should_panic = "cannot subtract a Heap profile from a Mutex profile"]
fn profiles_of_different_kinds_cannot_be_subtracted() {
    let _ = profile::snapshot(Kind::Mutex).since(&profile::snapshot(Kind::Heap));
}

#[test]
fn a_writers_error_is_returned_even_if_it_comes_with_the_flush() {
    let profile = profile::snapshot(Kind::Mutex);
    assert_eq!(
        profile.write_pprof(&mut [0; 20][..]).unwrap_err().kind(),
        io::ErrorKind::WriteZero
    );
    let mut small = [0; 20];
    let mut buffered = io::BufWriter::with_capacity(1 << 20, &mut small[..]);
    assert!(profile.write_pprof(&mut buffered).is_err() && buffered.flush().is_err());
}

struct Cache;

trait Store {
    fn put(&self) -> Vec<u8>;
}

const PUT: &str = "<profiles::format::Cache as profiles::format::Store>::put";
const LINE_OF_CALL: u32 = line!() + 5;

impl Store for Cache {
    #[inline(never)]
    fn put(&self) -> Vec<u8> {
        black_box(inlined())
    }
}

#[inline(always)]
fn inlined() -> Vec<u8> {
    black_box(Vec::with_capacity(4096))
}

#[test]
fn names_files_lines_and_inlined_frames_need_no_binary() {
    sampling_everything(|| {
        let heap = during(Kind::Heap, || drop(Cache.put()));
        let sample = heap.at("format::inlined").next().unwrap();
        assert_eq!((sample.frames[1].as_str(), sample.bytes), (PUT, Some(4096)));

        let location = heap
            .raw
            .location
            .iter()
            .find(|location| location.address == sample.addresses[0])
            .unwrap();
        let [_, outer] = &location.line[..] else {
            panic!("{location:?}")
        };
        let function = heap
            .raw
            .function
            .iter()
            .find(|function| function.id == outer.function_id)
            .unwrap();
        assert!(
            heap.string(function.system_name).starts_with('_'),
            "pprof would shorten a name equal to it"
        );
        assert!(heap.string(function.filename).ends_with(file!()));
        assert_eq!(outer.line, LINE_OF_CALL.into());
        let offset = location.address - <Cache as Store>::put as *const () as u64;
        assert!(offset < 1024, "addresses are real");
        assert_eq!(
            export::symbols(&[location.address as usize, 1, usize::MAX]),
            [Some(PUT.to_owned()), None, None]
        );

        let executable = &heap.raw.mapping[0];
        assert_eq!(location.mapping_id, executable.id);
        assert_eq!(
            PathBuf::from(heap.string(executable.filename)),
            std::env::current_exe().unwrap()
        );
        assert!(
            executable.has_line_numbers && executable.has_filenames && executable.has_inline_frames
        );
        assert!(executable.has_functions);
        assert_eq!(heap.string(executable.build_id), build_id());
        assert_eq!(heap.comments(), "");
    });
}

fn build_id() -> String {
    let notes = Command::new("readelf")
        .arg("-n")
        .arg(std::env::current_exe().unwrap())
        .output()
        .unwrap();
    let notes = String::from_utf8_lossy(&notes.stdout);
    notes
        .lines()
        .find_map(|line| line.trim().strip_prefix("Build ID: "))
        .unwrap_or_default()
        .to_owned()
}

#[test]
fn the_text_forms_show_the_stack() {
    sampling_everything(|| {
        let before = profile::snapshot(Kind::Heap);
        let _kept = Cache.put();
        let heap = profile::snapshot(Kind::Heap).since(&before);
        let place = format!("{}:{LINE_OF_CALL}\n", file!());

        let summary = heap.to_string();
        assert!(summary.contains("4.0 KiB in use in 1 block"), "{summary}");
        assert!(summary.contains(&format!("{PUT}  at {place}")), "{summary}");

        let mut text = Vec::new();
        export::write_text(&heap, &mut text).unwrap();
        let text = String::from_utf8(text).unwrap();
        assert!(
            text.starts_with("heap profile: ")
                && text.contains("\n1: 4096 [1: 4096] @ 0x")
                && text.contains(&place),
            "{text}"
        );

        let end = format!(";{PUT};profiles::format::inlined 4096");
        assert!(
            export::symbolize(&heap)
                .folded()
                .iter()
                .any(|line| line.ends_with(&end))
        );
    });
}

/// Runs `body` in a copy of this program that `make` writes.
fn in_a_copy(make: impl FnOnce(&Path, &Path), body: impl FnOnce()) {
    let directory = process::scratch();
    let copy = directory.path().join("copy");
    if process::is_child() {
        drop(directory);
    } else {
        make(&std::env::current_exe().unwrap(), &copy);
    }
    child_of(&copy, body).run();
}

/// `.ci/quickstart` has the real client resolve such a profile.
#[test]
fn a_stripped_program_says_so_and_leaves_pprof_what_it_needs() {
    let strip = |original: &Path, copy: &Path| {
        assert!(
            Command::new("strip")
                .arg(original)
                .arg("-o")
                .arg(copy)
                .status()
                .unwrap()
                .success()
        );
    };
    in_a_copy(strip, || {
        let heap = during(Kind::Heap, || drop(allocate(64 << 20)));
        assert!(
            heap.comments().contains("is stripped"),
            "{}",
            heap.comments()
        );
        let executable = &heap.raw.mapping[0];
        assert!(!executable.has_functions && !executable.has_line_numbers);
        assert_eq!(heap.string(executable.build_id), build_id());
        // Addresses are as in the file. A position-independent one starts at zero.
        unsafe extern "C" {
            safe static __ehdr_start: libc::Elf64_Ehdr;
        }
        let bias = if __ehdr_start.e_type == libc::ET_DYN {
            &raw const __ehdr_start as u64
        } else {
            0
        };
        assert_eq!((executable.memory_start, executable.file_offset), (0, 0));
        let function = allocate as *const () as u64 - bias;
        let mut addresses = heap.samples.iter().flat_map(|sample| &sample.addresses);
        assert!(addresses.any(|address| (function..function + 512).contains(address)));
    });
}

#[test]
fn a_program_that_was_replaced_on_disk_still_has_names() {
    in_a_copy(
        |original, copy| std::fs::hard_link(original, copy).unwrap(),
        || {
            let program = std::env::current_exe().unwrap();
            std::fs::remove_file(&program).unwrap();
            std::fs::copy("/bin/sh", &program).unwrap();
            let heap = during(Kind::Heap, || drop(allocate(64 << 20)));
            assert_eq!(heap.flat("heap::allocate", ALLOC_SPACE), 64 << 20);
        },
    );
}

#[test]
fn an_empty_profile_says_why() {
    let reason = |kind| {
        let snapshot = profile::snapshot(kind);
        let empty = snapshot.since(&snapshot);
        let comments = Decoded::of(&empty).comments();
        let text = empty.to_string();
        assert!(comments.lines().all(|line| text.contains(line)), "{text}");
        comments
    };
    isolated(|| {
        assert!(reason(Kind::Mutex).contains("no unlock"));
        assert!(reason(Kind::Block).contains("nothing has waited"));
        assert!(reason(Kind::Heap).contains("too little was allocated"));
        spanlock::settings::set_heap_sample_interval(0);
        spanlock::settings::set_lock_profile(false);
        for kind in [Kind::Mutex, Kind::Block, Kind::Heap] {
            assert!(reason(kind).contains("sampling is off"));
        }
    });
}

#[test]
fn a_heap_profile_under_another_allocator_says_so() {
    let body = || {
        let heap = during(Kind::Heap, || drop(allocate(64 << 20)));
        assert!(heap.samples.is_empty() && heap.comments().contains("another allocator"));
    };
    child(body)
        .env(watch::USE_SYSTEM.to_str().unwrap(), "1")
        .run();
}
