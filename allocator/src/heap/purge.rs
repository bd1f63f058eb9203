//! Gives free memory to the kernel, and mends huge pages that fill up again.
//!
//! Slices are marked as used while a system call works on them, so that no lock is held meanwhile.

use super::os::{self, Advice};
use super::pool::{DENSE, POOLS, Pool};
use super::region::{Chunk, Region};
use super::units::{CHUNK, MIB, Run, SLICE, Ticks};
use super::{bits, mapping};

/// Free memory that may wait for the release delay even while the heap takes more from the kernel.
const ALLOWANCE: usize = 64 * MIB;
/// A huge page is split only to release this many slices: a quarter.
const WORTH_SPLITTING: u32 = 16;
/// A chunk on small pages becomes a huge page again once this many of its slices are in use.
const WORTH_MENDING: u32 = 56;
/// Mending copies the chunk, and stalls whoever touches it meanwhile.
const MENDS_PER_SWEEP: usize = 16;
/// Each change of advice between neighbours costs a kernel mapping, of which a process may have 65,530.
const MAX_ADVICE_RUNS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Discard,
    /// Frees the address space too.
    Unmap,
}

/// The bytes in spare chunks and cached mappings.
pub fn spare_bytes() -> usize {
    POOLS.iter().map(|pool| pool.spare_bytes()).sum::<usize>() + mapping::cached_bytes()
}

/// Called before the heap grows by `bytes`. The free memory that could not serve the request pays for
/// it, so that a change in the program's sizes does not raise its peak.
pub fn make_room(bytes: usize) {
    let excess = spare_bytes().saturating_sub(ALLOWANCE);
    if excess > 0 {
        release_spare(Ticks(0), excess.min(bytes), Method::Discard);
    }
}

/// Releases about `bytes` of the cached mappings and empty chunks that have been free for `age`.
/// Returns whether there were any.
pub fn release_spare(age: Ticks, bytes: usize, method: Method) -> bool {
    let scarce = method == Method::Discard && spare_bytes() > 0 && os::address_space_is_limited();
    let method = if scarce { Method::Unmap } else { method };
    let mut left = bytes.saturating_sub(mapping::release_cached(age, bytes));
    for pool in POOLS {
        for region in pool.regions() {
            let candidates = || match method {
                Method::Discard => region.spare.get(),
                Method::Unmap => region.empty.get() & region.mapped.get(),
            };
            for index in bits::positions(pool.with(|_| candidates())) {
                if left == 0 {
                    return bytes != 0;
                }
                let chunk = region.chunk(index);
                let held = pool.with(|heap| {
                    let due = candidates() >> index & 1 != 0
                        && heap.now.since(chunk.emptied.get()) >= age;
                    due.then(|| heap.hold(chunk, u64::MAX))
                });
                if held.is_some() {
                    release_chunk(pool, chunk, method);
                    left = left.saturating_sub(CHUNK);
                }
            }
        }
    }
    left < bytes
}

/// Frees what a shrunk block gave up. Whole chunks of it go to the kernel at once: shrinking says that
/// the memory is not wanted.
pub fn free_tail(pool: &Pool, tail: Run) {
    // SAFETY: runs lie in regions.
    let region = unsafe { Region::containing(tail.start) };
    for (start, slices) in tail.pieces() {
        let chunk = region.chunk(start.chunk_in_region());
        let alone = pool.with(|heap| {
            chunk.dirty.set(chunk.dirty.get() | slices);
            let alone = chunk.used.get() == slices;
            if alone {
                heap.hold(chunk, u64::MAX);
            } else {
                heap.let_go(chunk, slices);
            }
            alone
        });
        if alone {
            release_chunk(pool, chunk, Method::Discard);
        }
    }
}

/// Releases a chunk that the caller holds, and lets go of it.
fn release_chunk(pool: &Pool, chunk: &'static Chunk, method: Method) {
    // SAFETY: the chunk is held and has no blocks, so neither it nor its spans' descriptors are in use.
    let (discarded, unmapped) = unsafe {
        if let Some((start, len)) = chunk.descriptor_page() {
            os::discard(start, len);
        }
        let discarded = method == Method::Discard && os::discard(chunk.start(), CHUNK);
        // Locked memory cannot be discarded, but it can be unmapped.
        (discarded, !discarded && os::unmap(chunk.start(), CHUNK))
    };
    pool.with(|heap| {
        let mapped = &chunk.region().mapped;
        mapped.set(mapped.get() & !(u128::from(unmapped) << chunk.index()));
        if discarded || unmapped {
            chunk.dirty.set(0);
        }
        // Also after a refusal, so that it is not asked for again and again.
        chunk.resident.set(0);
        heap.let_go(chunk, u64::MAX);
    });
}

/// Which of the slices in `free` are worth releasing from a chunk that is partly in use.
fn releasable(chunk: &Chunk, free: u64, least_to_split: u32, slices_per_page: usize) -> u64 {
    let unused = !chunk.used.get();
    let pages = bits::whole_groups(free & unused, slices_per_page);
    let resident = pages & !bits::whole_groups(!chunk.resident.get(), slices_per_page);
    let worthwhile = !chunk.huge.get() || resident.count_ones() >= least_to_split;
    if unused != u64::MAX && worthwhile {
        resident
    } else {
        0
    }
}

fn slices_per_page() -> usize {
    os::page_size().div_ceil(SLICE)
}

fn chunks_in_use(pool: &Pool, region: &'static Region) -> impl Iterator<Item = &'static Chunk> {
    let in_use = pool.with(|_| region.mapped.get() & !region.empty.get());
    bits::positions(in_use).map(|index| region.chunk(index))
}

/// Releases the slices that have been free since the last sweep. Returns whether the next has work.
pub fn sweep() -> bool {
    let (per_page, mut more) = (slices_per_page(), false);
    for pool in POOLS {
        let chunks = || {
            pool.regions()
                .flat_map(|region| chunks_in_use(pool, region))
        };
        let free_in_huge = |chunk: &Chunk| match chunk.huge.get() {
            true => {
                releasable(chunk, u64::MAX, WORTH_SPLITTING, per_page).count_ones() as usize * SLICE
            }
            false => 0,
        };
        // A little free memory is worth less than the huge pages that it is in.
        let tolerated = (pool.held_bytes() / 32).max(2 * CHUNK);
        let free: usize = chunks()
            .map(|chunk| pool.with(|_| free_in_huge(chunk)))
            .sum();
        let least = if free > tolerated {
            WORTH_SPLITTING
        } else {
            u32::MAX
        };
        release_parts(pool, |chunk| {
            let due = releasable(
                chunk,
                chunk.idle.replace(!chunk.used.get()),
                least,
                per_page,
            );
            more |= releasable(chunk, !due, if due == 0 { least } else { 1 }, per_page) != 0;
            due
        });
    }
    more
}

/// Releases every free slice in the chunks that are partly in use. Returns whether there were any.
pub fn release_free_slices() -> bool {
    let (per_page, mut any) = (slices_per_page(), false);
    for pool in POOLS {
        release_parts(pool, |chunk| {
            let free = releasable(chunk, u64::MAX, 1, per_page);
            any |= free != 0;
            free
        });
    }
    any
}

/// Releases the slices that `choose` picks, under the pool's lock, from each chunk in use.
fn release_parts(pool: &Pool, mut choose: impl FnMut(&Chunk) -> u64) {
    for region in pool.regions() {
        let mut split_any = false;
        for chunk in chunks_in_use(pool, region) {
            let held = pool.with(|heap| {
                let slices = choose(chunk);
                (slices != 0).then(|| {
                    heap.hold(chunk, slices);
                    // Already now, or the chunk would look full enough to mend.
                    chunk.resident.set(chunk.resident.get() & !slices);
                    (slices, chunk.huge.replace(false))
                })
            });
            if let Some((slices, huge)) = held {
                split_any |= huge;
                release_slices(pool, chunk, slices, huge);
            }
        }
        if split_any {
            bound_mappings(pool, region);
        }
    }
}

/// Releases slices that the caller holds, and lets go of them.
fn release_slices(pool: &Pool, chunk: &'static Chunk, slices: u64, huge: bool) {
    if huge {
        // Or khugepaged would fill the holes again.
        os::advise(chunk.start(), CHUNK, Advice::SmallPages);
        // Or the kernel would keep the whole huge page, though it no longer counts as resident.
        let first = chunk.start() + slices.trailing_zeros() as usize * SLICE;
        os::advise(first, os::MIN_PAGE, Advice::Cold);
    }
    let mut zeroed = 0;
    for (first, count) in bits::runs(slices.into()) {
        // SAFETY: the slices are held, free, and whole pages.
        if unsafe { os::discard(chunk.start() + first * SLICE, count * SLICE) } {
            zeroed |= bits::range(first, count) as u64;
        }
    }
    pool.with(|heap| {
        chunk.dirty.set(chunk.dirty.get() & !zeroed);
        heap.let_go(chunk, slices);
    });
}

/// Gives all of a region the same advice if its chunks alternate too often. Its huge pages stay.
fn bound_mappings(pool: &Pool, region: &'static Region) {
    let (mapped, huge) = pool.with(|_| {
        let mapped = region.mapped.get();
        let huge = bits::positions(mapped).filter(|&index| region.chunk(index).huge.get());
        (mapped, huge.fold(0, |map, index| map | 1 << index))
    });
    if bits::runs(huge).count() > MAX_ADVICE_RUNS {
        for (first, count) in bits::runs(mapped) {
            os::advise(
                region.start() + first * CHUNK,
                count * CHUNK,
                Advice::SmallPages,
            );
        }
    }
}

/// Turns nearly full chunks on small pages into huge pages. Returns whether some are left for next time.
pub fn mend() -> bool {
    let mut left = if os::huge_pages_allowed() && !DENSE.is_small() {
        MENDS_PER_SWEEP
    } else {
        return false;
    };
    for region in DENSE.regions() {
        let before = left;
        for chunk in chunks_in_use(&DENSE, region) {
            let due = || {
                // A chunk that is being made ready is all used, and has nothing resident.
                let full = (chunk.used.get() & chunk.resident.get()).count_ones() >= WORTH_MENDING;
                let due = full && !chunk.huge.get();
                if due {
                    chunk.huge.set(true);
                    chunk.resident.set(u64::MAX);
                }
                due
            };
            if left > 0 && DENSE.with(|_| due()) {
                left -= 1;
                if os::choose_pages(chunk.start(), CHUNK, true) {
                    os::advise(chunk.start(), CHUNK, Advice::Collapse);
                }
            }
        }
        if left != before {
            bound_mappings(&DENSE, region);
        }
    }
    left == 0
}
