//! Requests at the edges: alignments, sizes, resizing and misuse.

use std::alloc::{self, Layout};
use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use super::blocks::{Block, mixed_heap};
use super::kernel::{self, GIB, KIB, MIB, assert_at_most};

super::cases![
    Always every_alignment_holds_through_realloc,
    Native aligned_blocks_leak_no_address_space,
    Always impossible_sizes_give_null_and_keep_the_block,
    Native impossible_sizes_leak_nothing,
    Native a_hopeless_request_releases_nothing,
    Native threads_that_outgrow_the_heap_together_all_get_memory,
    Native the_heap_grows_past_whatever_surrounds_it,
    Always growth_in_small_steps_seldom_moves,
    Native a_shrunk_block_gives_its_tail_back,
    Always reused_memory_is_zeroed_on_request,
    Always a_panic_unwinds_wherever_its_exception_is_allocated,
    Never free_twice,
    Always a_double_free_ends_the_process_with_one_line,
];

fn every_alignment_holds_through_realloc() {
    for align in (0..=30).map(|shift| 1 << shift) {
        Block::zeroed(3000, align);
        let mut block = Block::untouched(1, align, false).unwrap().filled(9);
        for size in [
            100,
            40 * KIB,
            300 * KIB,
            3 * MIB,
            33 * MIB,
            37 * MIB,
            5 * MIB,
            200 * KIB,
            24,
        ] {
            assert!(block.resize(size));
        }
    }
}

fn leaks_no_address_space(work: fn()) {
    let after_work = || {
        work();
        spanlock::release();
        kernel::address_space()
    };
    let warm = after_work();
    assert_at_most(after_work(), warm + 16 * MIB);
}

fn aligned_blocks_leak_no_address_space() {
    leaks_no_address_space(every_alignment_holds_through_realloc);
}

fn impossible_sizes_give_null_and_keep_the_block() {
    let most = isize::MAX as usize;
    for size in [
        most - 4095,
        most - 2 * MIB,
        most / 2,
        1 << 48,
        (1 << 47) - 1,
    ] {
        for zeroed in [false, true] {
            assert!(Block::untouched(size, 4096, zeroed).is_none());
        }
        for old_size in [8, MIB, 40 * MIB] {
            assert!(!Block::new(old_size).resize(size));
        }
    }
    assert!(Block::untouched(most, 1, false).is_none());
    assert!(Block::untouched(1, 1 << 62, false).is_none());
}

fn impossible_sizes_leak_nothing() {
    leaks_no_address_space(impossible_sizes_give_null_and_keep_the_block);
}

fn a_hopeless_request_releases_nothing() {
    spanlock::settings::set_release_delay(Duration::from_secs(3600));
    let mut kept = [8, MIB, 40 * MIB].map(Block::new);
    drop(mixed_heap(128 * MIB, 14, 1));
    drop(Block::new(40 * MIB));
    // Without a limit, the answer depends on how far the host overcommits.
    let limit = libc::rlimit {
        rlim_cur: 4 << 30,
        rlim_max: 4 << 30,
    };
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
    let before = spanlock::stats();
    for size in [1 << 45, 5 * GIB].repeat(10) {
        assert!(Block::untouched(size, 8, false).is_none());
        assert!(Block::untouched(size, 8, true).is_none());
        assert!(kept.iter_mut().all(|block| !block.resize(size)));
    }
    let after = spanlock::stats();
    assert!(
        after.thread_cached > before.thread_cached / 2
            && after.awaiting_release + MIB > before.awaiting_release,
        "{before}\n{after}"
    );
    // This fits only once the free memory is unmapped.
    let room = 4 * GIB - kernel::address_space();
    assert!(Block::untouched(room + 100 * MIB, 8, false).is_some());
}

fn threads_that_outgrow_the_heap_together_all_get_memory() {
    const THREADS: usize = 256;
    let (start, running) = (Barrier::new(THREADS + 1), AtomicUsize::new(THREADS));
    let ballast = Block::untouched(64 * MIB, MIB, true).unwrap().filled(1);
    let grow = || {
        start.wait();
        let blocks = Vec::from_iter((0..24).map(|_| Block::untouched(32 * MIB, 8, true)));
        running.fetch_sub(1, Relaxed);
        blocks
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..THREADS).map(|_| scope.spawn(grow)));
        start.wait();
        // This keeps the threads waiting together in `mmap`, as they would be on many cores.
        while running.load(Relaxed) > 0 {
            for protection in [libc::PROT_READ, libc::PROT_READ | libc::PROT_WRITE] {
                unsafe { libc::mprotect(ballast.start.cast(), 64 * MIB, protection) };
            }
        }
        let blocks = threads.into_iter().flat_map(|it| it.join().unwrap());
        assert_eq!(blocks.filter(Option::is_none).count(), 0);
    });
}

fn the_heap_grows_past_whatever_surrounds_it() {
    const REGION: usize = 256 * MIB;
    let first = Block::untouched(MIB, 8, true).unwrap();
    let region = first.start.addr() / REGION * REGION;
    // Each place at a power of two from the newest region, or at a sum of the first few.
    for distance in (0..20).flat_map(|bits| [REGION << bits, (REGION << bits) - REGION]) {
        for place in [region.wrapping_sub(distance), region + distance] {
            let place = std::ptr::without_provenance_mut(place);
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
            unsafe { libc::mmap(place, 1, libc::PROT_NONE, flags, -1, 0) };
        }
    }
    let blocks = (0..64).map(|_| Block::untouched(32 * MIB, 8, true).map(Block::touched));
    assert!(Vec::from_iter(blocks).iter().all(Option::is_some));
}

fn growth_in_small_steps_seldom_moves() {
    let layout = |words| Layout::array::<usize>(words).unwrap();
    let (mut block, mut copied) = (unsafe { alloc::alloc(layout(1)) }.cast::<usize>(), 0);
    for words in 1..MIB {
        unsafe { block.add(words - 1).write(words) };
        let grown = unsafe { alloc::realloc(block.cast(), layout(words), 8 * (words + 1)) }.cast();
        copied += if grown == block { 0 } else { 8 * words };
        block = grown;
    }
    assert!((1..MIB).all(|words| unsafe { block.add(words - 1).read() } == words));
    assert_at_most(copied, 32 * MIB);
}

fn a_shrunk_block_gives_its_tail_back() {
    for (size, kept) in [
        (12 * MIB, 200 * KIB),
        (30 * MIB, 3 * MIB),
        (GIB / 4, 5 * MIB),
    ] {
        let mut block = Block::new(size);
        let before = kernel::anonymous();
        assert!(block.resize(kept));
        assert_at_most(kernel::anonymous(), before - (size - kept) + 4 * MIB);
    }
}

fn reused_memory_is_zeroed_on_request() {
    for size in [24, 100 * KIB, 160 * KIB + 5, 3 * MIB + 1, 40 * MIB + 3] {
        for round in 0..6 {
            let (block, neighbour) = (Block::zeroed(size, 8), Block::zeroed(size, 8).filled(5));
            match round % 3 {
                0 => drop(block.filled(7)),
                _ => {
                    unsafe { block.start.add(size - 1).write(1) };
                    drop(block.touched());
                }
            }
            if round == 3 {
                spanlock::release();
            }
            Block::zeroed(size, 8).touched();
            neighbour.check();
        }
    }
}

fn a_panic_unwinds_wherever_its_exception_is_allocated() {
    let mut neighbours = Vec::new();
    for _ in 0..20 {
        neighbours.push(Block::new(56));
        assert!(
            neighbours
                .iter()
                .all(|block| block.start.addr().is_multiple_of(16))
        );
        assert!(std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(()))).is_err());
    }
}

fn free_twice() {
    let setting = |name| std::env::var(name).unwrap().parse::<usize>().unwrap();
    let (size, between) = (setting("SIZE"), setting("BETWEEN"));
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &std::mem::zeroed()) };
    // A thread gets its cache after its first few calls.
    (0..10).for_each(|_| drop(Block::new(8)));
    let (_neighbour, block) = (Block::new(size), Block::new(size));
    let mut others: Vec<_> = (0..between).map(|_| Block::new(size)).collect();
    let (start, layout) = (block.start, block.layout);
    drop(block);
    others.clear();
    unsafe { alloc::dealloc(black_box(start), layout) };
    if between > 0 {
        spanlock::release();
    }
    unsafe { libc::_exit(0) };
}

fn a_double_free_ends_the_process_with_one_line() {
    let cases = [
        ("48", "0"),
        ("48", "3"),
        ("48", "50000"),
        ("40000", "0"),
        ("500000", "1"),
        ("40000000", "0"),
    ];
    for (size, between) in cases {
        let output = super::child("free_twice", &[("SIZE", size), ("BETWEEN", between)]);
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            output.status.signal(),
            Some(libc::SIGABRT),
            "{size} {between}: {stderr}"
        );
        let ours: Vec<_> = stderr
            .lines()
            .filter(|line| !line.starts_with("qemu"))
            .collect();
        assert!(
            matches!(ours[..], [line] if line.starts_with("spanlock: double free")),
            "{stderr}"
        );
    }
}
