//! The one request that we make of valgrind. On a real processor its instructions do nothing.

use std::arch::asm;

/// Runs `work` with this thread's error reports off.
#[inline(always)]
pub(super) fn unreported<T>(work: impl FnOnce() -> T) -> T {
    change_silence(1);
    let result = work();
    change_silence(-1);
    result
}

#[inline(always)]
fn change_silence(by: i64) {
    /// `VG_USERREQ__CHANGE_ERR_DISABLEMENT` of valgrind.h, which also fixes the instructions.
    const CODE: i64 = 0x1801;
    let request = [CODE, by, 0, 0, 0, 0];
    // SAFETY: the rotations add up to two full turns, and the last instruction changes nothing. valgrind
    // reads the request, and answers in the register that is given up here.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "rol rdi, 3; rol rdi, 13; rol rdi, 61; rol rdi, 51; xchg rbx, rbx",
            in("rax") &request, inout("rdx") 0u64 => _, options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, x12, #61",
            "orr x10, x10, x10",
            in("x4") &request, inout("x3") 0u64 => _, options(nostack),
        );
    }
}
