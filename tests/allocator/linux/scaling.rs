//! What keeps many threads apart, and a large heap cheap.

use std::collections::HashSet;
use std::sync::Barrier;
use std::thread;

use fastrand::Rng;

use super::blocks::Block;
use super::kernel::{self, KIB, MIB, Watch, assert_at_most};

super::cases![
    Native threads_that_turn_over_large_blocks_come_to_use_regions_of_their_own,
    Native what_busy_threads_freed_is_released,
    Native what_busy_threads_freed_pays_for_small_blocks,
    Native a_child_goes_on_with_a_busy_threads_pools,
    Native a_large_heap_is_mapped_in_long_steps,
];

fn region(block: &Block) -> usize {
    block.start.addr() / (256 * MIB)
}

/// Replaces blocks until they lie in none of the `common` regions. How long that takes depends on the rate.
fn churn_until_apart(common: &HashSet<usize>, seed: u64) -> Vec<Block> {
    let mut rng = Rng::with_seed(seed);
    let new = |rng: &mut Rng| Block::untouched(rng.usize(150 * KIB..MIB), 8, false).unwrap();
    let mut blocks = Vec::from_iter((0..8).map(|_| new(&mut rng)));
    while blocks.iter().any(|block| common.contains(&region(block))) {
        let at = rng.usize(..blocks.len());
        blocks[at] = new(&mut rng);
    }
    Vec::from_iter((blocks.into_iter().zip(1..)).map(|(block, fill)| block.filled(fill)))
}

/// Those of the dense and the sparse pool.
fn common_regions() -> HashSet<usize> {
    HashSet::from(
        [Block::new(8), Block::zeroed(MIB, 8)]
            .each_ref()
            .map(region),
    )
}

fn threads_that_turn_over_large_blocks_come_to_use_regions_of_their_own() {
    let (common, both_alive) = (&common_regions(), &Barrier::new(2));
    let [first, second] = thread::scope(|scope| {
        let churn = |seed| (churn_until_apart(common, seed), both_alive.wait()).0;
        [1, 2]
            .map(|seed| scope.spawn(move || churn(seed)))
            .map(|thread| thread.join().unwrap())
    });
    assert!((first.iter()).all(|ours| second.iter().all(|theirs| region(ours) != region(theirs))));
    first.iter().chain(&second).for_each(Block::check);
    drop((first, second));
    spanlock_allocator::check_heap().unwrap();
}

/// 128 MiB, in a shard's pools.
fn heap_of_a_busy_thread() -> Vec<Block> {
    let common = common_regions();
    churn_until_apart(&common, 1);
    let blocks = Vec::from_iter((0..128).map(|_| Block::new(MIB)));
    assert!(!blocks.iter().any(|block| common.contains(&region(block))));
    blocks
}

fn what_busy_threads_freed_is_released() {
    let (watch, before) = (Watch::new(), kernel::resident());
    let blocks = heap_of_a_busy_thread();
    assert!(spanlock::stats().live >= 128 * MIB);
    drop(blocks);
    watch.falls_below(before + 16 * MIB);
}

fn what_busy_threads_freed_pays_for_small_blocks() {
    spanlock::settings::set_release_delay(std::time::Duration::from_secs(3600));
    drop(heap_of_a_busy_thread());
    let before = kernel::resident();
    let _small = Vec::from_iter((0..100 * KIB).map(|_| Block::new(KIB)));
    assert_at_most(kernel::resident(), before + 32 * MIB);
}

fn a_child_goes_on_with_a_busy_threads_pools() {
    let common = common_regions();
    let (to_main, blocks) = std::sync::mpsc::sync_channel(4);
    thread::spawn(move || {
        churn_until_apart(&common, 1);
        while to_main.send(Block::untouched(MIB, 8, false)).is_ok() {}
    });
    for block in blocks.iter().take(200) {
        // The thread is allocating the next one, under the lock that freeing this one takes.
        match unsafe { libc::fork() } {
            0 => unsafe {
                libc::alarm(60);
                drop(block);
                libc::_exit(spanlock_allocator::check_heap().is_err().into())
            },
            child => {
                let mut status = -1;
                unsafe { libc::waitpid(child, &mut status, 0) };
                assert_eq!(status, 0);
            }
        }
    }
}

fn a_large_heap_is_mapped_in_long_steps() {
    let new = || Block::untouched(MIB, 1, false).unwrap();
    let mut blocks = Vec::with_capacity(2048);
    blocks.resize_with(1024, new);
    let mut sizes = HashSet::new();
    while blocks.len() < 2048 {
        blocks.push(new());
        sizes.insert(kernel::address_space() / (2 * MIB));
    }
    assert!(sizes.len() <= 32, "{} steps", sizes.len());
}
