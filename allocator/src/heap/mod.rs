//! The heap on Linux.

mod background;
mod bin;
mod bits;
mod block;
mod cache;
mod census;
mod chores;
mod class;
mod density;
mod directory;
mod doorbell;
mod fork;
mod kind;
mod large;
mod list;
mod locks;
mod magazine;
mod mapping;
mod os;
mod page_heap;
mod pool;
mod purge;
mod region;
mod registry;
mod resize;
mod sampling;
mod shim;
mod span;
mod thread;
mod units;

pub mod raw;

pub(crate) use block::{allocate, allocate_to_fill, allocate_zeroed, free};
pub(crate) use census::{census, check};
pub(crate) use chores::release;
pub(crate) use resize::reallocate;

/// What the crate exports only where it has a heap of its own.
pub(crate) mod exports {
    pub use super::raw;
}
