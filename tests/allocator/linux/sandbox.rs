//! Sandboxes: making the kernel refuse system calls to this process, and the heap inside one.

use std::io::Read;
use std::time::Duration;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};

use super::blocks::{Block, heap_of, mixed_heap};
use super::kernel::{self, GIB, KIB, MIB, Watch, assert_at_most};
use super::{can_check_huge_pages, passing_child, report_skipped};

super::cases![
    Never service,
    Native a_hardened_service_takes_the_same_memory,
    Native without_proc_barely_touched_blocks_stay_out_of_memory,
    Native the_background_thread_opens_no_file,
    Native a_service_that_drops_its_privileges_keeps_huge_pages_and_exact_stats,
];

/// The calls that the allocator and these tests make, all of which systemd allows to a unit with
/// `SystemCallFilter=@system-service` and `SystemCallFilter=~@privileged @resources`.
const HARDENED: &[c_long] = {
    use libc::*;
    &[
        SYS_brk,
        SYS_clock_gettime,
        SYS_clock_nanosleep,
        SYS_clone,
        SYS_clone3,
        SYS_close,
        SYS_exit,
        SYS_exit_group,
        SYS_fcntl,
        SYS_fstat,
        SYS_futex,
        SYS_getcpu,
        SYS_getpid,
        SYS_getpriority,
        SYS_getrandom,
        SYS_gettid,
        SYS_lseek,
        SYS_madvise,
        SYS_membarrier,
        SYS_mmap,
        SYS_mprotect,
        SYS_mremap,
        SYS_munmap,
        SYS_nanosleep,
        SYS_newfstatat,
        #[cfg(target_arch = "x86_64")]
        SYS_open,
        SYS_openat,
        SYS_prctl,
        SYS_pread64,
        SYS_prlimit64,
        SYS_process_vm_readv,
        SYS_read,
        SYS_rseq,
        SYS_rt_sigaction,
        SYS_rt_sigprocmask,
        SYS_sched_getaffinity,
        SYS_sched_getscheduler,
        SYS_sched_yield,
        SYS_set_robust_list,
        SYS_sigaltstack,
        SYS_statx,
        SYS_waitid,
        SYS_write,
    ]
};

/// Prints its peak memory, and how much of it was on huge pages.
fn service() {
    match std::env::var("OTHER_CALLS").unwrap().as_str() {
        "kill" => allow_only(HARDENED, libc::SECCOMP_RET_KILL_PROCESS),
        "fail" => allow_only(HARDENED, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        _ => {}
    }
    let watch = Watch::new();
    let work = || {
        let heap = (mixed_heap(32 * MIB, 14, 1), heap_of(96 * MIB, || 3 * MIB));
        for zeroed in [false, true, true] {
            let blocks = (0..256).map(|_| Block::untouched(2 * MIB, 8, zeroed).unwrap().touched());
            drop(Vec::from_iter(blocks));
        }
        // Whether the release delay has passed by now must not decide the figures.
        spanlock::release();
        assert!(Block::new(40 * MIB).resize(48 * MIB));
        assert_at_most(spanlock::stats().live, 140 * MIB);
        print!("{} {}", kernel::peak_resident(), kernel::on_huge_pages());
        drop(heap);
    };
    std::thread::spawn(work).join().unwrap();
    watch.falls_below(32 * MIB);
}

fn a_hardened_service_takes_the_same_memory() {
    let [free, killing, failing] = ["work", "kill", "fail"].map(|others| {
        let printed = passing_child("service", &[("OTHER_CALLS", others)]);
        let (peak, huge) = printed.split_once(' ').unwrap();
        [peak, huge].map(|bytes| bytes.parse::<usize>().unwrap())
    });
    for [peak, huge] in [killing, failing] {
        assert_at_most(peak, free[0] + free[0] / 10);
        assert!(huge >= free[1] - free[1] / 10, "{huge} of {}", free[1]);
    }
}

fn without_proc_barely_touched_blocks_stay_out_of_memory() {
    let watch = Watch::new();
    refuse(libc::SYS_openat, libc::ENOENT);
    allow_only(HARDENED, libc::SECCOMP_RET_KILL_PROCESS);
    let small = heap_of(16 * MIB, || KIB);
    for zeroed in [false, true, true] {
        let blocks = (0..GIB / MIB).map(|_| Block::untouched(MIB, 8, zeroed).unwrap().touched());
        let _blocks = Vec::from_iter(blocks);
        assert_at_most(watch.resident(), 96 * MIB);
    }
    assert!(spanlock::stats().live >= small.len() * KIB);
}

/// A program that believes it has one thread may close any descriptor, or count on the lowest being free.
fn the_background_thread_opens_no_file() {
    spanlock::settings::set_release_delay(Duration::from_millis(40));
    // The filter is this thread's too, which would read the limit as the heap grows.
    spanlock::settings::set_memory_limit(spanlock::settings::MemoryLimit::Off);
    let _small = heap_of(8 * MIB, || 4 * KIB);
    let before = kernel::threads();
    let mut status = std::fs::File::open("/proc/self/status").unwrap();
    let mut text = String::with_capacity(8 * KIB);
    filter(libc::SYS_openat, None, libc::SECCOMP_RET_KILL_PROCESS);
    let _sparse = Block::untouched(32 * MIB, 8, true);
    std::thread::sleep(Duration::from_millis(500));
    status.read_to_string(&mut text).unwrap();
    assert!(text.contains(&format!("Threads:\t{}\n", before + 1)));
}

/// Such a process may not open its own page map.
fn a_service_that_drops_its_privileges_keeps_huge_pages_and_exact_stats() {
    if kernel::field("/proc/self/status", "Seccomp:") != 0 {
        return report_skipped("it needs a process without a seccomp filter");
    }
    unsafe {
        libc::setuid(65534);
        assert_eq!(libc::prctl(libc::PR_SET_DUMPABLE, 0, 0, 0, 0), 0);
    }
    let _blocks = (
        heap_of(128 * MIB, || 4 * MIB),
        Block::untouched(GIB, 8, true),
    );
    assert!(!can_check_huge_pages() || kernel::on_huge_pages() >= 96 * MIB);
    assert_at_most(spanlock::stats().live, 130 * MIB);
}

/// Answers `call` with `errno`, where 0 is a success that does nothing.
pub fn refuse(call: c_long, errno: i32) {
    filter(call, None, libc::SECCOMP_RET_ERRNO | errno as u32);
}

/// Kills the process if it gives this advice.
pub fn forbid_advice(advice: i32) {
    filter(
        libc::SYS_madvise,
        Some(advice as u32),
        libc::SECCOMP_RET_KILL_PROCESS,
    );
}

fn step(code: u32, k: u32, jf: u8) -> sock_filter {
    let code = code as u16;
    sock_filter { code, jt: 0, jf, k }
}

fn allow_only(calls: &[c_long], otherwise: u32) {
    let mut program = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for &call in calls {
        program.push(step(BPF_JMP | BPF_JEQ, call as u32, 1));
        program.push(step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    }
    program.push(step(BPF_RET, otherwise, 0));
    install(&mut program);
}

fn filter(call: c_long, third_argument: Option<u32>, action: u32) {
    // Offsets in `seccomp_data`. Without an argument to test, the call's number is tested twice.
    let (offset, value) = third_argument.map_or((0, call as u32), |value| (32, value));
    install(&mut [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, call as u32, 3),
        step(BPF_LD | BPF_W | BPF_ABS, offset, 0),
        step(BPF_JMP | BPF_JEQ, value, 1),
        step(BPF_RET, action, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ]);
}

fn install(program: &mut [sock_filter]) {
    let program = libc::sock_fprog {
        len: program.len() as u16,
        filter: program.as_mut_ptr(),
    };
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program),
            0
        );
    }
}
