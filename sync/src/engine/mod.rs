//! The protocol under every lock: taking, waiting, waking and keeping accounts.

pub(crate) mod account;
pub(crate) mod condition;
mod latch;
pub(crate) mod queue;
pub(crate) mod report;
pub(crate) mod state;
mod stopwatch;
pub(crate) mod table;
pub(crate) mod visit;
pub(crate) mod wait;
pub(crate) mod word;
