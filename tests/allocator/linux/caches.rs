//! Where blocks lie in the processor's caches.

use std::collections::HashMap;
use std::sync::Barrier;
use std::thread;

use super::blocks::{Block, mixed_heap};
use super::kernel::{KIB, MIB};

super::cases![
    Always equal_arrays_start_in_different_cache_sets,
    Always arrays_that_grew_start_in_different_cache_sets,
    Always byte_buffers_of_a_round_size_are_not_padded,
    Always a_small_heap_does_not_pad_a_lone_array,
    Always a_block_stays_when_it_is_resized_to_its_room,
    Always new_threads_first_blocks_share_no_line,
];

const LINE: usize = 64;

/// A first-level cache has 64 sets of at least eight lines. Blocks at random would mostly fit.
#[track_caller]
fn assert_spread(arrays: &[Block]) {
    let mut sets = [0_usize; 64];
    (arrays.iter()).for_each(|array| sets[array.start.addr() / LINE % 64] += 1);
    let evicted: usize = sets.iter().map(|lines| lines.saturating_sub(8)).sum();
    let layout = arrays[0].layout;
    assert!(evicted <= arrays.len() / 8, "{layout:?}: {sets:?}");
}

fn equal_arrays_start_in_different_cache_sets() {
    let round = [32, 64, 96, 128, 256, 512, 2048].map(|size| (size * KIB, 8));
    for (size, align) in round
        .into_iter()
        .chain([(80_000, 8), (100_000, 1), (800_000, 4)])
    {
        for zeroed in [false, true] {
            let array = |_| Block::untouched(size, align, zeroed).unwrap();
            assert_spread(&Vec::from_iter((0..200).map(array)));
        }
    }
}

fn arrays_that_grew_start_in_different_cache_sets() {
    let array = |fill| Block::untouched(KIB, 8, false).unwrap().filled(fill);
    let mut arrays = Vec::from_iter((1..=100).map(array));
    for size in (5..=9).map(|doublings| KIB << doublings) {
        assert!(arrays.iter_mut().all(|array| array.resize(size)));
        assert_spread(&arrays);
    }
    arrays.iter().for_each(Block::check);
}

fn byte_buffers_of_a_round_size_are_not_padded() {
    for size in [32 * KIB, 64 * KIB, 128 * KIB, MIB] {
        let buffer = Block::new(size);
        assert_eq!(
            unsafe { spanlock_allocator::raw::usable_size(buffer.start) },
            size
        );
    }
}

fn a_small_heap_does_not_pad_a_lone_array() {
    spanlock::settings::set_heap_sample_interval(0);
    for size in [32 * KIB, 64 * KIB, 128 * KIB].repeat(10) {
        let array = Block::untouched(size, 8, false).unwrap();
        let room = unsafe { spanlock_allocator::raw::usable_size(array.start) };
        assert_eq!(room, size);
    }
}

fn a_block_stays_when_it_is_resized_to_its_room() {
    for size in [18_000, 30_000, 100_000, 140_000, 800_000] {
        for mut block in Vec::from_iter((0..100).map(|_| Block::zeroed(size, 16))) {
            let start = block.start;
            assert!(block.resize(unsafe { spanlock_allocator::raw::usable_size(start) }));
            assert_eq!(block.start, start, "{size} bytes");
        }
    }
}

fn new_threads_first_blocks_share_no_line() {
    const THREADS: usize = 16;
    // The few sampled blocks of all threads have spans in common.
    spanlock::settings::set_heap_sample_interval(0);
    let _older = mixed_heap(100 * KIB, 8, 1);
    for size in [8, 16, 24, 32, 40, 48, 80, 96, 112, 160, 224] {
        let together = Barrier::new(THREADS + 1);
        let allocate = |count: usize| {
            let mut blocks = Vec::with_capacity(100);
            _ = [together.wait(), together.wait()];
            blocks.resize_with(count, || Block::new(size));
            together.wait();
            blocks
        };
        let blocks = thread::scope(|scope| {
            let threads = (0..THREADS).map(|at| scope.spawn(move || allocate(1 + at * at / 4)));
            let threads = Vec::from_iter(threads).into_iter();
            together.wait();
            // Starting a thread frees a few blocks. Those are not fresh, and have their old neighbours.
            std::mem::forget(Vec::from_iter((0..2000).map(|_| Block::new(size))));
            _ = [together.wait(), together.wait()];
            Vec::from_iter(threads.map(|thread| thread.join().unwrap()))
        });
        let mut owners = HashMap::new();
        for (thread, blocks) in blocks.iter().enumerate() {
            for start in blocks.iter().map(|block| block.start.addr()) {
                for line in start / LINE..=(start + size - 1) / LINE {
                    assert_eq!(
                        *owners.entry(line).or_insert(thread),
                        thread,
                        "{size} bytes"
                    );
                }
            }
        }
    }
}
