//! The C symbols, in assembly: other system calls then pass with no frame, as `clone` and `vfork` need.

/// Calls `$define!(name, [instructions], operands)` for each C function that watches other libraries' locks,
/// and has `$start` run as the program is loaded.
///
/// How they are defined depends on who does it. The preload must export them, and any other shared library
/// must not, or it would take over the calls of a host that never asked for that.
#[macro_export]
macro_rules! foreign_symbols {
    ($define:ident, $start:ident) => {
        // Being in one module with the definitions, this also makes the linker take their object file.
        spanlock_base::at_load!(Parts, { $crate::foreign::$start() });
        #[cfg(target_arch = "x86_64")]
        $define!(
            syscall,
            [
                "cmp rdi, {number}",
                "je {futex}",
                "mov rax, rdi",
                "mov rdi, rsi",
                "mov rsi, rdx",
                "mov rdx, rcx",
                "mov r10, r8",
                "mov r8, r9",
                "mov r9, [rsp + 8]",
                "syscall",
                "mov rdi, rax",
                "cmp rax, -4095",
                "jae {fail}",
                "ret"
            ],
            number = const $crate::foreign::futex::NUMBER,
            futex = sym $crate::foreign::futex::futex,
            fail = sym $crate::foreign::futex::fail
        );
        // A conditional branch would not reach across a large program. `hint #34` marks a call's target.
        #[cfg(target_arch = "aarch64")]
        $define!(
            syscall,
            [
                "hint #34",
                "cmp w0, #{number}",
                "b.ne 2f",
                "b {futex}",
                "2: mov w8, w0",
                "mov x0, x1",
                "mov x1, x2",
                "mov x2, x3",
                "mov x3, x4",
                "mov x4, x5",
                "mov x5, x6",
                "svc 0",
                "cmn x0, #4095",
                "b.cs 3f",
                "ret",
                "3: b {fail}"
            ],
            number = const $crate::foreign::futex::NUMBER,
            futex = sym $crate::foreign::futex::futex,
            fail = sym $crate::foreign::futex::fail
        );
        $crate::foreign::jumps!($define, futex: sched_yield);
        $crate::foreign::jumps!($define, pthread:
            pthread_mutex_lock pthread_mutex_timedlock pthread_mutex_unlock
            pthread_rwlock_rdlock pthread_rwlock_wrlock pthread_rwlock_unlock
            pthread_cond_wait pthread_cond_timedwait
        );
        #[cfg(not(target_feature = "crt-static"))]
        $crate::foreign::jumps!($define, pthread: pthread_rwlock_timedrdlock pthread_rwlock_timedwrlock);
        #[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
        $crate::foreign::jumps!($define, pthread:
            pthread_mutex_clocklock pthread_rwlock_clockrdlock pthread_rwlock_clockwrlock pthread_cond_clockwait
        );
        #[cfg(all(target_env = "gnu", target_arch = "x86_64", not(target_feature = "crt-static")))]
        $crate::foreign::jumps!($define, pthread:
            pthread_cond_init pthread_cond_destroy pthread_cond_signal pthread_cond_broadcast
        );
    };
}

/// The part of [`foreign_symbols`] for functions that only jump to those of the same names in `$module`.
#[macro_export]
macro_rules! foreign_jumps {
    ($define:ident, $module:ident: $($name:ident)*) => {$(
        #[cfg(target_arch = "x86_64")]
        $define!($name, ["jmp {to}"], to = sym $crate::foreign::$module::$name);
        #[cfg(target_arch = "aarch64")]
        $define!($name, ["hint #34", "b {to}"], to = sym $crate::foreign::$module::$name);
    )*};
}
pub use foreign_jumps as jumps;
