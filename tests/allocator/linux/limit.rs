//! Life under a memory limit, and on hosts whose settings the allocator reads.

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use spanlock::settings::{self, MemoryLimit};

use super::blocks::{Block, heap_of, mixed_heap};
use super::kernel::{self, GIB, KIB, MIB, Watch, assert_at_most};
use super::{passing_child, sandbox};

super::cases![
    Never four_fifths,
    Native a_heap_of_four_fifths_of_the_limit_stays_within_it,
    Native the_limit_is_soft,
    Native a_cgroup_that_fills_up_ends_the_delay_and_the_pre_zeroing,
    Native a_limit_that_appears_is_noticed,
    Native the_limit_is_read_on_a_small_stack,
    Native an_unreadable_limit_is_none,
    Native a_known_limit_outlasts_a_lack_of_descriptors,
    Native where_huge_pages_are_never_given_none_is_asked_for_or_protected,
    Native where_huge_pages_are_disabled_none_is_asked_for_or_protected,
    Native under_strict_overcommit_released_memory_is_unmapped,
    Native stats_show_what_is_not_ours_and_the_peak,
];

/// A host of our own making, with a cgroup.
struct Host(tempfile::TempDir);

impl Host {
    fn new() -> Self {
        let host = Self(tempfile::tempdir().unwrap());
        host.write("proc/self/cgroup", "0::/service\n");
        host.write(
            "proc/self/mountinfo",
            "30 1 0:26 / /cg rw - cgroup2 cgroup2 rw\n",
        );
        host.write("cg/service/memory.max", "max\n");
        spanlock_base::host::set_root(host.0.path());
        host
    }

    fn write(&self, file: &str, text: impl ToString) {
        let path = self.0.path().join(file);
        fs::create_dir_all(path.parent().unwrap_or(Path::new(""))).unwrap();
        fs::write(path, text.to_string()).unwrap();
    }
}

fn four_fifths() {
    let limit = spanlock::stats().memory_limit.unwrap();
    let live = limit / 5 * 4 - kernel::resident();
    // Each block has 32 bytes in the list too.
    let rows = |size: usize| {
        let mut rows = Vec::with_capacity(live / (size + 32));
        rows.resize_with(rows.capacity(), || Block::new(size));
        rows
    };
    for _ in 0..2 {
        let mut survivors = rows(KIB);
        survivors.retain(|row| row.start.addr() % (2 * MIB) == 0);
        survivors.shrink_to_fit();
        drop(Block::new(live));
        drop(rows(256));
        drop(Vec::from_iter(
            (0..live / MIB).map(|_| Block::zeroed(MIB, 1).filled(1)),
        ));
        drop(thread::spawn(move || heap_of(live, || 64 * KIB)).join());
        drop(rows(3 * MIB));
    }
    assert_at_most(kernel::peak_resident(), limit);
}

fn a_heap_of_four_fifths_of_the_limit_stays_within_it() {
    for thread in ["on", "off"] {
        let limit = ("SPANLOCK_MEMORY_LIMIT", "128Mi");
        passing_child(
            "four_fifths",
            &[limit, ("SPANLOCK_BACKGROUND_THREAD", thread)],
        );
    }
}

fn the_limit_is_soft() {
    settings::set_memory_limit(MemoryLimit::Bytes(16 * MIB));
    let mut heap = mixed_heap(64 * MIB, 22, 1);
    heap.push(Block::zeroed(40 * MIB, 8));
    heap.iter().for_each(Block::check);
    assert_eq!(spanlock::stats().memory_limit, Some(16 * MIB));
    settings::set_memory_limit(MemoryLimit::Off);
    assert_eq!(spanlock::stats().memory_limit, None);
}

/// Allocates a little, as a running service does, until free memory has gone back.
fn runs_until_below(watch: &Watch, bytes: usize, mut each: impl FnMut()) {
    let fell = (0..3000).any(|_| {
        each();
        thread::sleep(Duration::from_millis(20));
        watch.resident() < bytes
    });
    assert!(fell, "{}", spanlock::stats());
}

fn a_cgroup_that_fills_up_ends_the_delay_and_the_pre_zeroing() {
    let (host, watch) = (Host::new(), Watch::new());
    host.write("cg/service/memory.high", GIB);
    host.write("cg/service/memory.current", 100 * MIB);
    settings::set_release_delay(Duration::from_secs(600));
    drop(heap_of(128 * MIB, || 4 * KIB));
    thread::sleep(Duration::from_millis(300));
    assert!(watch.resident() > 128 * MIB);

    // Another process has taken the room.
    host.write("cg/service/memory.current", GIB - 40 * MIB);
    runs_until_below(&watch, 32 * MIB, || drop(heap_of(MIB, || 4 * KIB)));
    let _heap = heap_of(64 * MIB, || 4 * KIB);
    assert_at_most(spanlock::stats().prezeroed, 2 * MIB);
}

fn a_limit_that_appears_is_noticed() {
    let (host, watch) = (Host::new(), Watch::new());
    settings::set_release_delay(Duration::from_secs(600));
    drop(heap_of(128 * MIB, || 4 * KIB));
    host.write("cg/memory.current", 150 * MIB);
    host.write("cg/memory.max", 150 * MIB);
    runs_until_below(&watch, 32 * MIB, || drop(heap_of(MIB, || 4 * KIB)));
    assert_eq!(spanlock::stats().memory_limit, Some(150 * MIB));
}

fn the_limit_is_read_on_a_small_stack() {
    let host = Host::new();
    host.write("cg/service/memory.max", GIB);
    let read = || {
        let heap = heap_of(32 * MIB, || 4 * KIB);
        heap.iter().for_each(Block::check);
    };
    let small = thread::Builder::new().stack_size(32 * KIB);
    small.spawn(read).unwrap().join().unwrap();
}

fn an_unreadable_limit_is_none() {
    let host = Host::new();
    host.write("cg/service/memory.high/not-a-file", "");
    host.write("cg/service/memory.max", "\u{0}lots");
    mixed_heap(32 * MIB, 20, 1).iter().for_each(Block::check);
    assert_eq!(spanlock::stats().memory_limit, None);
}

fn a_known_limit_outlasts_a_lack_of_descriptors() {
    let host = Host::new();
    host.write("cg/service/memory.max", GIB);
    assert_eq!(spanlock::stats().memory_limit, Some(GIB));
    let none = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 64,
    };
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &none) }, 0);
    let limit = spanlock::stats().memory_limit;
    let some = libc::rlimit {
        rlim_cur: 64,
        ..none
    };
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &some) }, 0);
    assert_eq!(limit, Some(GIB));
    host.write("cg/service/memory.max", "max");
    assert_eq!(spanlock::stats().memory_limit, None);
}

/// Too little of each chunk is freed for a huge page to be split.
fn behaves_as_without_huge_pages() {
    sandbox::forbid_advice(libc::MADV_HUGEPAGE);
    sandbox::forbid_advice(25);
    settings::set_release_delay(Duration::from_millis(100));
    let (watch, mut heap) = (Watch::new(), heap_of(128 * MIB, || 4 * KIB));
    heap.retain(|block| block.start.addr() % (2 * MIB) >= 384 * KIB);
    watch.falls_below(kernel::resident() - kernel::anonymous() + 114 * MIB);
    heap.extend(heap_of(24 * MIB, || 4 * KIB));
    thread::sleep(Duration::from_millis(600));
}

fn where_huge_pages_are_never_given_none_is_asked_for_or_protected() {
    let host = Host::new();
    host.write(
        "sys/kernel/mm/transparent_hugepage/enabled",
        "always madvise [never]\n",
    );
    behaves_as_without_huge_pages();
}

fn where_huge_pages_are_disabled_none_is_asked_for_or_protected() {
    assert_eq!(
        unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1, 0, 0, 0) },
        0
    );
    behaves_as_without_huge_pages();
}

fn under_strict_overcommit_released_memory_is_unmapped() {
    let host = Host::new();
    host.write("proc/sys/vm/overcommit_memory", "2\n");
    let charged = || kernel::field("/proc/self/status", "VmData:") * KIB;
    let before = charged();
    drop(heap_of(256 * MIB, || 4 * KIB));
    Watch::new().falls_below(32 * MIB);
    assert_at_most(charged(), before + 32 * MIB);
}

fn stats_show_what_is_not_ours_and_the_peak() {
    Block::new(200 * MIB).check();
    spanlock::release();
    let (before, _ours) = (spanlock::stats(), Block::new(30 * MIB));
    unsafe { std::hint::black_box(libc::malloc(50 * MIB)).write_bytes(1, 50 * MIB) };
    let stats = spanlock::stats();
    let added = stats.not_ours().unwrap() - before.not_ours().unwrap();
    assert!((49 * MIB..53 * MIB).contains(&added), "{stats}");
    assert!(
        stats.process_resident.unwrap().abs_diff(kernel::resident()) < 2 * MIB,
        "{stats}"
    );
    assert!(
        (199 * MIB..220 * MIB).contains(&stats.process_peak.unwrap()),
        "{stats}"
    );
}
