//! The allocator and the arena.
