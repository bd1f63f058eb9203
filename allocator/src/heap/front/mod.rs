//! The entry points, the fast paths, and the thread-local state that they work on.

mod paths;
pub mod raw;
mod resize;
mod thread;

pub use paths::allocate_to_fill;

pub const HEAP: raw::Heap<raw::StdTls> = raw::Heap(raw::StdTls);
