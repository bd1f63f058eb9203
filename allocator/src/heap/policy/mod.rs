//! Every threshold, and every decision on what to keep and what to release, as functions from numbers
//! to decisions. Nothing here locks, reads a clock or calls the kernel.
//!
//! Keeping free memory saves page faults, and huge pages and pre-zeroing save more. All three cost
//! resident memory, so each is allowed in proportion to the evidence that it will pay:
//!
//! - **Size** (`size`). A *small* heap gets no background thread and no pre-zeroing, and at first no
//!   huge pages: their fixed costs would be most of it.
//! - **Use** (`blocks`, `density`). A magazine grows while it misses and shrinks while it does not, within a
//!   quota for all. Big blocks get huge pages while the program is seen to fill those of their size.
//! - **Room** (`budget`, `room`). Free memory that cannot serve a request is released in exchange for the new
//!   memory that does. Near the memory limit, everything here shrinks with what is left.
//! - **Age** (`schedule`, `release`). Free memory that is wanted again is usually wanted soon. So it
//!   moves down only once it has been idle, in *ticks* of a quarter of the release delay:
//!
//! | Free memory | Goes to | After |
//! |---|---|---|
//! | In an idle thread's cache | Its bins | 2 to 4 ticks |
//! | In empty spans | The pool | At most 2 ticks |
//! | In empty chunks and freed mappings | The kernel | 5 ticks |
//! | In a chunk that is partly used | The kernel | 8 to 16 ticks |
//!
//! Age is not waited for when the heap grows, when there is no thread to
//! come back later, or when the program asks. Each such decision is a [`Plan`], which every store of free
//! memory carries out for its own part. A heap without the thread is *draining* while most of its chunks
//! in use keep turning free, and then keeps next to nothing for later.

#![forbid(unsafe_code)]

mod blocks;
mod budget;
mod colour;
mod density;
mod release;
mod room;
mod schedule;
mod size;
#[cfg(test)]
mod tests;
mod turnover;

pub use {
    blocks::*, budget::*, colour::*, density::*, release::*, room::*, schedule::*, size::*,
    turnover::*,
};
