//! Records sampled allocations. The allocator calls these with none of its locks held.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use spanlock_base::clock::{self, Nanos};
use spanlock_base::{fork, settings};

use super::sampling::{self, BlockWeight};
use super::tables::blocks::Blocks;
use super::tables::peak::{Counter, Total};
use super::tables::table::{Entry, Table};
use super::thread;

/// How far a thread allocates, while sampling is off, before it looks at the setting again.
const RECHECK_DISTANCE: usize = 512 << 10;

/// Objects and bytes allocated, then objects and bytes in use.
type Counters = [[AtomicU64; 2]; 4];

/// Stacks, and sites whose key is one word with a size label, the number of forks so far and a stack's id.
/// Locks have a table of their own, which a program with countless allocation stacks cannot fill.
static TABLE: Table = Table::new();
/// The site of the samples whose own site could not be kept.
static LOST: Counters = [const { [const { AtomicU64::new(0) }; _] }; _];
/// The bytes in use at all sites, and when that was last at its highest.
static IN_USE: Total = Total::new();
static PEAK_TIME: AtomicU64 = AtomicU64::new(0);
/// For each block: its site's id (zero for `LOST`), and its weight in objects and in bytes.
static BLOCKS: Blocks = Blocks::new();
static BLOCKS_OVERFLOWED: AtomicBool = AtomicBool::new(false);
static ALLOCATOR_IN_USE: AtomicBool = AtomicBool::new(false);

spanlock_base::local! {
    /// The intervals behind the countdown that last ran out and the one now running. Zero for none.
    static INTERVALS: Cell<[usize; 2]> = Cell::new([0; 2]);
}

const GENERATION_BITS: u64 = 0xffff << 32;

/// In its place in a site's key.
fn generation() -> u64 {
    fork::generation() << 32 & GENERATION_BITS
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
    let site = thread::intern_stack(&TABLE).and_then(|stack| {
        // A label has at most four significant bits, so the upper half of a float holds it exactly.
        let label = u64::from((sampling::size_label(size) as f32).to_bits());
        TABLE.intern(
            &[label << 32 | generation() | stack.word()],
            LOST.as_flattened().len(),
        )
    });
    // A countdown from before the interval was raised stands for no more than the old interval.
    let interval = match INTERVALS.with(Cell::get) {
        [0, _] => interval,
        [ran_out, _] => ran_out.min(interval),
    };
    let BlockWeight { objects, bytes } = sampling::weigh_block(size, interval);
    let site_id = site.map_or(0, |site| site.id.word());
    let kept = BLOCKS.insert(address as u64, [site_id, objects, bytes]);
    let follows = IN_USE.add(if kept { bytes } else { 0 });
    if follows.is_none() {
        PEAK_TIME.fetch_max(clock::now().0, Relaxed);
    }
    let [allocated_objects, allocated_bytes, live_objects, live_bytes] = counters(site);
    allocated_objects.add(objects, follows);
    allocated_bytes.add(bytes, follows);
    if kept {
        live_objects.add(objects, follows);
        live_bytes.add(bytes, follows);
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
        let follows = IN_USE.add(bytes.wrapping_neg());
        live_objects.add(objects.wrapping_neg(), follows);
        live_bytes.add(bytes.wrapping_neg(), follows);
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

/// When the bytes in use were at their highest, if there have been any.
pub(crate) fn peak_time() -> Option<Nanos> {
    Some(Nanos(PEAK_TIME.load(Relaxed))).filter(|time| time.0 != 0)
}

fn counters(site: Option<Entry<'static>>) -> [Counter<'static>; 4] {
    let own: Option<&Counters> = site.and_then(|site| site.counters.as_chunks().0.first_chunk());
    own.unwrap_or(&LOST).each_ref().map(Counter)
}

#[derive(Clone, Copy)]
pub(crate) enum Moment {
    Now,
    Peak,
}

/// Shows `visit` each site's stack, size label and counters, and whether it is inherited from before a fork.
/// The lost samples have no stack, and size zero.
pub(crate) fn for_each_site(
    moment: Moment,
    mut visit: impl FnMut(Option<Entry>, u64, [u64; 4], bool),
) {
    let peak = IN_USE.epoch();
    let mut show = |site: Option<Entry<'static>>| {
        let key = site.and_then(|site| site.key().next()).unwrap_or(0);
        let (stack, label) = (
            TABLE.get(key & u64::from(u32::MAX)),
            f32::from_bits(((key & !GENERATION_BITS) >> 32) as u32),
        );
        let [objects, bytes, live_objects, live_bytes] =
            counters(site).map(|counter| match moment {
                Moment::Now => counter.now(),
                Moment::Peak => counter.at(peak),
            });
        let whole = |objects: u64| objects.saturating_add(sampling::OBJECT / 2) / sampling::OBJECT;
        let values = [whole(objects), bytes, whole(live_objects), live_bytes];
        visit(
            stack,
            label as u64,
            values,
            site.is_some() && key & GENERATION_BITS != generation(),
        );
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
            for_each_site(Moment::Now, |_, _, [.., in_use], _| weight += in_use);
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
