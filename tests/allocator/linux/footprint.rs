//! How much memory a heap takes, and on which pages.

use std::sync::{Barrier, mpsc};
use std::thread;

use fastrand::Rng;

use super::blocks::{Block, heap_of, mixed_heap};
use super::kernel::{self, GIB, KIB, MIB, assert_at_most};
use super::{can_check_huge_pages, passing_child, report_skipped};

super::cases![
    Never small_program,
    Native a_small_program_stays_small_and_single_threaded,
    Optimized a_small_program_stays_small_with_its_code_included,
    Native many_light_threads_share_their_spans,
    Native barely_touched_blocks_stay_out_of_memory,
    Native filled_large_blocks_get_huge_pages,
    Native a_change_of_popular_size_reuses_memory,
    Native a_producer_and_a_consumer_hold_what_is_in_flight,
    Native short_threads_leave_nothing_behind,
    Native a_heap_of_small_objects_is_on_huge_pages,
    Native stats_add_up_to_what_the_kernel_reports,
];

/// Resident memory. An unoptimized build's code is several MiB by itself, and is left out.
fn footprint() -> usize {
    if cfg!(debug_assertions) {
        kernel::anonymous()
    } else {
        kernel::resident()
    }
}

fn small_program() {
    let _heap = if std::env::var("SHAPE").unwrap() == "every size in turn" {
        let sizes = (7..=17).flat_map(|bits| (4..8).map(move |quarters| (quarters << bits) / 8));
        sizes.for_each(|size| drop(heap_of(400 * KIB, || size)));
        Vec::new()
    } else {
        mixed_heap(800 * KIB, 14, 1)
    };
    assert_eq!(kernel::threads(), 1);
    // This does nothing, and fails with more than one thread. A sandbox may forbid it outright.
    if unsafe { libc::unshare(libc::CLONE_THREAD) } != 0 {
        let error = std::io::Error::last_os_error();
        assert_ne!(error.raw_os_error(), Some(libc::EINVAL));
        report_skipped(&format!("unshare is forbidden: {error}"));
    }
    match std::env::var("MEASURE").unwrap().as_str() {
        "resident" => print!("{}", kernel::resident()),
        _ => print!("{}", kernel::anonymous()),
    }
}

fn a_small_program_stays_small_and_single_threaded() {
    small_programs_stay_small("anonymous");
}

fn a_small_program_stays_small_with_its_code_included() {
    small_programs_stay_small("resident");
}

/// A heap under 1 MiB takes under 2 MiB more than on the system allocator.
fn small_programs_stay_small(measure: &str) {
    for shape in ["mixed sizes at once", "every size in turn"] {
        let median = |extra: &[_]| {
            let environment = [&[("SHAPE", shape), ("MEASURE", measure)], extra].concat();
            // The load address decides which pages come in with each that is used. That spreads the runs
            // of either allocator over 600 KiB.
            let runs = (0..51).map(|_| passing_child("small_program", &environment));
            let mut runs = Vec::from_iter(runs.map(|bytes| bytes.parse::<usize>().unwrap()));
            *runs.select_nth_unstable(25).1
        };
        assert_at_most(
            median(&[]),
            median(&[("ALLOCATOR_TEST_BASELINE", "1")]) + 2 * MIB,
        );
    }
}

fn many_light_threads_share_their_spans() {
    let barrier = Barrier::new(201);
    let resident = thread::scope(|scope| {
        for seed in 0..200 {
            let barrier = &barrier;
            let hold = move || {
                let heap = mixed_heap(28 * KIB, 12, seed);
                barrier.wait();
                barrier.wait();
                heap.iter().for_each(Block::check);
            };
            thread::Builder::new()
                .stack_size(32 * KIB)
                .spawn_scoped(scope, hold)
                .unwrap();
        }
        barrier.wait();
        let resident = footprint();
        barrier.wait();
        resident
    });
    println!("{} KiB", resident / KIB);
    assert_at_most(resident, 32 * MIB);
}

fn barely_touched_blocks_stay_out_of_memory() {
    for size in [256 * KIB, MIB, 3 * MIB, 16 * MIB, 33 * MIB, GIB] {
        for zeroed in [false, true] {
            let blocks =
                (0..2 * GIB / size).map(|_| Block::untouched(size, 8, zeroed).unwrap().touched());
            let blocks: Vec<_> = blocks.collect();
            assert_at_most(kernel::resident(), 96 * MIB);
            drop(blocks);
            spanlock::release();
        }
    }
}

fn filled_large_blocks_get_huge_pages() {
    let _heap = heap_of(256 * MIB, || 3 * MIB);
    assert!(
        !can_check_huge_pages() || kernel::on_huge_pages() >= 224 * MIB,
        "{}",
        spanlock::stats()
    );
}

fn a_change_of_popular_size_reuses_memory() {
    let mut rng = Rng::with_seed(3);
    let mut old = Vec::<Block>::new();
    for size in [
        300,
        40 * MIB,
        5000,
        100 * KIB,
        700,
        3 * MIB,
        20 * KIB,
        200 * KIB,
        1500,
    ] {
        rng.shuffle(&mut old);
        // In order of age the old spans would empty one by one; in random order they all stay to the end.
        old.sort_by_key(|block| block.start.addr() / (8 * MIB));
        let (mut new, mut owed) = (Vec::new(), 0);
        for _ in 0..128 * MIB / size {
            owed += size as isize;
            while owed > 0
                && let Some(block) = old.pop()
            {
                owed -= block.layout.size() as isize;
            }
            new.push(Block::new(size));
        }
        old = new;
    }
    assert_at_most(kernel::peak_resident(), 256 * MIB);
}

fn a_producer_and_a_consumer_hold_what_is_in_flight() {
    let (sender, receiver) = mpsc::sync_channel(4);
    let consumer =
        thread::spawn(move || receiver.iter().for_each(|heap: Vec<Block>| heap[0].check()));
    (0..1000).for_each(|seed| sender.send(mixed_heap(MIB, 14, seed)).unwrap());
    drop(sender);
    consumer.join().unwrap();
    assert_at_most(kernel::peak_resident(), 32 * MIB);
}

fn short_threads_leave_nothing_behind() {
    static KEY: std::sync::OnceLock<libc::pthread_key_t> = std::sync::OnceLock::new();
    /// Runs in every round of destructors, so also after the allocator's own.
    unsafe extern "C" fn again(value: *mut libc::c_void) {
        mixed_heap(8 * KIB, 9, 1).iter().for_each(Block::check);
        unsafe { libc::pthread_setspecific(*KEY.get().unwrap(), value) };
    }
    struct AllocatesWhenDropped;
    impl Drop for AllocatesWhenDropped {
        fn drop(&mut self) {
            mixed_heap(8 * KIB, 9, 2).iter().for_each(Block::check);
        }
    }
    thread_local!(static LOCAL: AllocatesWhenDropped = const { AllocatesWhenDropped });

    let mut key = 0;
    assert_eq!(
        unsafe { libc::pthread_key_create(&mut key, Some(again)) },
        0
    );
    KEY.set(key).unwrap();
    let run = |threads| {
        for seed in 0..threads {
            let body = move || {
                LOCAL.with(|_| ());
                unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
                mixed_heap(64 * KIB, 13, seed)
            };
            thread::spawn(body)
                .join()
                .unwrap()
                .iter()
                .for_each(Block::check);
        }
        spanlock::release();
        kernel::anonymous()
    };
    let warm = run(300);
    assert_at_most(run(3000), warm + MIB);
}

fn a_heap_of_small_objects_is_on_huge_pages() {
    let mut rng = Rng::with_seed(4);
    let heap = heap_of(256 * MIB, || rng.usize(16..=KIB));
    let share = kernel::on_huge_pages() as f64 / kernel::anonymous() as f64;
    assert!(
        if can_check_huge_pages() {
            share >= 0.9
        } else {
            share == 0.0
        },
        "{share}"
    );
    heap.iter().for_each(Block::check);
}

fn stats_add_up_to_what_the_kernel_reports() {
    let check = |live: usize| {
        // The background thread may be at work between the readings.
        let (before, stats, after) = (kernel::anonymous(), spanlock::stats(), kernel::anonymous());
        let kernel = before.min(after) * 95 / 100..before.max(after) * 105 / 100;
        assert!(kernel.contains(&stats.resident()), "{kernel:?}\n{stats}");
        assert!(
            (live..live * 5 / 4).contains(&stats.live),
            "{live}\n{stats}"
        );
        stats
    };
    let bytes = |heap: &[Block]| heap.iter().map(|block| block.layout.size()).sum::<usize>();
    let mut heap = mixed_heap(200 * MIB, 15, 5);
    heap.extend(mixed_heap(100 * MIB, 22, 6));
    heap.push(Block::new(50 * MIB));
    let _untouched = [20 * MIB, GIB].map(|size| Block::untouched(size, 8, true));
    let full = check(bytes(&heap));
    assert!(
        full.metadata > 0 && full.metadata < full.resident() / 100,
        "{full}"
    );
    assert!(full.to_string().contains("free within spans"));

    heap.drain(..heap.len() / 2);
    let half = check(bytes(&heap));
    assert!(half.free_in_spans > 30 * MIB, "{half}");
    assert_eq!(half.huge_pages.unwrap() > 0, kernel::has_huge_pages());
}
