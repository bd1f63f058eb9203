//! Memory from the kernel and back to it: the pools of runs, and mappings.

mod budget;
mod doorbell;
pub mod mapping;
mod page_heap;
mod pool;
mod purge;
mod runs;
mod store;

pub use {budget::*, doorbell::Reasons, pool::*, runs::set_small_heap, store::*};
