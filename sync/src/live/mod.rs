//! The live view: who holds and who waits for each lock, right now, and who is deadlocked.

mod deadlock;
#[cfg(foreign)]
mod foreign;
mod snapshot;
mod view;

pub use deadlock::{Blocker, Cycle, Link, WaitGraph};
pub use snapshot::waited_locks;
pub use view::{Access, LockState, Party, Sight, Who};
