//! Zeroed memory for the recorder's tables, straight from the system. The loom models have their own.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use memmap2::MmapMut;
use spanlock_base::errno;

/// A mapping begins with its own handle, in a whole cache line so that the words start on one.
const HEADER: usize = 64;
const _: () = assert!(size_of::<MmapMut>() <= HEADER);

static MAPPED: AtomicUsize = AtomicUsize::new(0);

/// The bytes mapped for the profiler's tables.
pub fn resident_bytes() -> usize {
    MAPPED.load(Relaxed)
}

/// Maps `count` words, all zero.
#[cold]
pub(crate) fn map_words(count: usize) -> Option<NonNull<AtomicU64>> {
    let mut mapping =
        errno::keep(|| MmapMut::map_anon(HEADER + count * size_of::<AtomicU64>())).ok()?;
    // Where huge pages are always on, one touch of a sparse table would otherwise cost 2 MiB.
    #[cfg(target_os = "linux")]
    let _ = errno::keep(|| mapping.advise(memmap2::Advice::NoHugePage));
    MAPPED.fetch_add(mapping.len(), Relaxed);
    let start = mapping.as_mut_ptr();
    // SAFETY: the mapping is page-aligned, writable, longer than the header and not yet shared.
    unsafe {
        start.cast::<MmapMut>().write(mapping);
        NonNull::new(start.add(HEADER).cast())
    }
}

/// # Safety
/// `words` came from `map_words(count)`, and is never used again.
pub(crate) unsafe fn unmap_words(words: NonNull<AtomicU64>, _count: usize) {
    // SAFETY: `map_words` put the handle there, and this is its only read.
    let mapping = unsafe { words.byte_sub(HEADER).cast::<MmapMut>().read() };
    MAPPED.fetch_sub(mapping.len(), Relaxed);
    errno::keep(|| drop(mapping));
}
