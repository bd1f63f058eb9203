//! The allocator and the arena.

pub use spanlock_allocator::{AllocErr, AllocOrInitError, Allocator, Arena, Stats, release, stats};

#[cfg(all(doctest, feature = "allocator-api2"))]
#[doc = include_str!("../docs/arena.md")]
struct ArenaManual;
