//! What the recorder keeps for each thread.

use std::cell::Cell;

use crate::tables::mix;

/// Starts as zeros and has no destructor, so it works from a thread's first instruction to its last.
pub(crate) struct Thread {
    random: Cell<u64>,
    unrecorded: Cell<bool>,
    /// The heap intervals behind the countdown that last ran out and the one now running. Zero for none.
    pub(crate) intervals: Cell<[usize; 2]>,
    #[cfg(native)]
    pub(crate) stack: crate::unwind::OwnStack,
}

impl Thread {
    /// Whether the thread is working for the profiler.
    #[inline]
    pub(crate) fn is_unrecorded(&self) -> bool {
        self.unrecorded.get()
    }

    /// Uniformly random bits.
    #[inline]
    pub(crate) fn random(&self) -> u64 {
        let mut state = self.random.get();
        if state == 0 {
            state = mix(crate::clock::now().0) ^ mix(std::ptr::from_ref(self).addr() as u64);
        }
        state = state.wrapping_add(0xa076_1d64_78bd_642f);
        self.random.set(state);
        mix(mix(state))
    }
}

/// Runs `work` as the profiler's own: this thread's allocations and waits in it are not recorded.
pub fn unrecorded<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            with(|thread| thread.unrecorded.set(self.0));
        }
    }
    let _restore = Restore(with(|thread| thread.unrecorded.replace(true)));
    work()
}

#[cfg(not(all(native, feature = "preload")))]
#[inline]
pub(crate) fn with<T>(work: impl FnOnce(&Thread) -> T) -> T {
    thread_local! {
        // SAFETY: every field is integers or a bool in a `Cell`, and so may be zero.
        static THREAD: Thread = const { unsafe { std::mem::zeroed() } };
    }
    THREAD.with(work)
}

// In a shared library `thread_local!` goes through `__tls_get_addr`, which can call `malloc`. The
// initial-exec model does not, and stable Rust offers it only through assembly.
#[cfg(all(native, feature = "preload"))]
std::arch::global_asm!(
    ".pushsection .tbss.spanlock_profiler_thread,\"awT\",%nobits",
    ".balign 8",
    ".globl spanlock_profiler_thread",
    ".hidden spanlock_profiler_thread",
    ".type spanlock_profiler_thread,%tls_object",
    "spanlock_profiler_thread:",
    ".zero {size}",
    ".popsection",
    size = const size_of::<Thread>(),
);

#[cfg(all(native, feature = "preload"))]
#[inline]
pub(crate) fn with<T>(work: impl FnOnce(&Thread) -> T) -> T {
    work(
        // SAFETY: this is the thread's own zeroed copy of the variable above, which has the size and
        // alignment of a `Thread`. The reference cannot leave `work`.
        unsafe { &*address() },
    )
}

/// Never inlined, so that the hidden symbol is named only in this crate.
#[cfg(all(native, feature = "preload"))]
#[inline(never)]
fn address() -> *const Thread {
    let address;
    // SAFETY: the ABI's initial-exec sequence: the thread pointer plus an offset from the GOT.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            "mov {0}, qword ptr fs:[0]",
            "add {0}, qword ptr [rip + spanlock_profiler_thread@GOTTPOFF]",
            out(reg) address,
            options(nostack, readonly),
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            "adrp {0}, :gottprel:spanlock_profiler_thread",
            "ldr {0}, [{0}, :gottprel_lo12:spanlock_profiler_thread]",
            "mrs {1}, tpidr_el0",
            "add {0}, {0}, {1}",
            out(reg) address,
            out(reg) _,
            options(nostack, readonly),
        );
    }
    address
}
