//! Allocates, contends and takes every kind of profile. `.ci/valgrind` runs it under memcheck.

use std::hint::black_box;
use std::thread;
use std::time::Duration;

use spanlock::profile::{self, Kind};
use spanlock_profiler::export;

#[global_allocator]
static ALLOC: spanlock::Allocator = spanlock::Allocator::new();

static ROWS: spanlock::Mutex<Vec<Vec<u8>>> = spanlock::Mutex::new(Vec::new());

/// Its frame spans pages that nothing has written, which the unwinder probes.
#[inline(never)]
fn add_rows() {
    let unwritten = std::mem::MaybeUninit::<[u8; 20_000]>::uninit();
    black_box(&unwritten);
    for size in (4..27).map(|bits| 1 << bits) {
        let mut rows = ROWS.lock();
        rows.push(Vec::with_capacity(size));
        rows.extend((0..20).map(|_| vec![1; size.min(16 << 10)]));
        thread::sleep(Duration::from_millis(1));
    }
}

fn main() {
    thread::scope(|scope| {
        let cpu = scope.spawn(|| export::cpu(Duration::from_millis(500), &|| false).unwrap());
        let rows = ROWS.lock();
        scope.spawn(add_rows);
        scope.spawn(add_rows);
        while spanlock::live_locks().longest_wait() < Duration::from_millis(1) {
            thread::sleep(Duration::from_millis(1));
        }
        drop(rows);
        while !cpu.is_finished() {
            drop(black_box(vec![0u8; 100]));
            thread::yield_now();
        }
    });
    ROWS.lock().clear();
    // Without names: reading libc's debug info, which valgrind's package brings along, would take long.
    for kind in [Kind::Mutex, Kind::Block, Kind::Heap] {
        println!("{:?}", profile::snapshot(kind));
    }
}
