//! Profiles as a program sees them, read back with the pprof crate's decoder.

#![cfg(all(target_os = "linux", feature = "profile"))]

mod budgets;
#[path = "../support/child.rs"]
mod child;
#[cfg(feature = "cpu")]
mod cpu;
#[cfg(feature = "cpu")]
mod cpu_threads;
mod debug_files;
#[path = "../support/decode.rs"]
mod decode;
mod evidence;
mod files;
mod format;
mod heap;
#[path = "../support/isolation.rs"]
mod isolation;
mod leaves;
mod peak;
mod process;
mod settings;
mod stacks;
mod threads;
mod waits;
mod watch;

#[global_allocator]
static ALLOC: watch::Watched = watch::Watched;

/// A profile that only the routes serve, by its route.
fn served(route: &str) -> spanlock::profile::Profile {
    use spanlock_profiler::export::{KINDS, collect};
    let kind = KINDS.iter().find(|kind| kind.route == route).unwrap();
    collect(kind, None, &|_| true).unwrap()
}

#[test]
fn the_leaf_is_the_users_function() {
    process::child(leaves::check).run();
}
