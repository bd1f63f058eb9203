//! Records sampled allocations. The allocator calls these with none of its locks held.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::sampling::{self, BlockWeight};
use crate::tables::blocks::Blocks;
use crate::tables::table::{Entry, EntryId, Table};
use crate::{settings, thread, unwind};

/// How far a thread allocates, while sampling is off, before it looks at the setting again.
const RECHECK_DISTANCE: usize = 512 << 10;

/// Objects and bytes allocated, then objects and bytes in use.
type Counters = [AtomicU64; 4];

/// Stacks, and sites whose key is a stack's id and a size label. Locks have a table of their own,
/// which a program with countless allocation stacks cannot fill.
pub(crate) static TABLE: Table = Table::new();
/// The site of the samples whose own site could not be kept.
static LOST: Counters = [const { AtomicU64::new(0) }; 4];
/// For each block: its site's id (zero for `LOST`), and its weight in objects and in bytes.
static BLOCKS: Blocks = Blocks::new();
static BLOCKS_OVERFLOWED: AtomicBool = AtomicBool::new(false);
static ALLOCATOR_IN_USE: AtomicBool = AtomicBool::new(false);

/// How many bytes this thread may allocate before its next sample, at most `isize::MAX`.
///
/// The block to sample is the first that is larger than what is left. Draw again before recording it.
pub fn next_interval() -> usize {
    thread::with(|thread| {
        let (interval, distance) = match settings::heap_sample_interval() {
            0 => (RECHECK_DISTANCE, RECHECK_DISTANCE),
            interval => (interval, sampling::distance(interval, thread.random())),
        };
        let [_, ran_out] = thread.intervals.get();
        thread.intervals.set([ran_out, interval]);
        distance
    })
}

/// Whether [`allocated`] would record a block now.
#[inline]
pub fn wants_sample() -> bool {
    settings::heap_sample_interval() != 0 && !thread::with(thread::Thread::is_unrecorded)
}

/// Records the block on which this thread's countdown ran out. If this returns true, the allocator
/// must call [`freed`] for it.
#[inline(never)]
pub fn allocated(address: usize, size: usize) -> bool {
    let interval = settings::heap_sample_interval();
    if interval == 0 || address == 0 || thread::with(thread::Thread::is_unrecorded) {
        return false;
    }
    let site = unwind::intern_stack(&TABLE)
        .and_then(|stack| TABLE.intern(&[stack.word(), sampling::size_label(size)], LOST.len()));
    // A countdown from before the interval was raised stands for no more than the old interval.
    let interval = match thread::with(|thread| thread.intervals.get()) {
        [0, _] => interval,
        [ran_out, _] => ran_out.min(interval),
    };
    let BlockWeight { objects, bytes } = sampling::weigh_block(size, interval);
    let kept = BLOCKS.insert(
        address as u64,
        [site.map_or(0, |site| site.id.word()), objects, bytes],
    );
    let [allocated_objects, allocated_bytes, live_objects, live_bytes] = counters(site);
    allocated_objects.fetch_add(objects, Relaxed);
    allocated_bytes.fetch_add(bytes, Relaxed);
    if kept {
        live_objects.fetch_add(objects, Relaxed);
        live_bytes.fetch_add(bytes, Relaxed);
    } else {
        BLOCKS_OVERFLOWED.store(true, Relaxed);
    }
    kept
}

/// Takes a block out of use. Call it before the address can be handed out again; an address that
/// was not sampled is ignored.
pub fn freed(address: usize) {
    if let Some([site, objects, bytes]) = BLOCKS.remove(address as u64) {
        let [.., live_objects, live_bytes] =
            counters(EntryId::from_word(site).and_then(|id| TABLE.get(id)));
        live_objects.fetch_sub(objects, Relaxed);
        live_bytes.fetch_sub(bytes, Relaxed);
    }
}

/// Tells the profiler that an empty heap profile is not the fault of another allocator.
#[inline]
pub fn note_allocator_in_use() {
    if !allocator_in_use() {
        ALLOCATOR_IN_USE.store(true, Relaxed);
    }
}

#[inline]
pub(crate) fn allocator_in_use() -> bool {
    ALLOCATOR_IN_USE.load(Relaxed)
}

/// Whether some sampled block is missing from the in-use columns.
pub(crate) fn blocks_overflowed() -> bool {
    BLOCKS_OVERFLOWED.load(Relaxed)
}

fn counters(site: Option<Entry<'static>>) -> &'static Counters {
    site.and_then(|site| site.counters.first_chunk())
        .unwrap_or(&LOST)
}

/// A site as it was read.
pub(crate) struct Site {
    /// `None` for the lost samples.
    pub(crate) stack: Option<EntryId>,
    pub(crate) size_label: u64,
    pub(crate) values: [u64; 4],
}

pub(crate) fn sites() -> impl Iterator<Item = Site> {
    let sites = TABLE.entries().filter(|entry| !entry.counters.is_empty());
    sites.map(Some).chain([None]).map(|site| {
        let mut key = site.iter().flat_map(Entry::key);
        let [objects, bytes, live_objects, live_bytes] = counters(site)
            .each_ref()
            .map(|counter| counter.load(Relaxed));
        let whole = |objects: u64| objects.saturating_add(sampling::OBJECT / 2) / sampling::OBJECT;
        Site {
            stack: key.next().and_then(EntryId::from_word),
            size_label: key.next().unwrap_or(0),
            values: [whole(objects), bytes, whole(live_objects), live_bytes],
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn raising_the_interval_does_not_inflate_the_sample_that_was_due() {
        let weight_of_next_sample = || {
            let in_use = || sites().map(|site| site.values[3]).sum::<u64>();
            next_interval();
            assert!(allocated(0x1000, 8));
            let weight = in_use();
            freed(0x1000);
            weight
        };
        settings::set_heap_sample_interval(4096);
        next_interval();
        settings::set_heap_sample_interval(1 << 30);
        assert_eq!(weight_of_next_sample() >> 12, 1);
        assert_eq!(weight_of_next_sample() >> 30, 1);
    }
}
