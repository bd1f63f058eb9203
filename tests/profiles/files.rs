//! `SPANLOCK_PROFILE_DIR`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use crate::decode::{Decoded, INUSE_SPACE};
use crate::heap::allocate;
use crate::process::{Child, child, file_names, in_fork, scratch};
use crate::watch;

pub const VARIABLE: &str = "SPANLOCK_PROFILE_DIR";
/// The files of one process.
pub const KINDS: usize = 5;

/// Runs the child with the variable set to `out`, and returns its working directory and its stderr.
fn run_with_directory(child: Child) -> (tempfile::TempDir, String) {
    let directory = scratch();
    let stderr = child
        .current_dir(directory.path())
        .env(VARIABLE, "out")
        .run();
    (directory, stderr)
}

/// The profiles of one kind, in the order of their names.
pub fn read(directory: &Path, kind: &str) -> Vec<Decoded> {
    let names = file_names(directory)
        .into_iter()
        .filter(|name| name.ends_with(&format!(".{kind}.pb.gz")));
    names
        .map(|name| Decoded::from_gzip(&fs::read(directory.join(name)).unwrap()))
        .collect()
}

#[test]
fn each_process_writes_each_kind_where_it_was_first_told() {
    let (directory, stderr) = run_with_directory(child(|| {
        std::env::set_current_dir("/").unwrap();
        allocate(64 << 20).leak();
        in_fork(|| std::mem::forget(allocate(32 << 20)));
    }));
    let out = directory.path().join("out");
    assert_eq!((file_names(&out).len(), stderr.as_str()), (2 * KINDS, ""));
    for kind in ["mutex", "block", "wait", "peak"] {
        assert_eq!(read(&out, kind).len(), 2);
    }
    let mut leaks: Vec<_> = read(&out, "heap")
        .iter()
        .map(|heap| heap.flat("::allocate", INUSE_SPACE))
        .collect();
    leaks.sort_unstable();
    assert_eq!(leaks, [64 << 20, 96 << 20]);
}

#[test]
fn a_program_that_never_recorded_anything_gets_files_that_say_so() {
    let (directory, _) =
        run_with_directory(child(|| ()).env(watch::USE_SYSTEM.to_str().unwrap(), "1"));
    assert!(
        read(&directory.path().join("out"), "mutex")[0]
            .comments()
            .contains("no samples")
    );
}

#[test]
fn a_call_replaces_the_variable_and_no_file_is_overwritten() {
    let (directory, _) = run_with_directory(child(|| {
        spanlock::settings::set_profile_dir(Some(Path::new("other")));
        let program = std::env::current_exe().unwrap();
        let name = format!(
            "{}.{}.heap.pb.gz",
            program.file_name().unwrap().display(),
            std::process::id()
        );
        fs::create_dir("other").unwrap();
        fs::write(Path::new("other").join(name), "from an earlier run").unwrap();
        in_fork(|| spanlock::settings::set_profile_dir(None));
    }));
    assert_eq!(file_names(directory.path()), ["other"]);
    let other = directory.path().join("other");
    let files = file_names(&other);
    assert_eq!(files.len(), KINDS + 1);
    assert!(
        files.iter().any(|name| name.ends_with("-2.heap.pb.gz")),
        "{files:?}"
    );
    assert!(
        files
            .iter()
            .any(|name| fs::read(other.join(name)).unwrap() == b"from an earlier run")
    );
}

#[test]
fn an_exit_from_a_small_stack_writes_the_files() {
    let (directory, _) = run_with_directory(child(|| {
        in_fork(|| {
            allocate(64 << 20).leak();
            let small = std::thread::Builder::new().stack_size(32 << 10);
            small
                .spawn(|| std::process::exit(0))
                .unwrap()
                .join()
                .unwrap();
        });
    }));
    assert!(
        read(&directory.path().join("out"), "heap")
            .iter()
            .any(|heap| heap.flat("::allocate", INUSE_SPACE) > 0)
    );
}

/// Has a library's destructor call `last`, while 64 MiB are in `KEPT`.
fn in_use_after_a_destructor(last: extern "C" fn()) -> Vec<i64> {
    let (directory, _) = run_with_directory(child(|| {
        let code =
            "void (*last)(void); __attribute__((destructor)) static void end(void) { last(); }";
        fs::write("end.c", code).unwrap();
        let arguments = ["-shared", "-fPIC", "end.c", "-o", "end.so"];
        assert!(
            Command::new("cc")
                .args(arguments)
                .status()
                .unwrap()
                .success()
        );
        *KEPT.lock().unwrap() = allocate(64 << 20);
        // SAFETY: the library's variable has this type.
        unsafe {
            let library = libc::dlopen(c"./end.so".as_ptr(), libc::RTLD_NOW);
            *libc::dlsym(library, c"last".as_ptr()).cast() = last;
        }
    }));
    let out = directory.path().join("out");
    assert_eq!(file_names(&out).len(), KINDS);
    let in_use = |heap: &Decoded| heap.flat("::allocate", INUSE_SPACE);
    read(&out, "heap").iter().map(in_use).collect()
}

static KEPT: Mutex<Vec<u8>> = Mutex::new(Vec::new());

#[test]
#[cfg(target_env = "gnu")]
fn what_a_librarys_destructor_frees_is_not_in_use() {
    extern "C" fn free() {
        *KEPT.lock().unwrap() = Vec::new();
    }
    assert_eq!(in_use_after_a_destructor(free), [0]);
}

#[test]
fn a_destructor_that_ends_the_process_loses_no_file() {
    extern "C" fn quit() {
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(0) }
    }
    assert_eq!(in_use_after_a_destructor(quit), [64 << 20]);
}

#[test]
fn a_failed_write_says_why_and_leaves_nothing() {
    let (directory, stderr) = run_with_directory(child(fill_the_disk));
    assert_eq!(file_names(&directory.path().join("out")), [""; 0]);
    assert_one_complaint(&stderr);
}

pub fn fill_the_disk() {
    let limit = libc::rlimit {
        rlim_cur: 100,
        rlim_max: 100,
    };
    // SAFETY: the call only reads the limit.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) }, 0);
}

#[track_caller]
pub fn assert_one_complaint(stderr: &str) {
    let explained =
        stderr.starts_with("spanlock: cannot write") && stderr.contains("File too large");
    assert!(explained && stderr.lines().count() == 1, "{stderr}");
}

#[test]
fn a_directory_that_cannot_be_made_is_reported_once() {
    let (_directory, stderr) = run_with_directory(child(|| fs::write("out", "a file").unwrap()));
    assert!(
        stderr.starts_with("spanlock: cannot create")
            && stderr.contains("/out")
            && stderr.lines().count() == 1,
        "{stderr}"
    );
}

#[test]
fn quotes_around_the_directory_are_no_part_of_its_name() {
    let directory = scratch();
    let child = child(|| ()).current_dir(directory.path());
    assert_eq!(child.env(VARIABLE, "\"my out\"\r").run(), "");
    assert_eq!(file_names(directory.path()), ["my out"]);
}
