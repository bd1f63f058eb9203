//! What the heap profile says, against what the program did.

use std::hint::black_box;
use std::thread;

use spanlock::profile::{self, Kind};

use crate::decode::{
    ALLOC_OBJECTS, ALLOC_SPACE, Decoded, INUSE_OBJECTS, INUSE_SPACE, during, take,
};
use crate::process::{self, isolated, sampling_everything};

const MIB: usize = 1 << 20;

#[inline(never)]
pub fn allocate(size: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(size))
}

#[track_caller]
fn assert_within_a_fifth(estimate: i64, truth: usize) {
    assert!(
        (estimate as f64 / truth as f64 - 1.0).abs() <= 0.2,
        "{estimate} for {truth}"
    );
}

/// At the default interval, chance alone fails one of these sizes about once in 40,000 runs.
#[test]
fn a_site_that_holds_256_mib_is_measured_within_a_fifth() {
    isolated(|| {
        for size in [256, 20_000, 512 << 10, 5 * MIB, 256 * MIB] {
            let count = 256 * MIB / size;
            let blocks: Vec<_> = (0..count).map(|_| allocate(size)).collect();
            let heap = take(Kind::Heap);
            assert_within_a_fifth(heap.flat("::allocate", INUSE_SPACE), count * size);
            assert_within_a_fifth(heap.flat("::allocate", INUSE_OBJECTS), count);
            drop(blocks);
            let heap = take(Kind::Heap);
            assert_eq!(
                [INUSE_SPACE, INUSE_OBJECTS].map(|column| heap.flat("::allocate", column)),
                [0, 0]
            );
        }
    });
}

#[test]
fn inuse_space_points_at_a_leak_and_alloc_space_at_the_churn() {
    #[inline(never)]
    fn leak() {
        black_box(Vec::<u8>::with_capacity(16 << 10)).leak();
    }
    #[inline(never)]
    fn churn() {
        for _ in 0..8 {
            black_box(Vec::<u8>::with_capacity(32 << 10));
        }
    }
    isolated(|| {
        const TICKS: usize = 20_000;
        let heap = during(Kind::Heap, || {
            for _ in 0..TICKS {
                leak();
                churn();
            }
        });
        assert_within_a_fifth(heap.flat("::leak", INUSE_SPACE), TICKS * (16 << 10));
        assert_eq!(heap.flat("::leak", INUSE_SPACE), heap.total(INUSE_SPACE));
        assert_within_a_fifth(heap.flat("::churn", ALLOC_SPACE), TICKS * (256 << 10));
        assert!(heap.flat("::churn", ALLOC_SPACE) > heap.total(ALLOC_SPACE) / 10 * 9);
    });
}

#[test]
fn a_reallocated_block_is_in_use_once_at_its_last_size() {
    #[inline(never)]
    fn resize(block: &mut Vec<u8>, size: usize) {
        block.reserve_exact(size);
        block.shrink_to(size);
        black_box(block);
    }
    sampling_everything(|| {
        let mut block = allocate(100);
        // A block that already has the room stays as it was recorded.
        resize(&mut block, 104);
        assert_eq!(take(Kind::Heap).flat("::allocate", INUSE_SPACE), 100);
        // Through every kind of block, in both directions.
        for size in [
            200,
            5_000,
            // Sampled, these take runs of the same length in pairs.
            33_000,
            60_000,
            143_000,
            158_000,
            MIB,
            // One slice more, whatever its colour has left it.
            MIB + (32 << 10),
            3 * MIB,
            40 * MIB,
            90 * MIB,
            35 * MIB,
            4 * MIB,
            MIB,
            64,
        ] {
            resize(&mut block, size);
            let heap = take(Kind::Heap);
            assert_eq!(heap.flat("::allocate", INUSE_SPACE), 0);
            assert_eq!(heap.flat("::resize", INUSE_OBJECTS), 1, "{size}");
            assert_eq!(heap.flat("::resize", INUSE_SPACE), size as i64);
        }
        drop(block);
        assert_eq!(take(Kind::Heap).flat("::resize", INUSE_SPACE), 0);
    });
}

#[test]
fn growth_in_small_steps_is_estimated_without_bias() {
    #[inline(never)]
    fn grow(block: &mut Vec<u8>) {
        for size in (4096..=64 << 10).step_by(4096) {
            black_box(&mut *block).reserve_exact(size);
        }
        black_box(block);
    }
    isolated(|| {
        let mut blocks = vec![Vec::new(); 5_000];
        blocks.iter_mut().for_each(grow);
        assert_within_a_fifth(
            take(Kind::Heap).flat("::grow", INUSE_SPACE),
            blocks.len() * (64 << 10),
        );
    });
}

#[test]
fn blocks_freed_by_other_threads_leave_the_site_that_allocated_them() {
    sampling_everything(|| {
        let sizes = || {
            [8, 100, 3_000, 200_000]
                .into_iter()
                .cycle()
                .take(2_000)
                .chain([40 * MIB])
        };
        let bytes = 4 * sizes().sum::<usize>() as i64;
        let makers =
            [(); 4].map(|()| thread::spawn(move || sizes().map(allocate).collect::<Vec<_>>()));
        let batches = makers.map(|maker| maker.join().unwrap());
        let columns = || {
            let heap = take(Kind::Heap);
            [ALLOC_OBJECTS, ALLOC_SPACE, INUSE_OBJECTS, INUSE_SPACE]
                .map(|column| heap.flat("::allocate", column))
        };
        assert_eq!(columns(), [8_004, bytes, 8_004, bytes]);
        let before = profile::snapshot(Kind::Heap);
        for dropper in batches.map(|batch| thread::spawn(move || drop(batch))) {
            dropper.join().unwrap();
        }
        assert_eq!(columns(), [8_004, bytes, 0, 0]);
        let delta = Decoded::of(&profile::snapshot(Kind::Heap).since(&before));
        assert_eq!(
            [ALLOC_SPACE, INUSE_SPACE].map(|column| delta.flat("::allocate", column)),
            [0, -bytes]
        );
    });
}

#[test]
fn a_hundred_scrapes_keep_memory_flat_and_stay_out_of_the_profile() {
    fn scrape() {
        for kind in [Kind::Heap, Kind::Mutex, Kind::Block] {
            let profile = profile::snapshot(kind);
            profile.write_pprof(Vec::new()).unwrap();
            black_box(profile.since(&profile));
            std::io::Write::write_fmt(&mut std::io::sink(), format_args!("{profile}")).unwrap();
        }
    }
    sampling_everything(|| {
        assert_eq!(during(Kind::Heap, scrape).total(ALLOC_OBJECTS), 0);
        let settled = || {
            scrape();
            spanlock::release();
            process::anonymous_memory()
        };
        settled();
        let before = settled();
        let scrapes = during(Kind::Heap, || (0..100).for_each(|_| scrape()));
        assert_eq!(scrapes.total(ALLOC_OBJECTS), 0, "{:?}", scrapes.samples);
        let after = settled();
        assert!(after < before + 2 * MIB, "from {before} to {after}");
    });
}

/// Allocates under one of 2^`bits` distinct stacks, which have `padding` more frames.
#[inline(never)]
fn under_stack(number: usize, bits: u32, padding: u32) {
    if padding > 0 {
        under_stack(number, bits, padding - 1);
        black_box(0);
    } else if bits == 0 {
        allocate(24);
    } else if number.is_multiple_of(2) {
        under_stack(number / 2, bits - 1, 0);
        black_box(1);
    } else {
        under_stack(number / 2, bits - 1, 0);
        black_box(2u8);
    }
}

#[test]
fn ten_thousand_stacks_stay_distinct() {
    sampling_everything(|| {
        let heap = during(Kind::Heap, || {
            (0..10_000).for_each(|number| under_stack(number, 14, 0))
        });
        assert_eq!(
            heap.at("::allocate")
                .filter(|sample| sample.values == [1, 24, 0, 0])
                .count(),
            10_000
        );
    });
}

#[test]
fn a_full_table_keeps_totals_true_under_lost_and_says_so() {
    sampling_everything(|| {
        (0..35_000).for_each(|number| under_stack(number, 16, 120));
        let heap = during(Kind::Heap, || {
            // A refused stack leaves room for smaller entries, so these are as deep as the others.
            (0..100).for_each(|number| under_stack(40_000 + number, 16, 120));
        });
        assert_eq!(
            [ALLOC_SPACE, INUSE_SPACE].map(|column| heap.flat("[lost]", column)),
            [2_400, 0]
        );
        assert!(heap.comments().contains("table of stacks is full"));
        assert!(spanlock::stats().profiler < 34 * MIB);
    });
}
