//! The allocator and the arena.

pub use spanlock_allocator::{AllocErr, AllocOrInitError, Allocator, Arena, Stats, release, stats};
