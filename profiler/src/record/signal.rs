//! The one handler of `SIGPROF`, for CPU profiles and for probes.

use std::ffi::c_int;
use std::io;

use spanlock_base::errno;
use spanlock_base::fork::{self, Handlers, Part};

use super::probe;
use crate::os::timer::{self, Signal};

/// Fails if the program has a handler of its own.
pub(crate) fn install() -> io::Result<()> {
    timer::install(on_signal)
}

extern "C" fn on_signal(_: c_int, signal: &Signal, context: &libc::ucontext_t) {
    if let Some((tag, _periods)) = signal.tag_and_periods() {
        errno::keep(|| {
            #[cfg(feature = "cpu")]
            super::cpu::on_timer(tag, _periods, context);
            probe::on_timer(tag, context);
        });
    }
}

// A fork leaves the threads that asked for signals behind, and their timers, so the child frees their slots.
spanlock_base::at_load!(Parts, {
    // SAFETY: this runs in the child, which has no other thread.
    static HANDLERS: Handlers = Handlers::in_child(|| unsafe {
        #[cfg(feature = "cpu")]
        super::cpu::forget_collections();
        probe::forget_probes();
    });
    fork::register(Part::Profiler, &HANDLERS);
});
