//! The server leaves no mark on the process that it watches.
#![cfg(target_os = "linux")]

use std::fs;

use crate::client::start;
use crate::decode::ALLOC_SPACE;
use crate::limits::fill_collections;
use crate::support::{isolated, isolated_with, wait_until};

/// The `status` file of each of the server's threads.
fn server_threads() -> Vec<String> {
    let tasks = fs::read_dir("/proc/self/task").unwrap();
    tasks
        .filter_map(|task| fs::read_to_string(task.ok()?.path().join("status")).ok())
        .filter(|status| status.contains("spanlock-http") || status.contains("spanlock-worker"))
        .collect()
}

fn blocks(status: &str, signal: libc::c_int) -> bool {
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("SigBlk:"))
        .unwrap();
    u64::from_str_radix(mask.trim(), 16).unwrap() >> (signal - 1) & 1 == 1
}

#[test]
fn its_threads_take_no_signals_and_end_with_it() {
    isolated(|| {
        assert!(server_threads().is_empty());
        let (server, client) = start();
        let _streams = fill_collections(client, "");
        // Until a worker has run, it has the name of the thread that started it and blocks everything.
        let mut threads = Vec::new();
        wait_until("they all have their names", || {
            threads = server_threads();
            let workers = threads.iter().filter(|it| it.contains("spanlock-worker"));
            (workers.count(), threads.len()) == (8, 9)
        });
        for status in threads {
            assert!(blocks(&status, libc::SIGTERM) && !blocks(&status, libc::SIGSEGV));
        }
        let own = fs::read_to_string("/proc/thread-self/status").unwrap();
        assert!(!blocks(&own, libc::SIGTERM));
        drop(server);
        wait_until("they have ended", || server_threads().is_empty());
    });
}

#[test]
fn a_forked_child_can_drop_it_and_the_parent_serves_on() {
    isolated(|| {
        let (server, client) = start();
        // SAFETY: the child only drops the server and leaves without running exit handlers.
        let child = unsafe { libc::fork() };
        if child == 0 {
            drop(server);
            // SAFETY: `_exit` has no preconditions.
            unsafe { libc::_exit(0) };
        }
        let mut status = -1;
        // SAFETY: `status` is a live integer.
        assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
        assert_eq!(status, 0);
        assert_eq!(client.get("/metrics").status, 200);
    });
}

#[test]
fn scrapes_stay_out_of_the_heap_profile_and_memory_stays_flat() {
    isolated_with(&[("SPANLOCK_HEAP_SAMPLE_INTERVAL", "1")], || {
        let (_server, client) = start();
        let scrape = || {
            for route in ["pprof/heap", "pprof/mutex?format=svg", "locks", "memory"] {
                assert_eq!(client.get(&format!("/debug/{route}")).status, 200);
            }
            assert_eq!(client.get("/metrics").status, 200);
        };
        // All bytes allocated, and those that this thread allocated.
        let allocated = || {
            let profile = client.get("/debug/pprof/allocs").profile();
            let all = profile.total(ALLOC_SPACE);
            (all, profile.cumulative("alloc_space", "service::process::"))
        };
        scrape();
        let (all_before, own_before) = allocated();
        scrape();
        scrape();
        let live_before = spanlock::stats().live;
        (0..20).for_each(|_| scrape());
        let grown = spanlock::stats().live.saturating_sub(live_before);
        assert!(grown < 512 << 10, "100 requests kept {grown} bytes");

        let (all, own) = allocated();
        assert!(own > own_before, "the client's allocations are sampled");
        assert_eq!(all - all_before, own - own_before);
    });
}
