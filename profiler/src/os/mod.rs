//! What only the profiler asks of the system. `cfg(native)` is Linux on x86-64 or aarch64.

#[cfg(native)]
pub(crate) mod linux;
#[cfg(native)]
pub(crate) mod memory;
#[cfg(native)]
pub(crate) mod peek;
#[cfg(native)]
pub(crate) mod threads;
#[cfg(native)]
pub(crate) mod timer;
#[cfg(native)]
mod valgrind;
pub(crate) mod words;
