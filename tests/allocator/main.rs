//! Whole-process tests of the allocator.

fn main() {}
