//! Waits from the recorder to the profile, with lengths that the tests choose.

use std::time::Duration;

use spanlock::profile::Kind;
use spanlock_base::clock::{self, Nanos};
use spanlock_profiler::contention::{self, OpenWait, StackId, Weight};
use spanlock_profiler::export;

use crate::decode::{CONTENTIONS, DELAY, Decoded, take};
use crate::process::{in_fork, isolated};

fn waiting() -> Decoded {
    Decoded::of(&crate::served("goroutine"))
}

fn weight(count: u64, delay: u64) -> Weight {
    Weight {
        count,
        delay: Nanos(delay),
    }
}

#[inline(never)]
fn site() -> StackId {
    std::hint::black_box(contention::capture())
}

/// The count and the delay with one label. The allocator's own locks have others.
fn totals(profile: &Decoded, lock: &str) -> [i64; 2] {
    let samples = || {
        profile
            .samples
            .iter()
            .filter(|sample| sample.lock.as_deref() == Some(lock))
    };
    [CONTENTIONS, DELAY].map(|column| samples().map(|sample| sample.values[column]).sum())
}

#[test]
fn labels_and_made_up_frames_reach_the_profile() {
    isolated(|| {
        let stack = site();
        contention::record_mutex(stack, Some("cache"), weight(2, 300));
        contention::record_mutex(stack, Some(String::from("cache").leak()), weight(1, 50));
        contention::record_mutex(StackId::HANDOFF, Some("cache"), weight(0, 7));
        contention::record_mutex(StackId::LOST, Some("queue"), weight(1, 9));
        export::unrecorded(|| contention::record_mutex(stack, Some("cache"), weight(1, 1_000)));

        let mutex = take(Kind::Mutex);
        let only = |leaf| {
            let [sample] = mutex.at(leaf).collect::<Vec<_>>()[..] else {
                panic!("{:?}", mutex.samples)
            };
            (
                sample.lock.as_deref().unwrap(),
                &sample.values[..],
                sample.addresses[0],
            )
        };
        let (held, handoff, lost) = (only("waits::site"), only("[handoff]"), only("[lost]"));
        assert!(
            matches!(held, ("cache", [3, 350], _))
                && matches!(handoff, ("cache", [0, 7], _))
                && matches!(lost, ("queue", [1, 9], _))
        );
        assert_ne!(handoff.2, lost.2, "scrapers tell stacks apart by address");
        assert_eq!(totals(&take(Kind::Block), "cache"), [0, 0]);
        assert_eq!(export::frames(stack)[0].function, "profiles::waits::site");
    });
}

#[test]
fn an_open_wait_counts_as_it_goes_and_only_once() {
    isolated(|| {
        let started = clock::now().since(Nanos(1_000_000));
        let wait = OpenWait::begin(site(), Some("stuck"), started);
        let [first, second] = [(); 2].map(|()| totals(&take(Kind::Block), "stuck"));
        assert!(first[0] == 1 && second[0] == 1 && 1_000_000 <= first[1] && first[1] < second[1]);
        assert_eq!(waiting().flat("waits::site", 0), 1);

        in_fork(|| {
            assert_eq!(waiting().flat("waits::site", 0), 0, "it is the parent's");
            assert_eq!(
                totals(&take(Kind::Block), "stuck"),
                totals(&take(Kind::Block), "stuck")
            );
        });

        let ended = clock::now();
        wait.end(ended);
        assert_eq!(
            totals(&take(Kind::Block), "stuck"),
            [1, ended.since(started).0 as i64]
        );
        assert_eq!(waiting().flat("waits::site", 0), 0);
        assert_eq!(
            export::longest_waits()
                .iter()
                .find(|wait| wait.lock == Some("stuck"))
                .unwrap()
                .waited,
            ended.since(started).into()
        );
    });
}

#[test]
fn more_open_waits_than_slots_all_count_when_they_end() {
    isolated(|| {
        let stack = site();
        let waits: Vec<_> = (0..270_000)
            .map(|_| OpenWait::begin(stack, Some("many"), Nanos(100)))
            .collect();
        waits.into_iter().for_each(|wait| wait.end(Nanos(110)));
        assert_eq!(totals(&take(Kind::Block), "many"), [270_000, 2_700_000]);
    });
}

#[test]
fn a_histogram_counts_each_wait_that_a_sample_stands_for() {
    isolated(|| {
        let stack = site();
        for weight in [
            weight(25, 50_000),
            weight(1, 1_000_000),
            weight(1, 60_000_000_000),
        ] {
            contention::record_block(stack, Some("pool"), weight);
        }
        let histogram = export::wait_histograms()
            .into_iter()
            .find(|histogram| histogram.lock == "pool")
            .unwrap();
        let (bounds, counts): (Vec<_>, Vec<_>) = histogram.buckets.into_iter().unzip();
        assert_eq!(
            (bounds[0], bounds[7]),
            (Duration::from_micros(1), Duration::from_secs(10))
        );
        assert_eq!(counts, [0, 25, 25, 26, 26, 26, 26, 26]);
        assert_eq!(
            (histogram.count, histogram.sum.as_nanos()),
            (27, 60_001_050_000)
        );
        assert_eq!(export::longest_waits()[0].waited, Duration::from_secs(60));
    });
}

#[test]
fn the_p99_of_a_lock_is_close_and_leaves_out_the_rarest_waits() {
    isolated(|| {
        for lock in [Some("pool"), None] {
            for weight in [
                weight(980, 980_000),
                weight(15, 33_000_000),
                weight(1, 700_000_000),
            ] {
                contention::record_block(site(), lock, weight);
            }
            let tail = export::wait_tails()[&lock];
            assert_eq!(
                (tail.p99.as_micros(), tail.longest.as_millis()),
                (2500, 700)
            );
        }
        let names = export::wait_histograms().into_iter().map(|it| it.lock);
        let names = names.filter(|name| !name.starts_with("spanlock."));
        assert_eq!(Vec::from_iter(names), ["pool"]);
    });
}
