//! What arenas do to the heap and the process. Each test has a process to itself.

use std::hint::black_box;
use std::process::Command;
use std::time::{Duration, Instant};

use spanlock::{Arena, stats};

use crate::{KIB, MIB};

/// Runs the calling test again in a new process, where `test` is called.
fn alone(environment: &[(&str, &str)], test: fn()) {
    if std::env::var_os("ARENA_TEST_CHILD").is_some() {
        return test();
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env("ARENA_TEST_CHILD", "1")
        .envs(environment.iter().copied())
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(
        printed.contains("ok. 1 passed"),
        "{}\n{printed}",
        output.status
    );
}

#[inline(never)]
fn filled_arena(bytes: usize) -> Arena {
    let arena = Arena::new();
    for _ in 0..bytes / (4 * KIB) {
        black_box(arena.alloc([1_u8; 4 * KIB]));
    }
    arena
}

fn page_faults() -> i64 {
    let mut usage = unsafe { std::mem::zeroed() };
    assert_eq!(
        unsafe { libc::getrusage(libc::RUSAGE_THREAD, &mut usage) },
        0
    );
    usage.ru_minflt
}

#[test]
fn stats_count_it_until_it_is_freed() {
    alone(&[], || {
        let mut arena = filled_arena(20 * MIB);
        assert!((20 * MIB..24 * MIB).contains(&stats().live));
        arena.scope(|scratch| {
            scratch.alloc_slice_zeroed::<u8>(10 * MIB).fill(1);
            assert!(stats().live >= 30 * MIB);
        });
        arena.reset();
        assert!(stats().live < 3 * MIB);
        drop(arena);
        assert!(stats().live < 64 * KIB);
    });
}

#[test]
fn the_next_arena_reuses_freed_chunks() {
    alone(&[("SPANLOCK_RELEASE_DELAY", "600s")], || {
        drop(filled_arena(64 * MIB));
        let (resident, faults) = (stats().resident(), page_faults());
        let arena = filled_arena(48 * MIB);
        // New memory would take a fault for each of 24 chunks, at the least.
        assert!(page_faults() - faults < 24);
        assert!(stats().resident() < resident + 10 * MIB);
        drop(arena);
    });
}

#[test]
fn freed_chunks_are_released_when_idle() {
    alone(&[("SPANLOCK_RELEASE_DELAY", "50ms")], || {
        drop(filled_arena(64 * MIB));
        let deadline = Instant::now() + Duration::from_secs(120);
        while stats().resident() > 8 * MIB {
            assert!(Instant::now() < deadline, "{}", stats());
            std::thread::sleep(Duration::from_millis(20));
        }
    });
}

#[test]
fn a_zeroed_slice_does_not_touch_fresh_memory() {
    alone(&[], || {
        for arena in [Arena::new(), Arena::with_capacity(256 * MIB)] {
            let bytes = black_box(arena.alloc_slice_zeroed::<u8>(256 * MIB));
            assert!(stats().live < 8 * MIB, "{}", stats());
            assert_eq!(bytes[100 * MIB], 0);
        }
    });
}

#[test]
fn a_small_arena_costs_less_than_a_kibibyte() {
    alone(&[], || {
        let arenas: Vec<_> = (0..10_000).map(|_| Arena::new()).collect();
        arenas.iter().for_each(|arena| _ = arena.alloc([1_u8; 100]));
        assert!(stats().live + size_of_val(&arenas[..]) < 10_000 * KIB);
    });
}

#[test]
#[cfg(feature = "profile")]
fn the_heap_profile_names_the_function_that_grew_it() {
    use spanlock::profile::{Kind, snapshot};

    alone(&[], || {
        let arena = filled_arena(20 * MIB);
        let report = snapshot(Kind::Heap).to_string();
        assert!(report.contains("filled_arena"), "{report}");
        assert!(!report.contains("place_elsewhere"), "{report}");
        drop(arena);
    });
}
