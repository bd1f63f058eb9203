//! Checks that the leaf of a stack is the user's function. This uses nothing but spanlock, so that
//! `.ci/package` can also build it in release mode, with each level of debug info.

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use spanlock::profile::{self, Kind, Profile};
use spanlock::{Mutex, RwLock, poison};

static MUTEX: Mutex<u64> = Mutex::new(0);
static RW_LOCK: RwLock<u64> = RwLock::new(0);
static POISON_MUTEX: poison::Mutex<u64> = poison::Mutex::new(0);

// Each guard is dropped as its function's last act, where a tail call would lose the frame.

#[inline(never)]
fn holds_mutex(while_held: &dyn Fn()) {
    let _guard = MUTEX.lock();
    while_held();
}

#[inline(never)]
fn waits_for_mutex() {
    *MUTEX.lock() += 1;
}

#[inline(never)]
fn holds_read_lock(while_held: &dyn Fn()) {
    let _guard = RW_LOCK.read();
    while_held();
}

#[inline(never)]
fn waits_for_write_lock() {
    *RW_LOCK.write() += 2;
}

#[inline(never)]
fn holds_poison_mutex(while_held: &dyn Fn()) {
    let _guard = POISON_MUTEX.lock().unwrap();
    while_held();
}

#[inline(never)]
fn waits_for_poison_mutex() {
    *POISON_MUTEX.lock().unwrap() += 3;
}

#[inline(never)]
fn boxes() -> Box<[u64; 9]> {
    Box::new(black_box([1; 9]))
}

#[inline(never)]
fn zeroes() -> Vec<u8> {
    vec![0; black_box(1 << 20)]
}

#[inline(never)]
fn pushes() -> Vec<u32> {
    let mut numbers = Vec::new();
    for number in 0..black_box(1000) {
        numbers.push(number);
    }
    numbers
}

#[inline(never)]
fn formats() -> String {
    black_box(format!("{:?}", black_box([1.5; 40])))
}

#[inline(never)]
fn hashes() -> HashMap<u32, String> {
    let mut map = HashMap::new();
    map.insert(black_box(1), black_box("one").to_uppercase());
    black_box(map)
}

/// The first frame of each stack in the summary.
fn leaves(profile: &Profile) -> Vec<String> {
    let text = profile.to_string();
    let leaves = text
        .split("\n\n")
        .skip(1)
        .filter_map(|stack| stack.lines().nth(1)?.trim().split("  at ").next());
    leaves.map(str::to_owned).collect()
}

fn path(function: &str) -> String {
    format!("{}::{function}", module_path!())
}

fn check_lock(hold: fn(&dyn Fn()), holder: &str, wait: fn(), waiter: &str) {
    // The waiter may be too slow to find the lock held, so the hold grows until it is not.
    for millis in [20, 100, 500, 2_500, 12_500] {
        let before = [Kind::Mutex, Kind::Block].map(|kind| (kind, profile::snapshot(kind)));
        let held = Barrier::new(2);
        thread::scope(|scope| {
            scope.spawn(|| {
                held.wait();
                wait();
            });
            hold(&|| {
                held.wait();
                thread::sleep(Duration::from_millis(millis));
            });
        });
        let [mutex, block] = before.map(|(kind, before)| profile::snapshot(kind).since(&before));
        if leaves(&mutex).contains(&path(holder)) && leaves(&block).contains(&path(waiter)) {
            return;
        }
        eprintln!("{holder} or {waiter} is not a leaf:\n{mutex}\n{block}");
    }
    panic!("wrong leaves");
}

fn check_allocation<T>(allocate: fn() -> T, function: &str) {
    let before = profile::snapshot(Kind::Heap);
    let _kept = black_box(black_box(allocate)());
    let heap = profile::snapshot(Kind::Heap).since(&before);
    let leaves = leaves(&heap);
    assert!(
        !leaves.is_empty() && leaves.iter().all(|leaf| *leaf == path(function)),
        "{function}: {heap}"
    );
}

pub fn check() {
    check_lock(
        holds_mutex,
        "holds_mutex",
        waits_for_mutex,
        "waits_for_mutex",
    );
    check_lock(
        holds_read_lock,
        "holds_read_lock",
        waits_for_write_lock,
        "waits_for_write_lock",
    );
    check_lock(
        holds_poison_mutex,
        "holds_poison_mutex",
        waits_for_poison_mutex,
        "waits_for_poison_mutex",
    );

    spanlock::settings::set_heap_sample_interval(1);
    // Uses up the countdown that was drawn under the old interval.
    black_box(Vec::<u8>::with_capacity(64 << 20));
    check_allocation(boxes, "boxes");
    check_allocation(zeroes, "zeroes");
    check_allocation(pushes, "pushes");
    check_allocation(formats, "formats");
    check_allocation(hashes, "hashes");
}
