//! The heap on Linux. The crate's opening page has the order of its layers.

mod caches;
mod central;
mod front;
mod layout;
mod os;
mod pages;
mod policy;
mod upkeep;

pub(crate) use front::allocate_to_fill;
pub(crate) use upkeep::{check, stats};

pub(crate) const HEAP: front::Heap<front::StdTls> = front::Heap(front::StdTls);

/// Returns free memory to the system, and says whether there was any.
pub fn release() -> bool {
    upkeep::release(&policy::Plan::EVERYTHING).bytes > 0
}

/// What the crate exports only where it has a heap of its own.
pub(crate) mod exports {
    /// The heap for callers that do not pass a size when they free, as C's do not, and that may bring
    /// thread-local storage of their own. Failure is null, and `errno` is left alone.
    pub mod raw {
        pub use crate::heap::front::{Heap, Local, NO_MAGAZINES, StdTls, Tls};
        pub use crate::heap::front::{allocate, allocate_zeroed, free, reallocate, usable_size};
        pub use crate::heap::{pages::set_small_heap, release};
    }
}
