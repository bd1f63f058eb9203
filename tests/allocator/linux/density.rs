//! Huge pages go to the blocks that the program fills.

use super::blocks::{Block, heap_of};
use super::kernel::{self, GIB, KIB, MIB, assert_at_most};
use super::{can_check_huge_pages, sandbox};

super::cases![
    Native a_filled_cache_earns_nothing_for_buffers_of_another_size,
    Native a_filled_cache_earns_little_for_buffers_of_its_own_size,
    Native filled_and_barely_used_buffers_may_be_mixed,
    Native barely_used_small_buffers_stay_out_of_memory,
    Native filled_small_buffers_get_huge_pages,
    Native zeroed_arrays_that_are_filled_earn_huge_pages,
    Native a_zeroed_table_that_is_only_read_is_not_counted,
];

fn barely_used(size: usize, zeroed: bool) -> Block {
    Block::untouched(size, 1, zeroed).unwrap().touched()
}

/// What is written of this many such blocks.
fn pages(blocks: usize) -> usize {
    blocks * kernel::page_size()
}

fn cache_and_then(size: usize) {
    sandbox::refuse(libc::SYS_mincore, libc::ENOSYS);
    let _cache = heap_of(600 * MIB, || MIB);
    let _buffers = Vec::from_iter((0..4000).map(|_| barely_used(size, false)));
    assert_at_most(kernel::peak_resident(), 734 * MIB + pages(4000));
}

fn a_filled_cache_earns_nothing_for_buffers_of_another_size() {
    cache_and_then(256 * KIB);
    assert_at_most(kernel::peak_resident(), 644 * MIB + pages(4000));
}

fn a_filled_cache_earns_little_for_buffers_of_its_own_size() {
    cache_and_then(MIB);
}

fn filled_and_barely_used_buffers_may_be_mixed() {
    for filled in [256 * KIB, MIB] {
        let (every, mut rng) = (filled / (10 * KIB), fastrand::Rng::with_seed(1));
        let buffer = |_| match rng.usize(..every) {
            0 => Block::new(filled),
            _ => barely_used(256 * KIB, false),
        };
        let buffers = Vec::from_iter((0..4000).map(buffer));
        assert_at_most(kernel::resident(), 3 * (40 * MIB + pages(4000)));
        drop(buffers);
        spanlock::release();
    }
}

fn barely_used_small_buffers_stay_out_of_memory() {
    for (size, zeroed) in [64 * KIB, 128 * KIB]
        .into_iter()
        .flat_map(|it| [(it, false), (it, true)])
    {
        let buffers = Vec::from_iter((0..4000).map(|_| barely_used(size, zeroed)));
        assert_at_most(kernel::anonymous(), 3 * pages(4000));
        drop(buffers);
        spanlock::release();
    }
}

fn filled_small_buffers_get_huge_pages() {
    let _heap = heap_of(256 * MIB, || 64 * KIB);
    assert!(
        !can_check_huge_pages() || kernel::on_huge_pages() >= 230 * MIB,
        "{}",
        spanlock::stats()
    );
}

fn zeroed_arrays_that_are_filled_earn_huge_pages() {
    for size in [8 * MIB, 64 * MIB] {
        // Not read first: on Linux 6.1 a write to the kernel's huge page of zeroes gets a small page.
        let array = |_| Block::untouched(size, 8, true).unwrap().filled(1);
        let arrays = Vec::from_iter((0..4).map(array));
        assert!(
            !can_check_huge_pages() || kernel::on_huge_pages() >= 2 * size,
            "{}",
            spanlock::stats()
        );
        drop(arrays);
        // The same memory is zero again.
        (0..4).for_each(|_| drop(Block::zeroed(size, 8).filled(1)));
        spanlock::release();
    }
    let _sparse = Vec::from_iter((0..100).map(|_| barely_used(20 * MIB, true)));
    assert_at_most(kernel::anonymous(), 8 * MIB);
}

fn a_zeroed_table_that_is_only_read_is_not_counted() {
    let tables = [GIB / 4; 3].map(|size| Block::zeroed(size, 8).touched());
    assert_at_most(spanlock::stats().live, MIB);
    assert_at_most(kernel::anonymous(), 4 * MIB);
    super::processes::in_child(|| assert_at_most(spanlock::stats().live, 4 * MIB));
    drop(tables);
}
