//! The files that are written while the process runs, for when it gets no chance to at its end.

use std::path::Path;
use std::time::Duration;
use std::{env, fs, thread};

use spanlock::settings;

use crate::decode::INUSE_SPACE;
use crate::files::{KINDS, VARIABLE, assert_one_complaint, fill_the_disk, read};
use crate::heap::allocate;
use crate::process::{Child, child, file_names, in_fork, scratch, wait_until};

const MIB: i64 = 1 << 20;

fn at_intervals(child: Child, directory: &Path) -> Child {
    (child.env(VARIABLE, directory)).env("SPANLOCK_PROFILE_INTERVAL", "20ms")
}

/// What each heap profile says that `allocate` holds.
fn leaks(directory: impl AsRef<Path>) -> Vec<i64> {
    let heaps = read(directory.as_ref(), "heap");
    Vec::from_iter(heaps.iter().map(|it| it.flat("::allocate", INUSE_SPACE)))
}

fn own_leaks() -> Vec<i64> {
    leaks(env::var(VARIABLE).unwrap())
}

fn whole_files(directory: &Path) -> usize {
    let kinds = ["mutex", "block", "wait", "heap", "peak"];
    kinds.iter().map(|kind| read(directory, kind).len()).sum()
}

fn end_by(signal: libc::c_int) {
    let no_core = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the first call only reads the limit, and the second ends this process.
    unsafe {
        (
            libc::setrlimit(libc::RLIMIT_CORE, &no_core),
            libc::raise(signal),
        )
    };
}

#[test]
fn whole_and_recent_files_are_there_after_a_signal() {
    for signal in [libc::SIGTERM, libc::SIGKILL, libc::SIGABRT] {
        let directory = scratch();
        let child = child(|| {
            for leaked in [64, 128] {
                allocate(64 << 20).leak();
                wait_until(|| own_leaks() == [leaked * MIB]);
            }
            end_by(env::var("SIGNAL").unwrap().parse().unwrap());
        });
        let child = at_intervals(child, directory.path()).env("SIGNAL", signal.to_string());
        assert_eq!(child.run_to_its_death(signal), "");
        assert_eq!(whole_files(directory.path()), KINDS);
        assert_eq!(leaks(&directory), [128 * MIB]);
    }
}

#[test]
fn a_full_disk_costs_one_line_and_leaves_the_last_good_files() {
    let directory = scratch();
    let child = child(|| {
        allocate(64 << 20).leak();
        let directory = env::var(VARIABLE).unwrap();
        wait_until(|| own_leaks() == [64 * MIB] && whole_files(directory.as_ref()) == KINDS);
        fill_the_disk();
        allocate(64 << 20).leak();
        thread::sleep(Duration::from_millis(500));
    });
    assert_one_complaint(&at_intervals(child, directory.path()).run());
    assert_eq!(file_names(directory.path()).len(), KINDS);
    assert_eq!(leaks(&directory), [64 * MIB]);
}

#[test]
fn a_call_starts_and_ends_the_rewriting() {
    let directory = scratch();
    let child = child(|| {
        let writers = || {
            let tasks = fs::read_dir("/proc/self/task").unwrap();
            let names = tasks.filter_map(|it| fs::read(it.ok()?.path().join("comm")).ok());
            names.filter(|name| name == b"spanlock-files\n").count()
        };
        allocate(64 << 20).leak();
        assert_eq!(writers(), 0);
        settings::set_profile_interval(Some(Duration::from_secs(3600)));
        wait_until(|| own_leaks() == [64 * MIB]);
        settings::set_profile_interval(None);
        wait_until(|| writers() == 0);
    });
    assert_eq!(child.env(VARIABLE, directory.path()).run(), "");
}

#[test]
fn a_forked_worker_rewrites_files_of_its_own() {
    let directory = scratch();
    let child = child(|| {
        in_fork(|| {
            allocate(64 << 20).leak();
            wait_until(|| {
                drop(Vec::from_iter((0..1000).map(|_| vec![1_u8; 4096])));
                own_leaks().contains(&(64 * MIB))
            });
        });
    });
    assert_eq!(at_intervals(child, directory.path()).run(), "");
    assert_eq!(file_names(directory.path()).len(), 2 * KINDS);
}

#[test]
fn a_quick_leak_is_written_down_before_it_reaches_the_limit() {
    let directory = scratch();
    let child = child(|| {
        let resident = || spanlock::stats().process_resident.unwrap();
        while resident() < 250 << 20 {
            for _ in 0..64 {
                let mut block = allocate(16 << 10);
                block.resize(16 << 10, 1);
                block.leak();
            }
        }
        end_by(libc::SIGKILL);
    });
    let child = (child.env(VARIABLE, directory.path())).env("SPANLOCK_MEMORY_LIMIT", "256Mi");
    assert_eq!(child.run_to_its_death(libc::SIGKILL), "");
    assert!(leaks(&directory)[0] > 128 * MIB);
}

#[test]
fn an_interval_without_a_directory_is_reported() {
    let stderr = child(|| ()).env("SPANLOCK_PROFILE_INTERVAL", "1s").run();
    assert!(stderr.contains("SPANLOCK_PROFILE_DIR"), "{stderr}");
}

#[test]
fn a_process_that_must_have_one_thread_gets_no_other_near_the_limit() {
    let directory = scratch();
    let child = child(|| {
        for _ in 0..4096 {
            allocate(16 << 10).leak().fill(1);
        }
        thread::sleep(Duration::from_millis(500));
        end_by(libc::SIGKILL);
    });
    let child = (child.env(VARIABLE, directory.path()))
        .env("SPANLOCK_MEMORY_LIMIT", "16Mi")
        .env("SPANLOCK_BACKGROUND_THREAD", "off");
    assert_eq!(child.run_to_its_death(libc::SIGKILL), "");
    assert_eq!(file_names(directory.path()), [""; 0]);
}
