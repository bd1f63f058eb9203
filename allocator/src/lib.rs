//! The global allocator and arena inside spanlock.
