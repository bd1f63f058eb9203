//! Defines the C functions through which other libraries' locks are seen.
//!
//! Rust does not know of these definitions, so a shared library keeps them to itself. An executable exports
//! them, because libc has the same names.

#[allow(unused_macros, reason = "some targets have nothing to define")]
macro_rules! define {
    ($name:ident, [$($line:literal),*], $($operands:tt)*) => {
        std::arch::global_asm!(
            ".pushsection .text.spanlock_all_locks,\"ax\",%progbits",
            ".balign 16",
            concat!(".globl ", stringify!($name)),
            concat!(".type ", stringify!($name), ",%function"),
            concat!(stringify!($name), ":"),
            ".cfi_startproc",
            $($line,)*
            ".cfi_endproc",
            concat!(".size ", stringify!($name), ", . - ", stringify!($name)),
            ".popsection",
            $($operands)*
        );
    };
}

spanlock_sync::foreign_symbols!(define, start_linked);
