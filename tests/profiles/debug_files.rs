//! Stripped libraries, with their debug info in another file or nowhere.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use spanlock::settings::{MemoryLimit, set_memory_limit};

use crate::process::{sampling_everything, scratch};
use crate::stacks::{build_library, callback_sample, heap_through};

fn objcopy(arguments: &[&str], library: &Path) {
    let mut command = Command::new("objcopy");
    command.current_dir(library.parent().unwrap());
    assert!(command.args(arguments).status().unwrap().success());
}

/// Builds `NAME.so`, strips it with `strip`, and links it to `NAME.debug`.
fn split(directory: &Path, name: &str, strip: &str, compression: &str) -> PathBuf {
    let library = build_library(directory, name, 64, "-g");
    let (code, debug) = (&format!("{name}.so"), &format!("{name}.debug"));
    let compress = &format!("--compress-debug-sections={compression}");
    objcopy(&["--only-keep-debug", compress, code, debug], &library);
    objcopy(&[strip, "--add-gnu-debuglink", debug, code], &library);
    library
}

/// The name of the library's static function, and whether its mapping claims names and lines.
fn found(library: &Path) -> (String, bool, bool) {
    let heap = heap_through(library);
    let sample = callback_sample(&heap);
    assert_eq!(
        sample.frames[3], "entry",
        "an exported name is always there"
    );
    let mut mappings = heap.raw.mapping.iter();
    let mapping = mappings.find(|it| Path::new(heap.string(it.filename)) == library);
    let mapping = mapping.unwrap();
    let name = sample.frames[2].clone();
    (name, mapping.has_functions, mapping.has_line_numbers)
}

#[test]
fn a_debug_link_gives_names_and_lines_unless_its_file_is_stale() {
    sampling_everything(|| {
        let directory = scratch();
        let directory = directory.path();
        for (name, strip, compression) in [
            ("plain", "--strip-all", "none"),
            ("zlib", "--strip-all", "zlib"),
            ("zstd", "--strip-debug", "zstd"),
        ] {
            let library = split(directory, name, strip, compression);
            assert_eq!(found(&library), (name.into(), true, true));
        }

        let library = split(directory, "moved", "--strip-all", "none");
        let (beside, hidden) = (directory.join("moved.debug"), directory.join(".debug"));
        fs::create_dir(&hidden).unwrap();
        fs::rename(&beside, hidden.join("moved.debug")).unwrap();
        fs::copy(directory.join("plain.debug"), &beside).unwrap();
        assert_eq!(found(&library), ("moved".into(), true, true));

        let library = split(directory, "stale", "--strip-all", "none");
        fs::copy(directory.join("plain.debug"), directory.join("stale.debug")).unwrap();
        assert_eq!(found(&library), (String::new(), false, false));
    });
}

#[test]
fn near_the_limit_names_come_from_the_symbol_table_and_lines_once_there_is_room() {
    sampling_everything(|| {
        let directory = scratch();
        let library = build_library(directory.path(), "tight", 64, "-g");
        set_memory_limit(MemoryLimit::Bytes(1 << 20));
        assert_eq!(found(&library), ("tight".into(), true, false));
        let comments = heap_through(&library).comments();
        assert!(comments.contains("memory limit"), "{comments}");
        set_memory_limit(MemoryLimit::Off);
        assert_eq!(found(&library), ("tight".into(), true, true));
    });
}
