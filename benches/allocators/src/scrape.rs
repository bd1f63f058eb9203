//! What a scrape of a large profile costs, and what it does to the application meanwhile.

use std::hint::black_box;
use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use bench_worker::{Job, Report, Value};
use spanlock::profile::{self, Kind};

/// Times a second scrape of 10,000 heap stacks beside a busy application thread. That thread's
/// longest stall is also measured beside plain spinning, to show what the machine alone does.
pub fn run(job: &Job) -> Report {
    let stacks = job.scaled(10_000);
    (0..stacks).for_each(descend);
    let started = Instant::now();
    let first = scrape();
    let cold = started.elapsed();
    let samples = count_samples(&first);
    assert!(samples >= stacks, "{samples} samples for {stacks} stacks");

    let (warm, stall) = beside_application(|| drop(scrape()));
    let (_, stall_without) = beside_application(|| {
        let started = Instant::now();
        while started.elapsed() < warm {}
    });
    Report::new(stacks as u64)
        .with("time", Value::time(warm))
        .with("first_scrape", Value::time(cold))
        .with("longest_stall", Value::time(stall))
        .with("stall_without_scrape", Value::time(stall_without))
}

fn scrape() -> Vec<u8> {
    let mut body = Vec::new();
    let written = profile::snapshot(Kind::Heap).write_pprof(&mut body);
    written.expect("a Vec takes any write");
    body
}

/// Allocates at the end of a chain of calls that spells `path` in binary.
#[inline(never)]
fn descend(path: usize) {
    #[inline(never)]
    fn step<const BIT: usize>(path: usize) {
        descend(path / 2);
        // Keeps the frame, and keeps the two steps from being merged into one function.
        black_box(BIT);
    }
    match path {
        // So large that the default interval is all but sure to sample it. It is never touched.
        0 => drop(black_box(Vec::<u8>::with_capacity(64 << 20))),
        _ if path.is_multiple_of(2) => step::<0>(path),
        _ => step::<1>(path),
    }
    black_box(path);
}

/// How long `work` takes, and the slowest step meanwhile of a thread that locks and allocates.
fn beside_application(work: impl FnOnce()) -> (Duration, Duration) {
    let (running, done) = (AtomicBool::new(false), AtomicBool::new(false));
    let application = || {
        // Enough bytes a step for the thread to record a heap sample every few hundred.
        let cache = spanlock::Mutex::new(vec![vec![1_u8; 2048]; 64]);
        let (mut last, mut longest) = (Instant::now(), Duration::ZERO);
        running.store(true, Ordering::Relaxed);
        for slot in (0..64).cycle() {
            cache.lock()[slot] = black_box(vec![1; 2048]);
            let now = Instant::now();
            (last, longest) = (now, longest.max(now - last));
            if done.load(Ordering::Relaxed) {
                break;
            }
        }
        longest
    };
    thread::scope(|scope| {
        let application = scope.spawn(application);
        while !running.load(Ordering::Relaxed) {
            thread::sleep(Duration::from_millis(1));
        }
        let started = Instant::now();
        work();
        let time = started.elapsed();
        done.store(true, Ordering::Relaxed);
        (time, application.join().expect("the application panicked"))
    })
}

/// The number of `sample` fields in a gzipped profile.proto.
fn count_samples(profile: &[u8]) -> usize {
    const SAMPLE_FIELD: usize = 2;
    const LENGTH_DELIMITED: usize = 2;

    fn varint(bytes: &mut &[u8]) -> usize {
        let length = bytes.iter().take_while(|&&byte| byte >= 0x80).count() + 1;
        let digits = bytes.split_off(..length).expect("the profile is whole");
        (digits.iter().rev()).fold(0, |number, &digit| number << 7 | usize::from(digit & 0x7f))
    }

    let mut message = Vec::new();
    let unzipped = flate2::read::GzDecoder::new(profile).read_to_end(&mut message);
    unzipped.expect("the profile is gzipped");
    let (mut rest, mut samples) = (&message[..], 0);
    while !rest.is_empty() {
        let (key, value) = (varint(&mut rest), varint(&mut rest));
        if key & 7 == LENGTH_DELIMITED {
            rest = &rest[value..];
        }
        samples += usize::from(key >> 3 == SAMPLE_FIELD);
    }
    samples
}
