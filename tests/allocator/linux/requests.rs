//! Requests at the edges: alignments, sizes, resizing and misuse.

use std::alloc::{self, Layout};
use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;

use super::blocks::Block;
use super::kernel::{self, GIB, KIB, MIB, assert_at_most};

super::cases![
    Always every_alignment_holds_through_realloc,
    Native aligned_blocks_leak_no_address_space,
    Always impossible_sizes_give_null_and_keep_the_block,
    Native impossible_sizes_leak_nothing,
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
