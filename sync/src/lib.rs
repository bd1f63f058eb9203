//! The locks inside spanlock. This crate is internal: use it through `spanlock`.
//!
//! # Words
//!
//! - A **word** is the eight bytes that every lock here is built on. A mutex is a reader-writer
//!   lock that nobody reads, so one protocol serves both, and the allocator's inner lock too.
//! - A **hold** lasts from when a lock is taken until it is released. Readers that overlap make
//!   one hold, which the last of them ends.
//! - A **waiter** is a thread that found the lock taken. It spins for a moment on its own, and
//!   then joins the lock's **queue** as a **node** on its stack, where it stays, awake or asleep,
//!   until it has the lock.
//! - Queues live in the **buckets** of one static table. A **visit** is one stay in a bucket.
//! - A writer that finds readers **claims** the lock, which bars new readers, and then **drains**
//!   it: waits for the old ones to leave.
//! - A thread **barges** when it takes a free lock ahead of the queue. A release that instead
//!   passes the lock straight to a waiter is a **grant**.
//! - A queue's **account** turns time into **charges**: each nanosecond, once for each waiter, to
//!   the hold that is going on, or to **handoff** while there is none. A charge whose waiters have
//!   left before the hold ends stays in the bucket as a **tab**.
//!
//! # One contended unlock
//!
//! A holds a mutex and B asks for it. B's compare-and-swap fails (`engine::word`), so it starts a
//! stopwatch and spins (`engine::wait`). Most waits end there, and are sampled: B has drawn a
//! random moment, and if it is still waiting then, it takes its own stack and leaves a tab for
//! whoever holds the lock (`engine::stopwatch`). Otherwise B joins the queue and sets the word's
//! `ATTEND` bit, and from then on the account is exact (`engine::account`). B spins some more,
//! takes its stack and sleeps.
//!
//! A's unlock trips over `ATTEND` and visits the bucket (`engine::visit`). There it closes the
//! hold in the account, frees the lock and picks whom to wake. Once outside, it wakes B and files
//! the charge under its own stack (`engine::report`).
//!
//! While B wakes, A may barge. It sees from the word that there is a queue, and visits the bucket
//! to open a new hold. If its holds prove too short to be worth two visits each, the account lets
//! it skip a number of them, and shares out the time that they took by the next one that it times.
//!
//! Apart from all that, each thread lists the locks that it holds (`holds`), and `live` joins those
//! lists with the queues. `api` dresses the word in the names of `parking_lot` and `std`.

// Much of what a waiter writes down is only for the live view to read.
#![cfg_attr(not(any(test, feature = "profile")), allow(dead_code))]
// The models leave out `api`, whose constants loom cannot build.
#![cfg_attr(all(test, spanlock_loom), allow(dead_code))]

#[macro_use]
mod shim;

#[cfg(not(all(test, spanlock_loom)))]
mod api;
mod engine;
mod holds;
pub mod inner;
#[cfg(any(test, feature = "profile"))]
pub mod live;
mod lock;
#[cfg(all(test, spanlock_loom))]
mod models;
#[cfg_attr(all(test, spanlock_loom), path = "models/os.rs")]
mod os;
#[cfg_attr(test, path = "tests/recorder.rs")]
mod recorder;
#[cfg(all(test, not(spanlock_loom)))]
mod tests;

#[cfg(not(all(test, spanlock_loom)))]
pub use api::*;

/// Whether this build records contention and lists holders.
const PROFILED: bool = cfg!(any(test, feature = "profile"));
