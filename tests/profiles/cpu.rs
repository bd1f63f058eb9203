//! The CPU profile.

use std::hint::black_box;
use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use spanlock_profiler::export;

use crate::decode::Decoded;
use crate::heap::allocate;
use crate::process::{in_fork, isolated, wait_until};
use crate::stacks::beside;
use crate::watch::{CALLS_IN_HANDLER, NESTED_CALLS, WATCH_SIGNALS};

const FOREVER: Duration = Duration::MAX;

#[inline(never)]
fn spin() {
    for round in 0..100_000u64 {
        black_box(round);
    }
}

/// Collects until `count` samples have had `function` on their stacks.
fn collect(function: &str, count: i64) -> Decoded {
    let (mut found, mut last) = (0, None);
    wait_until(|| {
        let profile = Decoded::of(&export::cpu(Duration::from_millis(300), &|| false).unwrap());
        found += profile
            .samples
            .iter()
            .filter(|sample| sample.has(function))
            .map(|sample| sample.values[0])
            .sum::<i64>();
        last = Some(profile);
        found >= count
    });
    last.unwrap()
}

#[test]
fn the_busy_function_is_found_with_its_callers() {
    isolated(|| {
        beside(&[&spin], || {
            let profile = collect("cpu::spin", 20);
            let types: Vec<_> = profile
                .raw
                .sample_type
                .iter()
                .map(|value| profile.string(value.ty))
                .collect();
            assert_eq!(types, ["samples", "cpu"]);
            assert!(profile.raw.duration_nanos >= 300_000_000);
            for sample in profile
                .samples
                .iter()
                .filter(|sample| sample.has("cpu::spin"))
            {
                assert_eq!(sample.values[1], sample.values[0] * profile.raw.period);
                assert!(
                    sample
                        .frames
                        .iter()
                        .any(|frame| frame.contains("stacks::beside")),
                    "{sample:?}"
                );
            }
        });
    });
}

/// From the very first signal, with every cache cold, and while the threads are inside the allocator.
#[test]
fn the_signal_handler_never_enters_an_allocator() {
    extern "C" fn allocating_handler(_: libc::c_int) {
        allocate(8);
    }
    isolated(|| {
        let churn = || drop(allocate(200));
        let warm = AtomicUsize::new(0);
        let chore = || {
            warm.fetch_add(1, Relaxed);
            churn();
        };
        beside(&[&chore], || {
            // A thread has its signals blocked while it starts, and while it starts another.
            wait_until(|| warm.load(Relaxed) > 0);
            spanlock::settings::set_background_thread(false);
            WATCH_SIGNALS.store(true, Relaxed);
            collect("heap::allocate", 25);
        });
        assert_eq!(
            [&CALLS_IN_HANDLER, &NESTED_CALLS].map(|count| count.load(Relaxed)),
            [0, 0]
        );

        // The watch does notice a handler that allocates.
        // SAFETY: the signal is raised at a point where this thread is not allocating.
        unsafe {
            libc::signal(libc::SIGPROF, allocating_handler as *const () as usize);
            libc::raise(libc::SIGPROF);
        }
        assert_ne!(CALLS_IN_HANDLER.load(Relaxed), 0);
        let refusal = export::cpu(FOREVER, &|| false).unwrap_err();
        assert_eq!(
            refusal.kind(),
            ErrorKind::ResourceBusy,
            "another handler is left alone"
        );
    });
}

#[test]
fn collections_run_together_up_to_a_limit_and_can_be_cancelled() {
    isolated(|| {
        let cancel = AtomicBool::new(false);
        thread::scope(|scope| {
            let start = || {
                let (running, started) = std::sync::mpsc::channel();
                let cancel = &cancel;
                let cancelled = move || {
                    let _ = running.send(());
                    cancel.load(Relaxed)
                };
                let collection =
                    scope.spawn(move || export::cpu(FOREVER, &cancelled).unwrap_err().kind());
                started.recv().unwrap();
                collection
            };
            let mut collections = vec![start(), start(), start()];
            beside(&[&spin], || drop(collect("cpu::spin", 1)));
            collections.push(start());
            let refusal = export::cpu(Duration::ZERO, &|| false)
                .map(drop)
                .map_err(|error| error.kind());
            in_fork(|| beside(&[&spin], || drop(collect("cpu::spin", 1))));
            cancel.store(true, Relaxed);
            assert_eq!(refusal, Err(ErrorKind::ResourceBusy));
            for collection in collections {
                assert_eq!(collection.join().unwrap(), ErrorKind::Interrupted);
            }
        });
        let timers = std::fs::read_to_string("/proc/self/timers").unwrap_or_default();
        assert_eq!(timers, "", "a cancelled collection stops its timers");
    });
}
