//! What follows from the heap's size. `held` counts whole chunks that are in use or spare.

use std::time::Duration;

use spanlock_base::limit::Room;

use super::room::is_near;
use crate::heap::layout::{CHUNK, SLICES_PER_CHUNK, Slices};
use crate::heap::os::MIB;

/// A heap below this is not worth a thread, or interrupting threads for their caches.
pub const SMALL_HEAP: usize = 16 * MIB;
/// The part of a small heap that stays on small pages, unless the preload asks for more. A short command
/// then stays small, and never waits for the kernel to find a huge page.
pub const ON_SMALL_PAGES: usize = SMALL_HEAP / 4;
/// Below this, one spare chunk would be too large a part of the heap.
const LEAST_PREZEROING: usize = 4 * SMALL_HEAP;
/// The most that is kept pre-zeroed.
pub const MAX_PREZEROED: usize = 4 * CHUNK;

pub fn is_small(held: usize) -> bool {
    held < SMALL_HEAP
}

/// Whether the dense pool's new chunks are huge pages. A small heap has to have touched nearly all of its
/// part on small pages first; `resident` is asked only then.
pub fn wants_huge_pages(
    held: usize,
    on_small_pages: usize,
    resident: impl FnOnce() -> usize,
) -> bool {
    held > on_small_pages && (!is_small(held) || resident() > on_small_pages / 16 * 15)
}

/// How much the dense pool keeps pre-zeroed: enough to ride out a slow huge page, and little beside the
/// pool. Only its own size counts, since many threads' caches can make the heap large without it.
pub fn prezeroed_target(held: usize, on_small_pages: usize, room: Room) -> usize {
    if held < LEAST_PREZEROING || held <= on_small_pages || is_near(room) {
        return 0;
    }
    let wanted = (held / 64).max(2 * CHUNK);
    wanted.min(room.left / 8).clamp(CHUNK, MAX_PREZEROED)
}

/// How many more chunks a pool maps when it has to map one. They take address space, and no memory.
pub fn chunks_ahead(held: usize) -> usize {
    if held < LEAST_PREZEROING {
        0
    } else {
        (held / 4 / CHUNK).min(32)
    }
}

/// Whether pre-zeroed chunks are about to run out.
pub fn is_shortage(spare: usize) -> bool {
    spare <= CHUNK
}

/// A request fails after this many new regions in which the kernel would not map its chunks.
pub const USELESS_REGIONS: usize = 32;

/// About the time that a huge page takes to clear.
pub const CHUNK_WAIT: Duration = Duration::from_micros(50);

/// Whether a new chunk stays on small pages, since others are `being_mapped` beside it. A crowd of threads
/// would otherwise leave a small heap with several huge pages that it has no use for.
pub fn is_surplus(held: usize, being_mapped: usize) -> bool {
    being_mapped > 1 && held <= 2 * SMALL_HEAP
}

/// Whether a run should wait for the chunks that are `being_mapped`, and not begin on one more, when it
/// has `waited` that many times. Otherwise a crowd of threads that run out together takes a chunk each.
///
/// Whoever is mapping may have a low priority, so patience is short. It grows fourfold with each thread
/// that has lost it, which keeps a crowd to a few chunks even if all are held up in the kernel.
pub fn waits_for_chunk(len: Slices, held: usize, being_mapped: usize, waited: usize) -> bool {
    let excess = being_mapped.saturating_sub(held / (32 * CHUNK));
    excess > 0 && len.0 <= SLICES_PER_CHUNK / 2 && waited < 2 << (2 * excess.min(5))
}
