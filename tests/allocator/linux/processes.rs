//! Forks, signals and exits.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use super::blocks::{Block, heap_of, mixed_heap};
use super::can_check_huge_pages;
use super::kernel::{self, KIB, MIB, Watch};

super::cases![
    Native a_fork_among_allocating_threads_leaves_both_sides_working,
    Native a_daemon_gives_back_the_heap_that_it_inherited,
    Native a_child_that_allocates_a_little_stays_alone,
    Native a_worker_that_only_reads_shares_its_parents_heap,
    Native huge_pages_are_mended_once_the_child_is_gone,
    Glibc the_heap_may_grow_in_a_callback_of_the_loader_beside_dlopen,
    Always fork_handlers_may_allocate,
    Always a_blocked_signal_always_reaches_its_waiter,
    Glibc the_background_thread_does_not_keep_the_process_alive,
];

/// Runs `work` in a forked child, and waits for it to succeed.
pub fn in_child(work: impl FnOnce()) {
    unsafe {
        let pid = libc::fork();
        assert!(pid >= 0);
        if pid == 0 {
            libc::alarm(200);
            libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into());
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(pid, &mut status, 0), pid);
        assert_eq!(status, 0);
    }
}

/// Runs `work` while other threads allocate blocks of all kinds.
fn among_busy_threads(work: impl FnOnce()) {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for bits in [10, 16, 22] {
            let done = &done;
            scope.spawn(move || {
                for seed in (0..).take_while(|_| !done.load(Relaxed)) {
                    let short_lived = thread::spawn(move || mixed_heap(300 * KIB, bits, seed));
                    short_lived.join().unwrap().iter().for_each(Block::check);
                }
            });
        }
        let outcome = catch_unwind(AssertUnwindSafe(work));
        done.store(true, Relaxed);
        outcome.unwrap();
    });
}

fn a_fork_among_allocating_threads_leaves_both_sides_working() {
    let inherited = mixed_heap(20 * MIB, 15, 1);
    among_busy_threads(|| {
        for seed in 0..100 {
            in_child(|| {
                mixed_heap(2 * MIB, 18, seed).iter().for_each(Block::check);
                spanlock::release();
                inherited.iter().for_each(Block::check);
            });
        }
    });
    inherited.iter().for_each(Block::check);
}

fn a_daemon_gives_back_the_heap_that_it_inherited() {
    let burst = mixed_heap(256 * MIB, 14, 2);
    let daemon = || {
        let watch = Watch::new();
        drop(burst);
        watch.falls_below(32 * MIB);
        let heap = mixed_heap(256 * MIB, 14, 3);
        assert!(!can_check_huge_pages() || kernel::on_huge_pages() > 220 * MIB);
        heap.iter().for_each(Block::check);
    };
    among_busy_threads(|| {
        in_child(|| {
            assert!(unsafe { libc::setsid() } > 0);
            in_child(daemon);
        });
    });
}

fn a_child_that_allocates_a_little_stays_alone() {
    let _heap = mixed_heap(64 * MIB, 16, 7);
    in_child(|| {
        drop(mixed_heap(MIB, 14, 8));
        assert_eq!(kernel::threads(), 1);
    });
}

fn a_worker_that_only_reads_shares_its_parents_heap() {
    // As under the preload.
    spanlock_allocator::raw::set_small_heap(64 * MIB);
    spanlock::settings::set_release_delay(Duration::from_millis(100));
    let loaded = heap_of(150 * MIB, || 4 * KIB);
    in_child(|| {
        for _ in 0..150 {
            drop(heap_of(2 * MIB, || 4 * KIB));
            thread::sleep(Duration::from_millis(10));
        }
        assert_eq!(kernel::threads(), 2);
        loaded.iter().for_each(Block::check);
        kernel::assert_at_most(
            kernel::field("/proc/self/smaps_rollup", "Private_Dirty:") * KIB,
            8 * MIB,
        );
        assert!(spanlock::stats().live >= 149 * MIB);
    });
}

fn huge_pages_are_mended_once_the_child_is_gone() {
    let mut heap = heap_of(64 * MIB, || 4 * KIB);
    heap.push(Block::new(64 * MIB));
    // Linux has been able to collapse on request since 6.1.
    let can_collapse =
        unsafe { libc::madvise(heap.last().unwrap().start.cast(), 2 * MIB, 25) } == 0;
    if !can_check_huge_pages() || !can_collapse {
        return super::report_skipped("it needs MADV_COLLAPSE");
    }
    let child = unsafe { libc::fork() };
    if child == 0 {
        unsafe { libc::_exit(libc::sleep(100) as i32) };
    }
    let heap = Vec::from_iter(heap.into_iter().map(|block| block.filled(7)));
    thread::sleep(Duration::from_secs(1));
    kernel::assert_at_most(kernel::on_huge_pages(), 64 * MIB);
    unsafe {
        (
            libc::kill(child, libc::SIGKILL),
            libc::waitpid(child, &mut 0, 0),
        )
    };
    let mended = (0..300).any(|_| {
        thread::sleep(Duration::from_millis(100));
        kernel::on_huge_pages() >= 120 * MIB
    });
    assert!(mended, "{}", spanlock::stats());
    heap.iter().for_each(Block::check);
}

/// `dlopen` then holds a lock that `pthread_create` needs, and waits for the callback to return.
fn the_heap_may_grow_in_a_callback_of_the_loader_beside_dlopen() {
    static INSIDE: Barrier = Barrier::new(2);
    extern "C" fn grow(_: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> i32 {
        INSIDE.wait();
        thread::sleep(Duration::from_millis(300));
        drop(mixed_heap(64 * MIB, 16, 9));
        1
    }
    unsafe { libc::alarm(30) };
    let opener = thread::spawn(|| {
        INSIDE.wait();
        assert!(!unsafe { libc::dlopen(c"libresolv.so.2".as_ptr(), libc::RTLD_NOW) }.is_null());
    });
    unsafe { libc::dl_iterate_phdr(Some(grow), std::ptr::null_mut()) };
    opener.join().unwrap();
    let _heap = mixed_heap(64 * MIB, 16, 10);
    assert!(kernel::threads() > 1);
}

fn fork_handlers_may_allocate() {
    extern "C" fn allocate() {
        mixed_heap(MIB, 19, 4).iter().for_each(Block::check);
    }
    assert_eq!(
        unsafe { libc::pthread_atfork(Some(allocate), Some(allocate), Some(allocate)) },
        0
    );
    in_child(|| allocate());
}

fn a_blocked_signal_always_reaches_its_waiter() {
    // The background thread starts before the signal is blocked, so it inherits no help.
    let _heap = mixed_heap(64 * MIB, 16, 5);
    assert!(kernel::threads() > 1);
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, libc::SIGTERM);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
        for _ in 0..200 {
            let mut received = 0;
            libc::kill(libc::getpid(), libc::SIGTERM);
            thread::yield_now();
            assert_eq!(
                (libc::sigwait(&signals, &mut received), received),
                (0, libc::SIGTERM)
            );
        }
    }
}

/// With musl 1.2.3 the other threads of a child hang as they exit, once the one that forked has ended.
fn the_background_thread_does_not_keep_the_process_alive() {
    // The child of a fork has only the thread that forked, and ends when that and any others have.
    let forker = thread::spawn(|| {
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            unsafe { libc::alarm(200) };
            drop(mixed_heap(64 * MIB, 16, 6));
            if kernel::threads() != 2 {
                unsafe { libc::_exit(1) };
            }
        }
        pid
    });
    let (pid, mut status) = (forker.join().unwrap(), 0);
    for _ in 0..1200 {
        if unsafe { libc::waitpid(pid, &mut status, libc::WNOHANG) } == pid {
            return assert_eq!(status, 0);
        }
        thread::sleep(Duration::from_millis(100));
    }
    unsafe { libc::kill(pid, libc::SIGKILL) };
    panic!("the child lives on");
}
