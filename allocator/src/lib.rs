//! The global allocator and the arena inside `spanlock`. Depend on that crate: nothing here is stable.
//!
//! # Words
//!
//! | Word | Meaning |
//! |---|---|
//! | block | What the caller gets. |
//! | class | One of 60 block sizes up to 144 KiB. Those blocks are *small*. |
//! | colour | The offset, under 4 KiB, at which a big block is handed out. |
//! | slice | 32 KiB, the unit in which memory changes hands inside the allocator. |
//! | chunk | 64 slices: 2 MiB, one huge page. The unit in which the kernel is asked for memory. |
//! | region | 256 MiB of address space. Its first chunk's place holds a header that describes the rest. |
//! | run | Consecutive slices of one region. A *large* block, up to 32 MiB, is a run. |
//! | span | A run cut into blocks of one class, with a bitmap of the free ones. |
//! | mapping | A block with a kernel mapping to itself: anything bigger than a large block. |
//! | pool | Regions that share a lock and a page size: *dense* on huge pages, *sparse* on small ones. There is a *common* pair, and one for each shard that is *busy* with big blocks. |
//! | bin | Spans of one class, behind a lock. A *shard* is one bin for each class. |
//! | magazine | A thread's stack of free blocks of one class. Its *cache* is one for each class. |
//! | store | Whatever holds free memory: the caches, the bins, the freed mappings, each pool. |
//! | doorbell | The word through which any layer asks for upkeep. |
//!
//! # Layers
//!
//! Each calls only those below it. One that wants work done above returns that fact, or rings the doorbell.
//!
//! | Layer | Job |
//! |---|---|
//! | `front` | Entry points, fast paths, thread-local state |
//! | `upkeep` | The background thread; releasing, counting, checking and forking every store |
//! | `caches` | Magazines, threads' caches, and their registry |
//! | `central` | Bins, and blocks that pass no magazine |
//! | `pages` | Pools, their page heaps, and mappings |
//! | `policy` | Every threshold, as functions from numbers to decisions |
//! | `layout` | Units, size classes, bitmaps, regions, spans |
//! | `os` | System calls, and the order of the locks |
//!
//! # One block's life
//!
//! An allocation turns the layout into a class and pops the thread's magazine. When that is empty, the
//! cache refills it from a bin, which takes blocks from a span in address order. A bin without free
//! blocks asks the dense pool for a run. The pool's page heap picks the place, in a chunk that the
//! background thread has usually pre-zeroed by then.
//!
//! A free pushes the block on the magazine of whichever thread frees it, and writes nothing to the block.
//! A full magazine gives half of its blocks back to their spans, and empty spans go back to the pool.
//! The doorbell is rung, and the upkeep returns to the kernel whatever `policy` finds has stayed unused.
//!
//! The `arena` is a client of all this: it cuts blocks into objects of its own.
//!
//! # Locks
//!
//! They are taken in the order of `heap/os/locks.rs`. While one is held nothing allocates, panics, makes a
//! system call or calls the profiler.

// Loom's locks cannot be statics. The models include the files that they need.
#![cfg(not(spanlock_loom))]

mod arena;
mod corruption;
mod global;
#[cfg_attr(
    not(all(
        target_os = "linux",
        target_pointer_width = "64",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    path = "portable.rs"
)]
mod heap;
mod stats;

pub use arena::{AllocErr, AllocOrInitError, Arena};
pub use corruption::Corruption;
pub use global::{Allocator, check_heap, read_limit, release, stats};
#[allow(unused_imports, reason = "the portable heap exports nothing")]
pub use heap::*;
pub use stats::Stats;
