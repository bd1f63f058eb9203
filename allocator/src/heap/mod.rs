//! The heap on Linux. The crate's opening page has the order of its layers.

mod caches;
mod central;
mod front;
mod layout;
mod os;
mod pages;
mod policy;
mod upkeep;

pub use front::raw;
pub(crate) use front::{HEAP, allocate_to_fill};
pub(crate) use upkeep::{check, read_limit, release_all, stats};
