//! Memory from the kernel and back to it: the pools of runs, and mappings.

mod budget;
mod doorbell;
pub mod forks;
pub mod mapping;
mod mend;
mod page_heap;
mod pool;
mod purge;
pub mod room;
mod runs;
pub mod shards;
mod store;

pub use {budget::*, doorbell::Reasons, mend::*, pool::*, store::*};
