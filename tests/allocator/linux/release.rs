//! Memory goes back to the system.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::blocks::{Block, heap_of, mixed_heap};
use super::kernel::{self, GIB, KIB, MIB, Watch, assert_at_most};
use super::{can_check_huge_pages, passing_child};

super::cases![
    Native a_burst_returns_and_then_the_thread_sleeps_for_good,
    Native a_burst_returns_while_its_owner_spins_and_its_freer_blocks,
    Native pre_zeroing_does_not_hold_up_the_release_of_other_memory,
    Native a_burst_with_survivors_returns_for_good,
    Native a_chunk_that_fills_again_becomes_a_huge_page_again,
    Native a_split_chunk_that_was_released_comes_back_as_a_huge_page,
    Native a_split_chunk_is_released_though_new_mappings_are_locked,
    Native a_fragmented_heap_needs_few_mappings,
    Native release_returns_memory_at_once,
    Never burst_without_the_thread,
    Native without_the_thread_callers_do_its_work,
    Native a_thread_that_has_to_end_leaves_no_burst_behind,
    Never refill_loop,
    Native memory_is_kept_for_the_release_delay,
];

fn a_burst_returns_and_then_the_thread_sleeps_for_good() {
    let watch = Watch::new();
    drop(mixed_heap(256 * MIB, 14, 1));
    let status = std::fs::File::open(kernel::started_background_thread()).unwrap();
    watch.falls_below(32 * MIB);

    // Reading through an open file calls no allocator, which would give the thread new work.
    let switches = || {
        let mut text = [0; 4096];
        let len = std::os::unix::fs::FileExt::read_at(&status, &mut text, 0).unwrap();
        let lines = str::from_utf8(&text[..len]).unwrap().lines();
        let counts = lines.filter_map(|line| line.split_once("ctxt_switches:"));
        counts
            .map(|(_, count)| count.trim().parse::<u64>().unwrap())
            .sum::<u64>()
    };
    let slept = (0..20).any(|_| {
        let before = switches();
        thread::sleep(Duration::from_secs(3));
        switches() == before
    });
    assert!(slept);
}

fn a_burst_returns_while_its_owner_spins_and_its_freer_blocks() {
    let (watch, done) = (Watch::new(), AtomicBool::new(false));
    let (sender, receiver) = mpsc::channel();
    let freed = std::sync::Barrier::new(2);
    thread::scope(|scope| {
        let (done, freed) = (&done, &freed);
        scope.spawn(move || {
            sender.send(mixed_heap(256 * MIB, 13, 2)).unwrap();
            while !done.load(Relaxed) {
                thread::yield_now();
            }
        });
        scope.spawn(move || {
            drop(receiver.recv());
            freed.wait();
            freed.wait();
        });
        freed.wait();
        watch.falls_below(32 * MIB);
        done.store(true, Relaxed);
        freed.wait();
    });
}

fn pre_zeroing_does_not_hold_up_the_release_of_other_memory() {
    let watch = Watch::new();
    drop(Vec::from_iter(
        (0..256).map(|_| Block::zeroed(MIB, 8).filled(1)),
    ));
    drop(heap_of(2300 * KIB, || KIB));
    watch.falls_below(32 * MIB);
}

/// Fills a heap, and frees all but one block in every `stride` bytes of address space.
fn survivors(total: usize, size: usize, stride: usize) -> Vec<Block> {
    let mut heap = heap_of(total, || size);
    heap.retain(|block| block.start.addr() % stride < size);
    heap.shrink_to_fit();
    heap
}

fn a_burst_with_survivors_returns_for_good() {
    let splits = || kernel::field("/proc/vmstat", "thp_split_page ");
    let (watch, splits_before) = (Watch::new(), can_check_huge_pages().then(splits));
    let survivors = survivors(256 * MIB, KIB, MIB);
    watch.falls_below(32 * MIB);
    survivors.iter().for_each(Block::check);

    if let Some(before) = splits_before {
        // Only a split gives part of a huge page to the system, whatever resident memory says.
        assert!(splits() - before >= 100);
        let smaps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let safe = survivors
            .iter()
            .filter(|block| kernel::has_flag(&smaps, block.start.addr(), "nh"));
        // Whatever is still advised for huge pages is resident already, and so within the limit.
        assert!(survivors.len() - safe.count() < 32);
    }
}

fn a_chunk_that_fills_again_becomes_a_huge_page_again() {
    let survivors = survivors(32 * MIB, KIB, MIB);
    spanlock::release();
    let _refill = heap_of(32 * MIB, || KIB);
    let mended = || {
        let smaps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let advised = survivors
            .iter()
            .filter(|block| kernel::has_flag(&smaps, block.start.addr(), "hg"));
        thread::sleep(Duration::from_millis(200));
        advised.count() > survivors.len() * 3 / 4
    };
    assert!(!can_check_huge_pages() || (0..500).any(|_| mended()));
    survivors.iter().for_each(Block::check);
}

fn a_split_chunk_that_was_released_comes_back_as_a_huge_page() {
    let survivors = survivors(64 * MIB, KIB, MIB);
    spanlock::release();
    drop(survivors);
    spanlock::release();
    let _refill = heap_of(64 * MIB, || KIB);
    assert!(!can_check_huge_pages() || kernel::on_huge_pages() >= 48 * MIB);
}

fn a_split_chunk_is_released_though_new_mappings_are_locked() {
    let survivors = survivors(64 * MIB, KIB, MIB);
    spanlock::release();
    drop(survivors);
    assert_eq!(unsafe { libc::mlockall(libc::MCL_FUTURE) }, 0);
    spanlock::release();
    assert_eq!(unsafe { libc::munlockall() }, 0);
    kernel::assert_at_most(kernel::anonymous(), 16 * MIB);
}

fn a_fragmented_heap_needs_few_mappings() {
    let heap = (0..4 * GIB / (128 * KIB)).map(|_| Block::untouched(128 * KIB, 8, false).unwrap());
    let mut heap: Vec<_> = heap.collect();
    // Full chunks alternate with nearly empty ones: the worst order for the kernel's mappings.
    heap.retain(|block| block.start.addr() % (4 * MIB) < 2 * MIB + 128 * KIB);
    spanlock::release();
    assert_at_most(kernel::resident(), 2 * GIB + 300 * MIB);
    // A mapping for each chunk would make over 2,000. How many the kernel merges varies from run to run.
    assert!(kernel::mappings() < 1000, "{}", kernel::mappings());
}

fn release_returns_memory_at_once() {
    spanlock::settings::set_release_delay(Duration::from_secs(3600));
    let (freed, done) = (std::sync::Barrier::new(2), std::sync::Barrier::new(2));
    thread::scope(|scope| {
        scope.spawn(|| {
            drop((
                mixed_heap(128 * MIB, 13, 3),
                Block::new(20 * MIB),
                Block::new(40 * MIB),
            ));
            freed.wait();
            done.wait();
        });
        freed.wait();
        let before = spanlock::stats();

        spanlock::release();
        let after = kernel::anonymous();
        done.wait();
        assert!(
            before.awaiting_release > 40 * MIB && before.thread_cached > 0,
            "{before}"
        );
        assert_at_most(after, 12 * MIB);
    });
}

fn burst_without_the_thread() {
    let watch = Watch::new();
    drop(heap_of(256 * MIB, || 2 * KIB));
    assert_eq!(kernel::threads(), 1);
    assert_at_most(watch.resident(), 40 * MIB);

    let survivors = survivors(256 * MIB, KIB, MIB);
    let returned = (0..2000).any(|seed| {
        drop(mixed_heap(600 * KIB, 14, seed));
        thread::sleep(Duration::from_millis(50));
        watch.resident() < 32 * MIB
    });
    assert!(returned, "{}", spanlock::stats());
    survivors.iter().for_each(Block::check);
}

fn without_the_thread_callers_do_its_work() {
    passing_child(
        "burst_without_the_thread",
        &[("SPANLOCK_BACKGROUND_THREAD", "off")],
    );
}

fn a_thread_that_has_to_end_leaves_no_burst_behind() {
    spanlock::settings::set_release_delay(Duration::from_secs(8));
    let watch = Watch::new();
    drop(heap_of(256 * MIB, || 4 * KIB));
    spanlock::settings::set_background_thread(false);
    watch.falls_below(48 * MIB);
}

fn refill_loop() {
    let watch = Watch::new();
    for _ in 0..3 {
        drop(heap_of(256 * MIB, || 4 * KIB));
        thread::sleep(Duration::from_secs(1));
        assert!(watch.resident() >= 256 * MIB);
    }
    assert_at_most(kernel::peak_resident(), 290 * MIB);
}

fn memory_is_kept_for_the_release_delay() {
    passing_child("refill_loop", &[("SPANLOCK_RELEASE_DELAY", "600s")]);
}
