//! The entry points, the fast paths, and the thread-local state that they work on.

mod entry;
mod paths;
mod resize;
mod thread;

pub use entry::{Heap, reallocate, usable_size};
pub use paths::{allocate, allocate_to_fill, allocate_zeroed, free};
pub use thread::{Local, NO_MAGAZINES, StdTls, Tls};
