//! The recorder and pprof exporter inside spanlock. This crate is internal: depend on `spanlock`.
//!
//! # Words
//!
//! - A **stack** is the addresses of the calls that a thread is in, leaf first. An address has several
//!   **frames** where calls were inlined.
//! - A **site** is a stack with a **label** (a lock's name, or a block size), and has counters.
//! - A **sample** is one wait, allocation or timer signal that was kept, and its **weight** is what it
//!   stands for. In a profile, as in pprof, a sample is the sum of those at one site.
//! - A **table** holds stacks and sites as **entries**, in **segments** that are mapped as needed.
//! - A **profile** is a copy of the sites of one **kind**. It is **symbolized** once its addresses have names.
//!
//! # Layers
//!
//! Each calls only those below it.
//!
//! | Module | Job | Allocates |
//! |---|---|---|
//! | `lifecycle` | Has the files written: at exit, at intervals and near the memory limit | Yes |
//! | `export` | Copies the sites, names and trims their stacks, writes and reads pprof's format | Yes |
//! | `record` | Decides what to sample, and counts it | Never |
//! | `unwind` | Takes a stack | On Linux for x86-64 and aarch64, only for another thread's |
//! | `os`, `wait`, `hash` | System calls, and small types | Only to read `/proc` |
//!
//! The recorder runs inside `malloc`, inside unlocks and in a signal handler. So it takes no lock and
//! never calls the dynamic loader's locking functions either. It has nothing to deadlock on or to
//! recurse into, and a thread that `fork` leaves behind holds nothing.
//!
//! # One allocation
//!
//! When it ends its thread's countdown, the allocator calls [`heap::allocated`]. `unwind` takes the
//! stack, `record::sampling` gives the weight, and `record::tables` finds the site and remembers the
//! block, so that [`heap::freed`] can take the weight off again. A contended lock goes the same way
//! through [`contention`]. Later `export` copies the site while recording goes on, on a thread marked
//! as **unrecorded**, and looks for names only when the profile is written.

#[cfg(feature = "profile")]
pub mod export;
#[cfg(feature = "profile")]
mod hash;
#[cfg(feature = "profile")]
mod lifecycle;
#[cfg(feature = "profile")]
mod os;
#[cfg_attr(not(feature = "profile"), path = "record/disabled.rs")]
mod record;
#[cfg(feature = "profile")]
#[cfg_attr(not(native), path = "unwind/portable.rs")]
mod unwind;
mod wait;

#[cfg(all(native, feature = "profile"))]
pub use os::peek::Peek;
pub use record::{contention, heap, resident_bytes, sleeps};

/// Sets the directory that the profiles are written to when the process exits, and the heap's also when
/// it nears its memory limit (`SPANLOCK_PROFILE_DIR`, none by default). `None` writes nothing.
///
/// A relative path starts from the present working directory. Does nothing without the `profile` feature.
pub fn set_profile_dir(directory: Option<&std::path::Path>) {
    cfg_select! {
        feature = "profile" => lifecycle::set_profile_dir(directory),
        _ => _ = directory,
    }
}

/// Sets how often the files in the profile directory are rewritten while the program runs
/// (`SPANLOCK_PROFILE_INTERVAL`, never by default). Does nothing without the `profile` feature.
pub fn set_profile_interval(interval: Option<std::time::Duration>) {
    cfg_select! {
        feature = "profile" => lifecycle::set_profile_interval(interval),
        _ => _ = interval,
    }
}

/// Whether a thread that writes those files is running, or is about to.
#[cfg(feature = "profile")]
pub fn has_writing_thread() -> bool {
    lifecycle::is_running()
}

/// For the allocator to call now and then, with none of its locks held. It may start a thread that writes
/// files, and wait for it, but only if `may_start_thread` says so.
#[inline]
pub fn attend_to_files(room: spanlock_base::limit::Room, may_start_thread: impl Fn() -> bool) {
    cfg_select! {
        feature = "profile" => lifecycle::attend(room, may_start_thread),
        _ => _ = (room, may_start_thread),
    }
}
