//! Every call that the allocator makes to the kernel and to libc. None changes `errno`.

mod memory;
mod threads;

use std::ffi::c_int;

pub use memory::*;
pub use threads::*;

use super::units::Address;

/// Runs `call`, and returns the `errno` that it left beside its result.
fn keeping_errno<T>(call: impl FnOnce() -> T) -> (T, c_int) {
    // SAFETY: `__errno_location` gives this thread's `errno`, which lives as long as the thread.
    unsafe {
        let errno = libc::__errno_location();
        let saved = errno.read();
        let result = call();
        (result, errno.replace(saved))
    }
}

/// Ends the process with one line on stderr. A panic would allocate, and must not leave the allocator.
#[cold]
pub fn fatal(what: &str, address: Address) -> ! {
    let digits: [u8; 12] =
        std::array::from_fn(|place| b"0123456789abcdef"[(address.0 >> (44 - 4 * place)) & 15]);
    let parts = [b"spanlock: ", what.as_bytes(), b" at 0x", &digits, b"\n"].map(|part: &[u8]| {
        libc::iovec {
            iov_base: part.as_ptr().cast_mut().cast(),
            iov_len: part.len(),
        }
    });
    // SAFETY: each entry describes a live slice, which `writev` only reads.
    unsafe {
        libc::writev(libc::STDERR_FILENO, parts.as_ptr(), parts.len() as c_int);
        libc::abort()
    }
}
