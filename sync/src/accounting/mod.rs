//! Turns waiting into samples of the `block` and `mutex` profiles.
//!
//! Nothing here knows how a lock works. A lock is an address and a [`Label`], and whoever operates
//! or observes it says when waits and holds begin and end.

mod account;
mod charge;
pub(crate) mod deferred;
mod pending;
pub(crate) mod postponed;
mod random;
pub(crate) mod report;
mod sample;
mod timer;

pub(crate) use account::{Account, Hold};
pub(crate) use charge::{Charge, Charges};
pub(crate) use pending::PendingCharges;
#[cfg(all(foreign, not(all(test, spanlock_loom))))]
pub(crate) use random::random_below;
pub(crate) use report::{Label, LockType};
pub(crate) use timer::{WaitTimer, attempt_cost};
