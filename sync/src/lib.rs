//! The locks inside spanlock. This crate is internal: use it through `spanlock`.
//!
//! One eight-byte word and one protocol serve every lock. docs/lock-engine.md defines the terms,
//! lists the word's states and the invariants, and follows one contended unlock.
//!
//! Each module uses only those below it:
//!
//! | Module | Job |
//! |---|---|
//! | `live` | Who holds and who waits right now, and the deadlocks among them |
//! | `foreign` | The locks of other libraries, seen through the C functions that they call |
//! | `api`, `inner` | The locks under the names of `parking_lot` and `std`; the allocator's lock |
//! | `lock` | A word with a name, whose holds are listed |
//! | `raw` | The word, and the protocol on it |
//! | `queue` | Wait queues, by address |
//! | `accounting` | From waiting to samples, by address |
//! | `holds` | Each thread's list of the locks that it holds |
//! | `policy` | When to spin, park and be fair |
//! | `state`, `parker`, `recorder` | The word's bits; sleeping; the clock and the profiles |
//! | `shim` | Atomics, cells and the futex, or loom's for the models |

// Much of what a waiter writes down is only for the live view to read.
#![cfg_attr(not(feature = "profile"), allow(dead_code))]
// The models leave out `api`, whose constants loom cannot build.
#![cfg_attr(all(test, spanlock_loom), allow(dead_code))]

#[macro_use]
extern crate spanlock_base;

mod accounting;
#[cfg(not(all(test, spanlock_loom)))]
mod api;
#[cfg(foreign)]
pub mod foreign;
mod holds;
pub mod inner;
#[cfg(feature = "profile")]
pub mod live;
mod lock;
#[cfg(all(test, spanlock_loom))]
mod models;
mod parker;
mod policy;
mod queue;
mod raw;
#[cfg_attr(test, path = "tests/recorder.rs")]
mod recorder;
mod shim;
mod state;
#[cfg(all(test, not(spanlock_loom)))]
mod tests;

#[cfg(not(all(test, spanlock_loom)))]
pub use api::*;

/// Whether this build records contention and lists holders.
const PROFILED: bool = cfg!(feature = "profile");

/// Defines nothing, on a target where other libraries' locks cannot be seen.
#[cfg(not(foreign))]
#[macro_export]
macro_rules! foreign_symbols {
    ($($anything:tt)*) => {};
}
