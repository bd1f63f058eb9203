//! The registers that a walk follows, on each processor.

use std::arch::asm;

#[derive(Clone, Copy)]
pub(crate) struct Registers {
    /// An address inside the instruction that the frame is at.
    pub(super) pc: u64,
    pub(super) sp: u64,
    pub(super) fp: u64,
    /// The link register of aarch64, which is known only in the innermost frame. Otherwise zero.
    pub(super) lr: u64,
}

/// `pc`, `sp` and `fp` of a function that has saved its link register, and stays where it is for a while.
#[derive(Clone, Copy)]
pub(crate) struct Position(pub(crate) [u64; 3]);

impl From<Position> for Registers {
    fn from(Position([pc, sp, fp]): Position) -> Self {
        Self { pc, sp, fp, lr: 0 }
    }
}

impl Position {
    /// That of the calling function, which has made a call already.
    #[inline(always)]
    pub(crate) fn here() -> Self {
        let Registers { pc, sp, fp, .. } = Registers::here();
        Self([pc, sp, fp])
    }
}

#[cfg(target_arch = "x86_64")]
impl Registers {
    pub(super) const SP: gimli::Register = gimli::X86_64::RSP;
    pub(super) const FP: gimli::Register = gimli::X86_64::RBP;
    pub(super) const VENDOR: gimli::Vendor = gimli::Vendor::Default;

    /// The registers of the calling function, which must not return before the walk ends.
    #[inline(always)]
    pub(super) fn here() -> Self {
        let (pc, sp, fp);
        // SAFETY: this only copies registers.
        unsafe {
            asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", out("rax") pc, out("rcx") sp, out("rdx") fp)
        };
        Self { pc, sp, fp, lr: 0 }
    }

    pub(crate) fn interrupted(context: &libc::ucontext_t) -> Self {
        let get = |register: libc::c_int| context.uc_mcontext.gregs[register as usize] as u64;
        Self {
            pc: get(libc::REG_RIP),
            sp: get(libc::REG_RSP),
            fp: get(libc::REG_RBP),
            lr: 0,
        }
    }

    #[inline]
    pub(super) fn without_signature(return_address: u64) -> u64 {
        return_address
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    pub(super) const SP: gimli::Register = gimli::AArch64::SP;
    pub(super) const FP: gimli::Register = gimli::AArch64::X29;
    pub(super) const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;

    /// The registers of the calling function, which must not return before the walk ends.
    #[inline(always)]
    pub(super) fn here() -> Self {
        let (pc, sp, fp, lr);
        // SAFETY: this only copies registers.
        unsafe {
            asm!("adr x0, .", "mov x1, sp", "mov x2, x29", "mov x3, x30", out("x0") pc, out("x1") sp, out("x2") fp, out("x3") lr);
        }
        Self { pc, sp, fp, lr }
    }

    pub(crate) fn interrupted(context: &libc::ucontext_t) -> Self {
        let machine = &context.uc_mcontext;
        Self {
            pc: machine.pc,
            sp: machine.sp,
            fp: machine.regs[29],
            lr: machine.regs[30],
        }
    }

    /// Strips the code that pointer authentication keeps in the high bits.
    #[inline]
    pub(super) fn without_signature(mut return_address: u64) -> u64 {
        // SAFETY: this is XPACLRI, which changes only x30, and does nothing on older processors.
        unsafe { asm!("hint #7", inout("x30") return_address, options(nomem, nostack, pure)) };
        return_address
    }
}
