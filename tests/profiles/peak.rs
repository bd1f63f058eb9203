//! `Kind::Peak`.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, SystemTime};

use spanlock::profile::Kind;

use crate::decode::{INUSE_SPACE, take};
use crate::heap::allocate;
use crate::process::isolated;

const MIB: usize = 1 << 20;

#[inline(never)]
fn spike(size: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(black_box(size) + 1))
}

/// Chance alone misses by that much about once in 4,000 runs at the default interval, so this takes half.
#[test]
fn a_spike_that_was_freed_is_given_to_its_function_with_its_time() {
    isolated(|| {
        spanlock::settings::set_heap_sample_interval(256 << 10);
        let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as i64;
        let (_before, began) = (allocate(40 * MIB), now());
        thread::scope(|scope| {
            let half = || Vec::from_iter((0..150 * 256).map(|_| spike(4095)));
            drop(
                [(); 2]
                    .map(|()| scope.spawn(half))
                    .map(|it| it.join().unwrap()),
            );
        });
        let ended = now();
        let _after = allocate(200 * MIB);
        thread::sleep(Duration::from_millis(300));

        let peak = take(Kind::Peak);
        let share = peak.flat("::spike", INUSE_SPACE) as f64 / (300 * MIB) as f64;
        assert!((0.85..=1.15).contains(&share), "{share}");
        assert_eq!(peak.flat("::allocate", INUSE_SPACE), 40 << 20);
        assert!((began..ended + 50_000_000).contains(&peak.raw.time_nanos));
        assert_eq!(take(Kind::Heap).flat("::spike", INUSE_SPACE), 0);
    });
}

#[test]
fn a_higher_peak_replaces_the_last() {
    isolated(|| {
        drop(spike(100 * MIB));
        drop(allocate(120 * MIB));
        drop(spike(110 * MIB));
        let peak = take(Kind::Peak);
        let in_use = ["::spike", "::allocate"].map(|name| peak.flat(name, INUSE_SPACE));
        assert_eq!(in_use, [0, 120 << 20]);
    });
}
