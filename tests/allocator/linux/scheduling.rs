//! Priorities and processors: the background thread has the process's own, or does not exist.

use std::thread;
use std::time::Duration;

use super::blocks::{heap_of, mixed_heap};
use super::kernel::{self, KIB, MIB, Watch};
use super::report_skipped;

super::cases![
    Native a_heap_may_first_grow_on_an_idle_thread,
    Native a_heap_may_first_grow_on_a_nice_thread,
    Native a_heap_may_first_grow_on_a_real_time_thread,
    Native a_heap_may_first_grow_on_a_pinned_thread,
    Native a_process_that_is_nice_throughout_has_a_background_thread,
    Native a_nice_background_thread_gives_way_to_an_ordinary_one,
    Native the_background_thread_follows_a_process_that_narrows_its_processors,
    Native nothing_is_pre_zeroed_for_a_real_time_thread,
];

fn set_policy(policy: i32, priority: i32) -> bool {
    unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, policy, &priority) == 0 }
}

fn become_real_time() -> bool {
    let able = set_policy(libc::SCHED_FIFO, 1);
    if !able {
        report_skipped("it needs the right to real-time priorities");
    }
    able
}

fn become_nice() -> bool {
    let able = unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) } < 19;
    if !able {
        report_skipped("it is as nice as can be already");
    }
    able && unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, 19) } == 0
}

fn pin() -> bool {
    let before = scheduling("/proc/thread-self/status");
    unsafe {
        let mut one = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut one);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&one), &one), 0);
    }
    let narrowed = scheduling("/proc/thread-self/status") != before;
    if !narrowed {
        report_skipped("it needs two processors");
    }
    narrowed
}

/// The policy, niceness and processors of the thread with this status file, unless it has ended.
fn scheduling(status: &str) -> Option<(i64, i32, String)> {
    let status = std::fs::read_to_string(status).ok()?;
    let field = |key| status.lines().find_map(|line| line.strip_prefix(key));
    let id: u32 = field("Pid:")?.trim().parse().unwrap();
    let policy = unsafe { libc::syscall(libc::SYS_sched_getscheduler, id) };
    let niceness = unsafe { libc::getpriority(libc::PRIO_PROCESS, id) };
    Some((policy, niceness, field("Cpus_allowed:")?.to_owned()))
}

/// Grows the heap until the background thread is scheduled as this thread is.
fn assert_background_thread_becomes_like_this_one() {
    let own = scheduling("/proc/thread-self/status");
    let background = || scheduling(&kernel::background_thread()?);
    let alike = (0..100).any(|_| {
        drop(heap_of(32 * MIB, || 4 * KIB));
        thread::sleep(Duration::from_millis(50));
        background() == own
    });
    assert!(alike, "{:?} is not {own:?}", background());
}

/// A burst on such a thread goes back with no further call, and an ordinary thread starts ours later.
fn first_grows_on(become_unusual: fn() -> bool) {
    let unusual = move || {
        let watch = Watch::new();
        if become_unusual() {
            let mut burst = mixed_heap(256 * MIB, 14, 1);
            assert_eq!(kernel::background_thread(), None);
            // On a busy host, such a thread may wait this long for its next turn.
            burst.truncate(1500);
            thread::sleep(Duration::from_millis(1500));
            drop(burst);
            kernel::assert_at_most(watch.resident(), 32 * MIB);
        }
    };
    thread::spawn(unusual).join().unwrap();
    assert_background_thread_becomes_like_this_one();
}

fn a_heap_may_first_grow_on_an_idle_thread() {
    first_grows_on(|| set_policy(libc::SCHED_IDLE, 0));
}

fn a_heap_may_first_grow_on_a_nice_thread() {
    first_grows_on(become_nice);
}

fn a_heap_may_first_grow_on_a_real_time_thread() {
    first_grows_on(become_real_time);
}

fn a_heap_may_first_grow_on_a_pinned_thread() {
    first_grows_on(pin);
}

fn a_process_that_is_nice_throughout_has_a_background_thread() {
    become_nice();
    let worker = thread::spawn(assert_background_thread_becomes_like_this_one);
    worker.join().unwrap();
}

fn a_nice_background_thread_gives_way_to_an_ordinary_one() {
    let turn = std::sync::Barrier::new(2);
    thread::scope(|scope| {
        scope.spawn(|| {
            turn.wait();
            assert_background_thread_becomes_like_this_one();
        });
        become_nice();
        drop(heap_of(32 * MIB, || 4 * KIB));
        turn.wait();
    });
}

fn the_background_thread_follows_a_process_that_narrows_its_processors() {
    assert_background_thread_becomes_like_this_one();
    pin();
    assert_background_thread_becomes_like_this_one();
}

/// It would wait in the kernel for the background thread, which any other real-time thread can hold up.
fn nothing_is_pre_zeroed_for_a_real_time_thread() {
    spanlock::settings::set_release_delay(Duration::from_secs(3600));
    let _start = heap_of(64 * MIB, || 4 * KIB);
    kernel::until_background_thread_rests();
    if become_real_time() {
        let _growth = heap_of(32 * MIB, || 4 * KIB);
        kernel::until_background_thread_rests();
        kernel::assert_at_most(spanlock::stats().prezeroed, 3 * MIB);
    }
}
