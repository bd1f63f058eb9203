//! Threads' caches of free blocks, and the list through which other threads reach them.

mod cache;
mod magazine;
mod quota;
pub mod registry;

pub use {cache::Cache, magazine::Magazine};
