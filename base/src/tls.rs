//! Thread-local storage without destructors, which works from a thread's first instruction to its last.
//! [`ExitHook`](crate::thread::ExitHook) is the way to clean up.

use std::thread::LocalKey;

/// A variable of [`local!`](crate::local).
pub struct Local<T: 'static>(&'static LocalKey<T>);

impl<T> Local<T> {
    #[doc(hidden)]
    pub const fn new(key: &'static LocalKey<T>) -> Self {
        assert!(!std::mem::needs_drop::<T>());
        Self(key)
    }

    /// Runs `work` on this thread's copy. std's `with` would leave a call in every fast path.
    #[inline(always)]
    pub fn with<R>(self, work: impl FnOnce(&T) -> R) -> R {
        match self.0.try_with(std::ptr::from_ref) {
            // SAFETY: the variable lives as long as its thread, and the reference cannot leave `work`.
            Ok(local) => work(unsafe { &*local }),
            // Only where std emulates thread-locals, while it frees this one.
            Err(_) => std::process::abort(),
        }
    }
}

/// A thread-local with a constant first value, which loom makes anew for each run. Use it through `with`.
#[macro_export]
macro_rules! local {
    ($(#[$meta:meta])* $vis:vis static $name:ident: $type:ty = $value:expr;) => {
        #[cfg(not(all(test, spanlock_loom)))]
        $(#[$meta])*
        $vis const $name: $crate::tls::Local<$type> = {
            std::thread_local! { static KEY: $type = const { $value }; }
            $crate::tls::Local::new(&KEY)
        };
        #[cfg(all(test, spanlock_loom))]
        $crate::shim::model::loom::thread_local! { $vis static $name: $type = $value; }
    };
}

/// Declares a thread-local in the initial-exec model, and a function that gives this thread's address of
/// it. Its first word starts as the address of a `static`, and the rest as zeros.
///
/// In a shared library `thread_local!` costs a call to `__tls_get_addr`. This costs none, but stable Rust
/// offers it only through assembly, and `dlopen` may refuse a library that has it. For Linux on x86-64
/// and aarch64, and for use within one crate.
#[macro_export]
macro_rules! initial_exec {
    (fn $name:ident() -> *const $type:ty = &$first:path;) => {
        std::arch::global_asm!(
            ".pushsection .tdata,\"awT\",%progbits",
            concat!(".globl ", stringify!($name)),
            concat!(".hidden ", stringify!($name)),
            concat!(".type ", stringify!($name), ",%tls_object"),
            ".balign 32",
            concat!(stringify!($name), ": .quad {first}"),
            ".zero {size} - 8",
            concat!(".size ", stringify!($name), ",{size}"),
            ".popsection",
            first = sym $first,
            size = const size_of::<$type>(),
        );

        #[inline(always)]
        fn $name() -> *const $type {
            const { assert!(align_of::<$type>() <= 32) };
            let address;
            // SAFETY: each ABI's initial-exec sequence: the thread pointer plus an offset from the GOT.
            unsafe {
                #[cfg(target_arch = "x86_64")]
                std::arch::asm!(
                    "mov {0}, qword ptr fs:[0]",
                    concat!("add {0}, qword ptr [rip + ", stringify!($name), "@GOTTPOFF]"),
                    out(reg) address,
                    options(pure, nomem, nostack),
                );
                #[cfg(target_arch = "aarch64")]
                std::arch::asm!(
                    "mrs {0}, tpidr_el0",
                    concat!("adrp {1}, :gottprel:", stringify!($name)),
                    concat!("ldr {1}, [{1}, #:gottprel_lo12:", stringify!($name), "]"),
                    "add {0}, {0}, {1}",
                    out(reg) address,
                    out(reg) _,
                    options(pure, nomem, nostack),
                );
            }
            address
        }
    };
}
