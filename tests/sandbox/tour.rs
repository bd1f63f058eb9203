//! Uses every part of spanlock that makes system calls, and makes few of its own. `check.py` drives it.
//!
//! It prints the server's address and its own peak memory, and serves until its input ends.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, io, thread};

use spanlock::{Mutex, RawMutex};

#[global_allocator]
static ALLOC: spanlock::Allocator = spanlock::Allocator::new();

const MIB: usize = 1 << 20;

fn small_blocks(bytes: usize) -> Vec<Vec<u8>> {
    (0..bytes / 1024).map(|_| vec![1; 1024]).collect()
}

/// Grows the heap in each way, and lets it shrink while the threads that grew it are idle.
fn use_the_heap() {
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                black_box(small_blocks(20 * MIB));
                thread::sleep(Duration::from_millis(500));
            });
        }
    });
    black_box(Vec::from_iter((0..48).map(|_| vec![1u8; MIB])));
    let mut growing = vec![1u8; 40 * MIB];
    growing.reserve_exact(64 * MIB);
    drop(black_box(growing));
    spanlock::release();
    // These take their whole size unless the allocator finds out that they are barely used.
    let barely_used = |_| {
        let mut buffer = Vec::with_capacity(MIB);
        buffer.push(1u8);
        buffer
    };
    black_box(Vec::from_iter((0..400).map(barely_used)));
}

fn fork_a_worker() {
    // SAFETY: the child only allocates, which spanlock allows, and leaves without exit handlers.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            black_box(small_blocks(8 * MIB));
            libc::_exit(0);
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        assert_eq!(status, 0, "the child's wait status");
    }
}

#[inline(never)]
fn hold_and_compute(lock: &Mutex<u64>) {
    let mut sum = lock.lock();
    for step in 0..200_000 {
        *sum = sum.wrapping_add(black_box(step));
    }
}

fn main() -> io::Result<()> {
    use_the_heap();
    fork_a_worker();
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));

    let server = spanlock::serve("127.0.0.1:0")?;
    let (lock, done) = (
        Mutex::from_raw(RawMutex::named("sum"), 0),
        AtomicBool::new(false),
    );
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    hold_and_compute(&lock);
                }
            });
        }
        assert!(spanlock::threads().to_string().contains("in tour::main"));
        println!("{} {}", server.local_addr(), peak.unwrap_or_default());
        let ended = io::read_to_string(io::stdin());
        done.store(true, Relaxed);
        ended.map(drop)
    })
}
