//! Settings from the environment and from calls.

use std::time::Duration;

use spanlock::profile::Kind;
use spanlock_base::settings as current;

use crate::decode::{ALLOC_OBJECTS, during};
use crate::heap::allocate;
use crate::process::child;

type Values = (bool, bool, Duration, bool, Duration, usize);

const DEFAULTS: Values = (
    true,
    true,
    Duration::from_secs(1),
    true,
    Duration::from_micros(50),
    512 << 10,
);

fn values() -> Values {
    (
        current::huge_pages(),
        current::background_thread(),
        current::release_delay(),
        current::lock_profile(),
        current::lock_threshold(),
        current::heap_sample_interval(),
    )
}

#[test]
fn every_variable_is_read_and_a_call_overrides_it() {
    let body = || {
        assert_eq!(
            values(),
            (
                false,
                false,
                Duration::from_millis(2_500),
                false,
                Duration::from_micros(10),
                64 << 10
            )
        );
        spanlock::settings::set_huge_pages(DEFAULTS.0);
        spanlock::settings::set_background_thread(DEFAULTS.1);
        spanlock::settings::set_release_delay(DEFAULTS.2);
        spanlock::settings::set_lock_profile(DEFAULTS.3);
        spanlock::settings::set_lock_threshold(DEFAULTS.4);
        spanlock::settings::set_heap_sample_interval(DEFAULTS.5);
        assert_eq!(values(), DEFAULTS);
    };
    let stderr = child(body)
        .env("SPANLOCK_HUGE_PAGES", "OFF")
        .env("SPANLOCK_BACKGROUND_THREAD", "0")
        .env("SPANLOCK_RELEASE_DELAY", "2.5s")
        .env("SPANLOCK_LOCK_PROFILE", " false ")
        .env("SPANLOCK_LOCK_THRESHOLD", "10 µs")
        .env("SPANLOCK_HEAP_SAMPLE_INTERVAL", " 64 KiB")
        .env("SPANLOCK_PROFILE_DIR", "off")
        .run();
    assert_eq!(stderr, "");
}

#[test]
fn each_mistake_gets_one_line_and_the_default() {
    let mistakes = [
        ("SPANLOCK_HEAP_SAMPLE_INTERVAL", "lots\nand lots".to_owned()),
        ("SPANLOCK_LOCK_THRESHOLD", "50".to_owned()),
        ("SPANLOCK_HUGE_PAGES", "x".repeat(5_000)),
        ("SPANLOCK_HUGEPAGES", "off".to_owned()),
    ];
    let child = child(|| assert_eq!(values(), DEFAULTS)).env("SPANLOCK_RELEASE_DELAY", "");
    let stderr = mistakes
        .iter()
        .fold(child, |child, (name, value)| child.env(name, value))
        .run();
    assert_eq!(stderr.lines().count(), mistakes.len(), "{stderr}");
    for (name, _) in mistakes {
        assert!(
            stderr
                .lines()
                .any(|line| line.starts_with(&format!("spanlock: {name}"))),
            "{stderr}"
        );
    }
}

#[test]
fn heap_sampling_can_be_turned_on_while_running() {
    let body = || {
        let samples = || {
            during(Kind::Heap, || {
                (0..100).for_each(|_| drop(allocate(100_000)))
            })
            .flat("::allocate", ALLOC_OBJECTS)
        };
        assert_eq!(samples(), 0);
        spanlock::settings::set_heap_sample_interval(1);
        allocate(1 << 20);
        assert_eq!(samples(), 100);
    };
    child(body)
        .env("SPANLOCK_HEAP_SAMPLE_INTERVAL", "off")
        .run();
}

#[test]
fn extreme_settings_break_nothing() {
    child(|| {
        spanlock::settings::set_heap_sample_interval(usize::MAX);
        spanlock::settings::set_lock_threshold(Duration::MAX);
        allocate(64 << 20);
        let heap = during(Kind::Heap, || {
            (0..100).for_each(|_| drop(allocate(1 << 20)))
        });
        assert_eq!(heap.flat("::allocate", ALLOC_OBJECTS), 0);
        assert_eq!(
            spanlock_profiler::contention::sample(Duration::from_micros(1).into()),
            None
        );
    })
    .run();
}
