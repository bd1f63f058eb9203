//! Makes the kernel refuse system calls to this process.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};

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

fn filter(call: c_long, third_argument: Option<u32>, action: u32) {
    let step = |code: u32, k: u32, jf: u8| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    // Offsets in `seccomp_data`. Without an argument to test, the call's number is tested twice.
    let (offset, value) = third_argument.map_or((0, call as u32), |value| (32, value));
    let mut program = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, call as u32, 3),
        step(BPF_LD | BPF_W | BPF_ABS, offset, 0),
        step(BPF_JMP | BPF_JEQ, value, 1),
        step(BPF_RET, action, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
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
