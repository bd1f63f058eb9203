//! Hosts that limit or refuse what the allocator would like.

use std::thread;
use std::time::Duration;

use super::blocks::{Block, mixed_heap};
use super::kernel::{self, KIB, MIB};
use super::{can_check_huge_pages, passing_child, report_skipped, sandbox};

super::cases![
    Native an_address_limit_is_usable_and_then_gives_null,
    Native growth_past_a_data_limit_leaks_nothing,
    Native threads_may_be_refused,
    Native madvise_may_be_refused,
    Native madvise_may_be_ignored,
    Native optional_calls_may_be_refused,
    Native huge_pages_may_be_disabled,
    Native memory_may_be_locked,
    Always something_else_may_be_mapped_in_a_region,
    Always a_release_spares_live_neighbours_at_any_page_size,
    Native a_short_command_never_asks_for_a_huge_page,
    Never large_heap_that_must_not_ask,
    Native one_setting_turns_huge_pages_off,
];

fn an_address_limit_is_usable_and_then_gives_null() {
    let limit = libc::rlimit {
        rlim_cur: 512 << 20,
        rlim_max: 512 << 20,
    };
    let mut blocks = Vec::with_capacity(600_000);
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
    let sizes = [
        (KIB, false),
        (400 * MIB, false),
        (100 * KIB, false),
        (MIB, true),
        (40 * MIB, false),
        (5 * MIB, false),
    ];
    for (size, zeroed) in sizes.into_iter().cycle().take(2 * sizes.len()) {
        blocks.extend(std::iter::from_fn(|| {
            Block::untouched(size, 8, zeroed).map(Block::touched)
        }));
        let got = blocks.len() * size;
        blocks.clear();
        assert!(
            (384 * MIB..512 * MIB).contains(&got),
            "{} MiB in blocks of {size}",
            got / MIB
        );
    }
    let mut block = Block::new(40 * MIB);
    assert!(!block.resize(600 * MIB));
    assert!(block.resize(120 * MIB));

    // The rest of the process gets the address space back too.
    drop((block, mixed_heap(200 * MIB, 16, 1)));
    spanlock::release();
    kernel::assert_at_most(kernel::address_space(), 150 * MIB);
}

fn growth_past_a_data_limit_leaks_nothing() {
    let limit = libc::rlimit {
        rlim_cur: 512 << 20,
        rlim_max: 512 << 20,
    };
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_DATA, &limit) }, 0);
    let mut block = Block::new(40 * MIB);
    assert!((0..10).all(|_| !block.resize(4096 * MIB)));
    kernel::assert_at_most(kernel::address_space(), 512 * MIB);
}

/// Uses every kind of block, and checks zeroes, `errno`, and that an idle process uses no processor.
fn works_quietly() {
    spanlock::settings::set_release_delay(Duration::from_millis(40));
    let keepers = mixed_heap(MIB, 12, 1);
    for seed in 0..3 {
        unsafe { *libc::__errno_location() = libc::EDOM };
        let mut heap = mixed_heap(48 * MIB, 21, seed);
        heap.truncate(heap.len() / 20);
        let mut grown = Block::new(34 * MIB);
        assert!(grown.resize(50 * MIB));
        drop(grown);
        spanlock::release();
        for size in [100, 70 * KIB, 300 * KIB, 5 * MIB, 40 * MIB].repeat(2) {
            Block::zeroed(size, 8).touched();
            Block::zeroed(size, 8).filled(1);
        }
        heap.iter().for_each(Block::check);
        assert_eq!(unsafe { *libc::__errno_location() }, libc::EDOM);
    }
    keepers.iter().for_each(Block::check);
    let processor_time = || {
        let mut time = unsafe { std::mem::zeroed::<libc::timespec>() };
        unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    assert!((0..20).any(|_| {
        let before = processor_time();
        thread::sleep(Duration::from_millis(500));
        processor_time() - before < Duration::from_millis(2)
    }));
}

fn threads_may_be_refused() {
    sandbox::refuse(libc::SYS_clone3, libc::ENOSYS);
    sandbox::refuse(libc::SYS_clone, libc::EPERM);
    works_quietly();
    assert_eq!(kernel::threads(), 1);
    kernel::assert_at_most(kernel::anonymous(), 32 * MIB);
}

fn madvise_may_be_refused() {
    sandbox::refuse(libc::SYS_madvise, libc::EPERM);
    works_quietly();
}

fn madvise_may_be_ignored() {
    sandbox::refuse(libc::SYS_madvise, 0);
    works_quietly();
}

fn optional_calls_may_be_refused() {
    for call in [libc::SYS_membarrier, libc::SYS_mremap, libc::SYS_mincore] {
        sandbox::refuse(call, libc::ENOSYS);
    }
    works_quietly();
}

fn huge_pages_may_be_disabled() {
    assert_eq!(
        unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1, 0, 0, 0) },
        0
    );
    works_quietly();
    let _heap = mixed_heap(64 * MIB, 14, 2);
    assert_eq!(kernel::on_huge_pages(), 0);
}

fn memory_may_be_locked() {
    let mut limit = unsafe { std::mem::zeroed::<libc::rlimit>() };
    unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit) };
    let may_lock_all = limit.rlim_cur >= 1 << 30 || {
        let len = limit.rlim_cur as usize + MIB;
        let probe = Block::untouched(len, 4 * KIB, false).unwrap();
        unsafe { libc::mlock(probe.start.cast(), len) == 0 }
    };
    if !may_lock_all {
        report_skipped("it needs the right to lock 1 GiB of memory");
        // Discarding fails in the same way as it does on locked memory.
        sandbox::refuse(libc::SYS_madvise, libc::EINVAL);
        return works_quietly();
    }
    assert_eq!(
        unsafe { libc::mlockall(libc::MCL_CURRENT | libc::MCL_FUTURE) },
        0
    );
    let before = kernel::resident();
    works_quietly();
    spanlock::release();
    kernel::assert_at_most(kernel::resident(), before + 32 * MIB);
}

fn something_else_may_be_mapped_in_a_region() {
    let first = Block::new(100);
    let ahead = first
        .start
        .map_addr(|address| (address + 20 * MIB) & !(MIB - 1))
        .cast();
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
    assert_eq!(
        unsafe { libc::mmap(ahead, MIB, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) },
        ahead
    );
    let intruder = unsafe { std::slice::from_raw_parts_mut(ahead.cast::<u8>(), MIB) };
    intruder.fill(42);
    mixed_heap(64 * MIB, 22, 3).iter().for_each(Block::check);
    spanlock::release();
    assert!(intruder.iter().all(|&byte| byte == 42));
}

fn a_release_spares_live_neighbours_at_any_page_size() {
    let mut heap = mixed_heap(64 * MIB, 17, 4);
    // With pages bigger than a slice, releasing next to a survivor must round inward.
    heap.truncate(heap.len() / 50);
    spanlock::release();
    heap.iter().for_each(Block::check);
}

fn a_short_command_never_asks_for_a_huge_page() {
    can_check_huge_pages();
    sandbox::forbid_advice(libc::MADV_HUGEPAGE);
    (0..50).for_each(|seed| {
        mixed_heap(800 * KIB, 15, seed)
            .iter()
            .for_each(Block::check)
    });
    assert_eq!(kernel::on_huge_pages(), 0);
}

fn large_heap_that_must_not_ask() {
    can_check_huge_pages();
    sandbox::forbid_advice(libc::MADV_HUGEPAGE);
    let _heap = (mixed_heap(100 * MIB, 22, 5), Block::new(40 * MIB));
    assert_eq!(kernel::on_huge_pages(), 0);
}

fn one_setting_turns_huge_pages_off() {
    passing_child(
        "large_heap_that_must_not_ask",
        &[("SPANLOCK_HUGE_PAGES", "off")],
    );
}
