//! What only glibc needs: an old name, its reports, and the places where it would otherwise call `malloc` while the
//! allocator cannot answer.

mod fork;
mod info;

use std::ffi::c_void;

/// What `free` was also called until glibc 2.26, which keeps it for the programs that were linked before.
#[unsafe(no_mangle)]
unsafe extern "C" fn cfree(block: *mut c_void) {
    // SAFETY: C requires a live block or null.
    unsafe { super::release(block) }
}

// Every `thread_local!` of a shared library goes through `__tls_get_addr`, and after a `dlopen`
// glibc's may call `malloc`, from inside ours. This private one serves this library alone, whose
// variables lie at a fixed distance from the thread pointer because it is loaded with the program.
// Its argument points at a module number and an offset. On aarch64 the ABI does the same by itself.
#[cfg(target_arch = "x86_64")]
std::arch::global_asm!(
    ".pushsection .tbss.spanlock_anchor,\"awT\",@nobits",
    "spanlock_anchor: .zero 1",
    ".popsection",
    ".pushsection .text.__tls_get_addr,\"ax\",@progbits",
    ".globl __tls_get_addr",
    ".hidden __tls_get_addr",
    ".type __tls_get_addr,@function",
    "__tls_get_addr:",
    ".cfi_startproc",
    "movq %fs:0, %rax",
    "addq spanlock_anchor@gottpoff(%rip), %rax",
    "subq $spanlock_anchor@dtpoff, %rax",
    "addq 8(%rdi), %rax",
    "ret",
    ".cfi_endproc",
    ".size __tls_get_addr, . - __tls_get_addr",
    ".popsection",
    options(att_syntax),
);
