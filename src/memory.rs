//! The allocator and the arena.

pub use spanlock_allocator::{Allocator, Stats, release, stats};
