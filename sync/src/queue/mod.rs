//! Wait queues, each with its account, in one static table and found by address.
//!
//! Nothing here touches a lock's word, so an address may as well be a condition variable's, or
//! that of a lock which is known only by its waits and wake-ups.

mod bucket_lock;
mod condition;
mod guard;
mod list;
mod table;

pub(crate) use condition::{Condition, Outcome};
pub(crate) use guard::QueueGuard;
pub(crate) use list::{NoUnwind, Relock, Request, Waiter, WaiterRef};
#[cfg(any(test, feature = "profile"))]
pub(crate) use table::for_each_waiter;
