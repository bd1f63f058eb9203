//! Profiles as a program sees them, read back with the pprof crate's decoder.

#![cfg(all(target_os = "linux", feature = "profile"))]

#[cfg(feature = "cpu")]
mod cpu;
#[path = "../support/decode.rs"]
mod decode;
mod files;
mod format;
mod heap;
mod leaves;
mod process;
mod settings;
mod stacks;
mod waits;
mod watch;

#[global_allocator]
static ALLOC: watch::Watched = watch::Watched;

#[test]
fn the_leaf_is_the_users_function() {
    process::child(leaves::check).run();
}
