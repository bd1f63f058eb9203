//! A plugin that contains spanlock. `host.c` loads it, and closes it while it is in use.

use std::hint::black_box;
use std::thread;
use std::time::Duration;

#[global_allocator]
static ALLOC: spanlock::Allocator = spanlock::Allocator::new();

static TURNS: spanlock::Mutex<u32> = spanlock::Mutex::new(0);

/// Holds a lock for long enough to make other callers sleep, and returns how many have held it.
#[unsafe(no_mangle)]
pub extern "C" fn take_a_turn() -> u32 {
    let mut turns = TURNS.lock();
    thread::sleep(Duration::from_millis(20));
    *turns += 1;
    *turns
}

/// Fills 64 MiB and frees them, which leaves work for the background thread.
#[unsafe(no_mangle)]
pub extern "C" fn burst() {
    let blocks = (0..64 << 10).map(|_| vec![1_u8; 1 << 10]);
    drop(black_box(Vec::from_iter(blocks)));
}
