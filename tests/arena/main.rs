//! The arena, through the public API. The global allocator here is the system's, which shows that the
//! arena does not need spanlock's. What must not compile is in the arena's doctests.

#![allow(clippy::undocumented_unsafe_blocks)]

mod closures;
#[cfg(feature = "allocator-api2")]
mod collections;
mod failures;
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod heap;
#[cfg(feature = "allocator-api2")]
mod model;
mod scopes;
mod values;

use std::panic::{AssertUnwindSafe, catch_unwind};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

fn address<T: ?Sized>(object: &T) -> usize {
    std::ptr::from_ref(object).addr()
}

/// The message of the panic that `work` must end in.
fn panic_of<T>(work: impl FnOnce() -> T) -> String {
    let payload = catch_unwind(AssertUnwindSafe(work)).err().expect("a panic");
    match payload.downcast::<String>() {
        Ok(message) => *message,
        Err(payload) => payload.downcast::<&str>().unwrap().to_string(),
    }
}

/// Compares with `memcmp`, which is quick in a debug build too.
fn all_are(byte: u8, bytes: &[u8]) -> bool {
    let pattern = [byte; 4 * KIB];
    let matches = |piece: &[u8]| *piece == pattern[..piece.len()];
    bytes.chunks(pattern.len()).all(matches)
}
