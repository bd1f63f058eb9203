//! Random operations on several threads, against a shadow map of the live blocks.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use spanlock_allocator::check_heap;

use super::blocks::{Block, mixed_size};
use super::kernel::{self, MIB};
use super::{passing_child, processes};

super::cases![
    Always random_operations_keep_blocks_apart_and_intact,
    Always random_operations_survive_eager_releasing_and_sampling,
    OnRequest soak,
];

/// The end of each live block, by its start.
static SHADOW: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());
/// Blocks on their way to another thread.
static EXCHANGE: Mutex<Vec<Block>> = Mutex::new(Vec::new());

fn enter(block: &Block) {
    let (start, end) = (block.start.addr(), block.start.addr() + block.layout.size());
    let mut shadow = SHADOW.lock().unwrap();
    let before = shadow.range(..end).next_back();
    assert!(
        before.is_none_or(|(_, &other_end)| other_end <= start),
        "{start:#x} overlaps {before:x?}"
    );
    shadow.insert(start, end);
}

fn leave(block: &Block) {
    block.check();
    SHADOW.lock().unwrap().remove(&block.start.addr()).unwrap();
}

fn any_size(rng: &mut Rng) -> usize {
    let bits = match rng.u32(..1000) {
        0 => 27,
        1..40 => 23,
        40..400 => 18,
        _ => 10,
    };
    mixed_size(rng, bits)
}

fn work(seed: u64, operations: usize) {
    let (mut rng, mut mine) = (Rng::with_seed(seed), Vec::<Block>::new());
    for _ in 0..operations {
        let picked =
            (mine.len() > rng.usize(..600)).then(|| mine.swap_remove(rng.usize(..mine.len())));
        match (picked, rng.u32(..10)) {
            (None, kind) => {
                let shift = if rng.u32(..8) == 0 {
                    rng.u32(..=23)
                } else {
                    rng.u32(..=4)
                };
                let block = match kind {
                    ..3 => Block::zeroed(any_size(&mut rng), 1 << shift),
                    _ => Block::untouched(any_size(&mut rng), 1 << shift, false).unwrap(),
                };
                enter(&block);
                mine.push(block.filled(rng.u8(1..)));
            }
            (Some(mut block), ..3) => {
                leave(&block);
                let nearby = rng.usize(1..=block.layout.size().min(40 * MIB) * 2);
                assert!(block.resize(if rng.bool() {
                    nearby
                } else {
                    any_size(&mut rng)
                }));
                enter(&block);
                mine.push(block);
            }
            (Some(block), 3..6) => {
                let mut exchange = EXCHANGE.lock().unwrap();
                exchange.push(block);
                if exchange.len() > 100 {
                    mine.extend(exchange.drain(..50));
                }
            }
            (Some(block), _) => leave(&block),
        }
        if rng.u32(..5000) == 0 {
            check_heap().unwrap();
            spanlock::release();
            check_heap().unwrap();
        }
    }
    mine.iter().for_each(leave);
}

pub fn on_threads(seed: u64, threads: u64, operations: usize) {
    thread::scope(|scope| {
        for thread in 0..threads {
            scope.spawn(move || work(seed * 100 + thread, operations));
        }
    });
    std::mem::take(&mut *EXCHANGE.lock().unwrap())
        .iter()
        .for_each(leave);
    assert!(SHADOW.lock().unwrap().is_empty());
    check_heap().unwrap();
}

fn random_operations_keep_blocks_apart_and_intact() {
    for seed in 0..2 {
        on_threads(seed, 4, 15_000);
    }
}

fn random_operations_survive_eager_releasing_and_sampling() {
    for thread in ["on", "off"] {
        let settings = [
            ("SPANLOCK_RELEASE_DELAY", "0"),
            ("SPANLOCK_HEAP_SAMPLE_INTERVAL", "4k"),
            ("SPANLOCK_BACKGROUND_THREAD", thread),
        ];
        passing_child("random_operations_keep_blocks_apart_and_intact", &settings);
    }
}

/// Ten minutes of random sizes, threads, forks and idle gaps.
fn soak() {
    let (start, mut rng) = (Instant::now(), Rng::with_seed(7));
    let keepers = super::blocks::mixed_heap(32 * MIB, 16, 7);
    let (mut idle, mut rounds) = (Vec::new(), 0);
    while start.elapsed() < Duration::from_secs(600) {
        for _ in 0..rng.u32(2..8) {
            let (seed, threads) = (rng.u64(..1 << 40), rng.u64(1..=12));
            thread::scope(|scope| {
                scope.spawn(|| on_threads(seed, threads, 10_000));
                for _ in 0..3 {
                    thread::sleep(Duration::from_millis(rng.u64(..100)));
                    processes::in_child(|| {
                        keepers.iter().for_each(Block::check);
                        super::blocks::mixed_heap(20 * MIB, 20, seed)
                            .iter()
                            .for_each(Block::check);
                        check_heap().unwrap();
                    });
                }
            });
            thread::sleep(Duration::from_millis(rng.u64(..1500)));
            rounds += 1;
        }
        thread::sleep(Duration::from_secs(8));
        idle.push(kernel::anonymous());
        check_heap().unwrap();
    }
    keepers.iter().for_each(Block::check);
    println!(
        "{rounds} rounds; MiB at each idle gap: {:?}",
        idle.iter().map(|bytes| bytes / MIB).collect::<Vec<_>>()
    );
    let (early, late) = idle.split_at(idle.len() / 2);
    kernel::assert_at_most(
        *late.iter().min().unwrap(),
        early.iter().max().unwrap() + 4 * MIB,
    );
}
