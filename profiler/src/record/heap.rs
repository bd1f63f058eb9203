//! Records sampled allocations. The allocator calls these with none of its locks held.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use spanlock_base::settings;

use super::sampling::{self, BlockWeight};
use super::tables::blocks::Blocks;
use super::tables::table::{Entry, Table};
use super::thread;

/// How far a thread allocates, while sampling is off, before it looks at the setting again.
const RECHECK_DISTANCE: usize = 512 << 10;

/// Objects and bytes allocated, then objects and bytes in use.
type Counters = [AtomicU64; 4];

/// Stacks, and sites whose key is a stack's id and a size label. Locks have a table of their own,
/// which a program with countless allocation stacks cannot fill.
static TABLE: Table = Table::new();
/// The site of the samples whose own site could not be kept.
static LOST: Counters = [const { AtomicU64::new(0) }; 4];
/// For each block: its site's id (zero for `LOST`), and its weight in objects and in bytes.
static BLOCKS: Blocks = Blocks::new();
static BLOCKS_OVERFLOWED: AtomicBool = AtomicBool::new(false);
static ALLOCATOR_IN_USE: AtomicBool = AtomicBool::new(false);

spanlock_base::local! {
    /// The intervals behind the countdown that last ran out and the one now running. Zero for none.
    static INTERVALS: Cell<[usize; 2]> = Cell::new([0; 2]);
}

/// How many bytes this thread may allocate before its next sample, at most `isize::MAX`.
///
/// The block to sample is the first that is larger than what is left. Draw again before recording it.
pub fn next_interval() -> usize {
    let (interval, distance) = match settings::heap_sample_interval() {
        0 => (RECHECK_DISTANCE, RECHECK_DISTANCE),
        interval => (interval, sampling::distance(interval, thread::random())),
    };
    let [_, ran_out] = INTERVALS.with(Cell::get);
    INTERVALS.with(|intervals| intervals.set([ran_out, interval]));
    // A thread's first allocation is the earliest that we hear of it.
    #[cfg(all(native, feature = "cpu"))]
    if ran_out == 0 {
        super::cpu::announce_thread();
    }
    distance
}

/// Whether [`allocated`] would record a block now.
#[inline]
pub fn wants_sample() -> bool {
    settings::heap_sample_interval() != 0 && !thread::is_unrecorded()
}

/// Records the block on which this thread's countdown ran out. If this returns true, the allocator
/// must call [`freed`] for it.
#[inline(never)]
pub fn allocated(address: usize, size: usize) -> bool {
    let interval = settings::heap_sample_interval();
    if interval == 0 || address == 0 || thread::is_unrecorded() {
        return false;
    }
    let site = thread::intern_stack(&TABLE)
        .and_then(|stack| TABLE.intern(&[stack.word(), sampling::size_label(size)], LOST.len()));
    // A countdown from before the interval was raised stands for no more than the old interval.
    let interval = match INTERVALS.with(Cell::get) {
        [0, _] => interval,
        [ran_out, _] => ran_out.min(interval),
    };
    let BlockWeight { objects, bytes } = sampling::weigh_block(size, interval);
    let site_id = site.map_or(0, |site| site.id.word());
    let kept = BLOCKS.insert(address as u64, [site_id, objects, bytes]);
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
        let [.., live_objects, live_bytes] = counters(TABLE.get(site));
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

/// Whether some stack has been counted as lost.
pub(crate) fn table_overflowed() -> bool {
    TABLE.overflowed()
}

/// Whether some sampled block is missing from the in-use columns.
pub(crate) fn blocks_overflowed() -> bool {
    BLOCKS_OVERFLOWED.load(Relaxed)
}

fn counters(site: Option<Entry<'static>>) -> &'static Counters {
    site.and_then(|site| site.counters.first_chunk())
        .unwrap_or(&LOST)
}

/// Shows `visit` each site's stack, size label and counters. The lost samples have no stack, and size zero.
pub(crate) fn for_each_site(mut visit: impl FnMut(Option<Entry>, u64, [u64; 4])) {
    let mut show = |site: Option<Entry<'static>>| {
        let mut key = site.iter().flat_map(Entry::key);
        let stack = key.next().and_then(|stack| TABLE.get(stack));
        let [objects, bytes, live_objects, live_bytes] =
            counters(site).each_ref().map(|value| value.load(Relaxed));
        let whole = |objects: u64| objects.saturating_add(sampling::OBJECT / 2) / sampling::OBJECT;
        let values = [whole(objects), bytes, whole(live_objects), live_bytes];
        visit(stack, key.next().unwrap_or(0), values);
    };
    TABLE.for_each(|entry| {
        if !entry.counters.is_empty() {
            show(Some(entry));
        }
    });
    show(None);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn raising_the_interval_does_not_inflate_the_sample_that_was_due() {
        let weight_of_next_sample = || {
            next_interval();
            assert!(allocated(0x1000, 8));
            let mut weight = 0;
            for_each_site(|_, _, [.., in_use]| weight += in_use);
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
