//! Blocks with a kernel mapping each, and a small cache of freed ones.
//!
//! A mapping starts on a chunk. One of a chunk or more is a whole number of chunks long.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::store::{self, Store, Totals};
use crate::corruption::{Corruption, require};
use crate::heap::layout::directory::{self, Mapping};
use crate::heap::layout::{CHUNK, Ticks};
use crate::heap::os::locks::{self, InnerLock};
use crate::heap::os::{self, Address, Fork, Guess, MIB};
use crate::heap::policy::{self, Outcome, Plan};

/// What is being unmapped during a fork belongs to nobody in the child, so it is never much.
const RELEASE_STEP: usize = 8 * MIB;

/// Mappings that no block uses, each with the time when it was freed.
struct Extents([Option<(Mapping, Ticks)>; policy::CACHED_MAPPINGS]);

impl Extents {
    fn bytes(&self) -> usize {
        self.0.iter().flatten().map(|(extent, _)| extent.len).sum()
    }

    /// Takes up to `len` bytes from the start of the extent with the least `rank`, among those with one.
    fn take(
        &mut self,
        len: usize,
        rank: impl Fn(Mapping, Ticks) -> Option<usize>,
    ) -> Option<Mapping> {
        let ranked = (self.0.iter_mut())
            .filter_map(|entry| Some((entry.and_then(|(at, freed)| rank(at, freed))?, entry)));
        let (_, entry) = ranked.min_by_key(|(rank, _)| *rank)?;
        let (mut taken, freed) = entry.take()?;
        if taken.len > len {
            let mut rest = taken;
            (rest.start, rest.len, taken.len) = (rest.start + len, rest.len - len, len);
            *entry = Some((rest, freed));
        }
        Some(taken)
    }

    /// Keeps a freed mapping, joined to its neighbours. Returns an extent for which there is no room.
    fn put(&mut self, mut new: Mapping) -> Option<Mapping> {
        if self.bytes() + new.len > policy::CACHED_MAPPING_BYTES || !new.len.is_multiple_of(CHUNK) {
            return Some(new);
        }
        while let Some(next) = self.take(usize::MAX, |other, _| {
            (other.follows(new) || new.follows(other)).then_some(0)
        }) {
            (new.start, new.len) = (new.start.min(next.start), new.len + next.len);
        }
        new.sampled = false;
        let oldest = (self.0.iter_mut()).min_by_key(|entry| entry.map(|(_, freed)| freed))?;
        oldest.replace((new, store::now())).map(|(old, _)| old)
    }
}

pub struct FreedMappings {
    extents: InnerLock<Extents>,
    /// A copy of their total, for decisions that can bear to be a little late.
    bytes: AtomicUsize,
}

pub static FREED: FreedMappings = FreedMappings {
    extents: InnerLock::new(Extents([None; _])),
    bytes: AtomicUsize::new(0),
};

impl FreedMappings {
    fn with<T>(&self, work: impl FnOnce(&mut Extents) -> T) -> T {
        let mut extents = self.extents.lock(&locks::MAPPINGS);
        let result = work(&mut extents);
        self.bytes.store(extents.bytes(), Relaxed);
        result
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }
}

impl Store for FreedMappings {
    fn count(
        &self,
        Totals {
            residency, stats, ..
        }: &mut Totals,
    ) {
        let resident =
            |mapping: Mapping| residency.bytes(mapping.start, mapping.len, Guess::Resident);
        stats.live += directory::mappings().map(resident).sum::<usize>();
        for (extent, _) in self.with(|extents| extents.0).into_iter().flatten() {
            stats.awaiting_release += resident(extent);
        }
    }

    fn release(&self, plan: &Plan, outcome: &mut Outcome) {
        let due = |_, freed| (store::now().since(freed) >= plan.age).then_some(freed.0 as usize);
        while outcome.bytes < plan.bytes && self.bytes() > 0 {
            let len = RELEASE_STEP.min(plan.bytes - outcome.bytes);
            let Some(extent) = self.with(|all| all.take(len.next_multiple_of(CHUNK), due)) else {
                return;
            };
            // SAFETY: the extent is out of the cache, and no block uses it.
            unsafe { os::unmap(extent.start, extent.len) };
            outcome.bytes += extent.len;
        }
    }

    fn fork(&self, fork: &Fork) {
        fork.pass(&self.extents);
    }

    fn check(&self) -> Result<(), Corruption> {
        let extents = self.extents.lock(&locks::MAPPINGS);
        extents.0.iter().flatten().try_for_each(|(extent, _)| {
            let unused = directory::mapping_at(extent.start).is_none();
            require(unused, "a freed mapping is in use", extent.start.0)
        })
    }
}

/// The length of the mapping for a block.
pub fn length_for(size: usize) -> usize {
    size.next_multiple_of(if size < CHUNK { os::page_size() } else { CHUNK })
}

/// Makes a block of a freed mapping: the shortest that fits, or for one that is `growing` the longest.
pub fn reuse(len: usize, align: usize, sparse: bool, growing: bool) -> Option<Address> {
    let rank = |extent: Mapping, _| {
        let fits = len >= CHUNK && extent.len >= len && extent.start.is_aligned(align);
        (fits && extent.sparse == sparse).then_some(if growing { !extent.len } else { extent.len })
    };
    FREED.with(|extents| extents.take(len, rank)).and_then(list)
}

/// Makes a block of a new mapping. `is_sparse` is asked only once there is one.
pub fn map(len: usize, align: usize, is_sparse: impl FnOnce() -> bool) -> Option<Address> {
    let start = os::map_aligned(len, align.max(CHUNK))?;
    let sparse = is_sparse();
    os::choose_pages(start, len, !sparse);
    list(Mapping {
        start,
        len,
        sparse,
        sampled: false,
    })
}

/// Enters a mapping that nothing else knows of in the directory, or unmaps it.
fn list(mapping: Mapping) -> Option<Address> {
    if !directory::prepare(mapping.start) {
        // SAFETY: both callers have just made or taken the mapping.
        unsafe { os::unmap(mapping.start, mapping.len) };
        return None;
    }
    directory::insert(mapping);
    Some(mapping.start)
}

/// # Safety
///
/// The mapping is live, and the caller gives it up.
pub unsafe fn free(mapping: Mapping) {
    directory::remove(mapping);
    if let Some(extent) = FREED.with(|extents| extents.put(mapping)) {
        // SAFETY: the extent is out of the cache, and no block uses it.
        unsafe { os::unmap(extent.start, extent.len) };
    }
}

/// Brings a mapping as near to `len` as it can get without new memory: by losing its tail, or by taking
/// a freed mapping that follows it.
///
/// # Safety
///
/// The mapping is live and the caller's, who gives up whatever lies past `len`.
pub unsafe fn resize(mut mapping: Mapping, len: usize) -> Mapping {
    if len > mapping.len {
        let follows = |extent: Mapping, _| extent.follows(mapping).then_some(0);
        let next = FREED.with(|extents| extents.take(len - mapping.len, follows));
        mapping.len += next.map_or(0, |next| next.len);
    // SAFETY: the caller gives the tail up.
    } else if unsafe { os::unmap(mapping.start + len, mapping.len - len) } {
        mapping.len = len;
    }
    directory::insert(mapping);
    mapping
}

/// Lengthens a mapping without copying. On failure it holds what it held, where it was.
///
/// # Safety
///
/// The mapping is live and the caller's, who from now on uses the address returned.
pub unsafe fn remap(mut mapping: Mapping, len: usize, align: usize) -> Option<Address> {
    let align = align.max(CHUNK);
    directory::remove(mapping);
    // SAFETY: the caller's promise is the one that this needs.
    let moved = unsafe { os::remap(mapping.start, mapping.len, len, align, directory::prepare) };
    if let Some(start) = moved {
        (mapping.start, mapping.len) = (start, len);
    }
    directory::insert(mapping);
    moved
}
