//! Whole-process tests of the allocator. Each case runs in a child process that has no other threads.
//!
//! Where the test binary needs an emulator, `ALLOCATOR_TEST_RUNNER` holds its command line.

#![allow(clippy::undocumented_unsafe_blocks)]

#[cfg(target_os = "linux")]
mod linux;

fn main() {
    #[cfg(target_os = "linux")]
    linux::main();
}
