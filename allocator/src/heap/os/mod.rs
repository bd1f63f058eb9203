//! Every call that the allocator makes to the kernel and to libc. None changes `errno`.

mod address;
mod host;
mod loader;
pub mod locks;
mod memory;
mod residency;
mod scheduling;
mod threads;

pub use {address::*, host::*, loader::*, memory::*, residency::*, scheduling::*, threads::*};

/// Ends the process with one line on stderr. A panic would allocate, and must not leave the allocator.
#[cold]
pub fn fatal(what: &str, address: Address) -> ! {
    let digits: [u8; 12] =
        std::array::from_fn(|place| b"0123456789abcdef"[(address.0 >> (44 - 4 * place)) & 15]);
    spanlock_base::stderr::warn(&[what.as_bytes(), b" at 0x", &digits]);
    std::process::abort()
}

/// `debug_assert!` for code that may hold a lock.
#[inline(always)]
pub fn debug_check(holds: bool, failure: &str, address: Address) {
    if cfg!(debug_assertions) && !holds {
        fatal(failure, address);
    }
}
