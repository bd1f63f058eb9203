//! The recorder and pprof exporter inside spanlock. This crate is internal: depend on `spanlock`.
//!
//! # Words
//!
//! - A **stack** is the addresses of the calls that a thread is in, leaf first.
//! - A **site** is a stack with a label (a lock's name, or a block size), and has counters.
//! - A **sample** is one wait or allocation that was kept. Its **weight** is what it stands for.
//! - A **table** holds stacks and sites as **entries**, in **segments** that are mapped as needed.
//! - A **profile** is a copy of the sites of one kind.
//!
//! # Recording
//!
//! The recorder runs inside `malloc`, inside unlocks and in a signal handler. So it takes no lock,
//! never allocates and never calls the dynamic loader's locking functions. It has nothing to
//! deadlock on or to recurse into, and a thread that `fork` leaves behind holds nothing.
//!
//! When an allocation ends its thread's countdown, the allocator calls [`heap::allocated`]. `unwind`
//! takes the stack, `sampling` gives the weight, and `tables` finds the site and remembers the block,
//! so that [`heap::freed`] can take the weight off again. A contended lock goes the same way through
//! [`contention`].
//!
//! # Export
//!
//! `export` copies the sites while recording goes on, names their addresses, trims spanlock's own
//! frames and encodes the result. It does allocate, on a thread marked as unrecorded.

pub use spanlock_base::{clock, settings};

mod os;
mod wait;

#[cfg(not(feature = "profile"))]
mod disabled;
#[cfg(not(feature = "profile"))]
pub use disabled::{contention, heap, resident_bytes};

#[cfg(feature = "profile")]
pub mod contention;
#[cfg(feature = "profile")]
pub mod export;
#[cfg(feature = "profile")]
pub mod heap;
#[cfg(feature = "profile")]
mod lifecycle;
#[cfg(feature = "profile")]
mod sampling;
#[cfg(feature = "profile")]
mod shim;
#[cfg(feature = "profile")]
mod tables;
#[cfg(feature = "profile")]
mod thread;
#[cfg(feature = "profile")]
#[cfg_attr(not(native), path = "unwind/portable.rs")]
mod unwind;

#[cfg(feature = "profile")]
pub use shim::resident_bytes;

/// Sets the directory that the profiles are written to when the process exits
/// (`SPANLOCK_PROFILE_DIR`, none by default). `None` writes nothing.
///
/// A relative path starts from the present working directory. Does nothing without the `profile` feature.
pub fn set_profile_dir(directory: Option<&std::path::Path>) {
    #[cfg(feature = "profile")]
    lifecycle::set_profile_dir(directory);
    #[cfg(not(feature = "profile"))]
    let _ = directory;
}

/// Whether this thread is in a `dl_iterate_phdr` callback. Starting a thread there deadlocks with
/// another thread's `dlopen` or `dlclose`. False where stacks cannot be taken.
pub fn inside_library_walk() -> bool {
    cfg_select! {
        all(native, feature = "profile") => unwind::inside_library_walk(),
        _ => false,
    }
}

/// Whether the dynamic loader is among the nearest callers from outside this library. It may then
/// hold locks that starting a thread needs. False where stacks cannot be taken.
#[cfg(feature = "preload")]
pub fn called_by_loader() -> bool {
    cfg_select! {
        all(native, feature = "profile") => unwind::called_by_loader(),
        _ => false,
    }
}
