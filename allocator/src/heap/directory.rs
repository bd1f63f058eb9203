//! What starts at each chunk-aligned address: the way to tell a mapping from a block in a region.
//!
//! Only a block's owner reads or writes its entry, so entries need no ordering of their own. A leaf is
//! all zeroes when it is installed, and stays for good.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::os;
use super::units::{ADDRESS_SPACE, Address, CHUNK, REGION};

const LEAF_ENTRIES: usize = 1 << 15;
type Leaf = [AtomicUsize; LEAF_ENTRIES];

static LEAVES: [AtomicUsize; ADDRESS_SPACE / CHUNK / LEAF_ENTRIES] =
    [const { AtomicUsize::new(0) }; _];

// An entry is a mapping's length, a whole number of pages, with these flags. Or it is `IS_REGION`.
const SAMPLED: usize = 1;
const SPARSE: usize = 2;
const IS_REGION: usize = 4;

/// A block with a kernel mapping to itself.
#[derive(Clone, Copy)]
pub struct Mapping {
    pub start: Address,
    pub len: usize,
    /// It is on small pages.
    pub sparse: bool,
    /// The heap profile knows it.
    pub sampled: bool,
}

fn leaf(slot: &AtomicUsize) -> Option<&'static Leaf> {
    // SAFETY: a slot holds null or a leaf, which is never unmapped.
    unsafe { Address(slot.load(Relaxed)).pointer::<Leaf>().as_ref() }
}

fn entry(start: Address) -> Option<&'static AtomicUsize> {
    let chunk = start.0 / CHUNK;
    Some(&leaf(LEAVES.get(chunk / LEAF_ENTRIES)?)?[chunk % LEAF_ENTRIES])
}

fn store(start: Address, value: usize) {
    if let Some(entry) = entry(start) {
        entry.store(value, Relaxed);
    }
}

/// Makes room for an entry. Returns false when memory has run out.
pub fn prepare(start: Address) -> bool {
    let Some(slot) = LEAVES.get(start.0 / CHUNK / LEAF_ENTRIES) else {
        return false;
    };
    if leaf(slot).is_none() {
        let Some(new) = os::map(size_of::<Leaf>()) else {
            return false;
        };
        if slot.compare_exchange(0, new.0, Relaxed, Relaxed).is_err() {
            // SAFETY: another thread's leaf was installed, so nothing knows of this one.
            unsafe { os::unmap(new, size_of::<Leaf>()) };
        }
    }
    true
}

pub fn add_region(start: Address) -> bool {
    let prepared = prepare(start);
    store(start, IS_REGION);
    prepared
}

pub fn is_in_region(address: Address) -> bool {
    entry(address.align_down(REGION)).is_some_and(|entry| entry.load(Relaxed) == IS_REGION)
}

/// Records a mapping whose address was [prepared](prepare).
pub fn insert(mapping: Mapping) {
    let flags = usize::from(mapping.sampled) * SAMPLED + usize::from(mapping.sparse) * SPARSE;
    store(mapping.start, mapping.len | flags);
}

/// Forgets a mapping. Do so before its address is given up, since another may start there at once.
pub fn remove(mapping: Mapping) {
    store(mapping.start, 0);
}

/// The mapping that starts at an address, if one does.
pub fn mapping_at(start: Address) -> Option<Mapping> {
    if !start.is_aligned(CHUNK) {
        return None;
    }
    let entry = entry(start)?.load(Relaxed);
    (entry > IS_REGION).then_some(Mapping {
        start,
        len: entry & !(SAMPLED | SPARSE),
        sparse: entry & SPARSE != 0,
        sampled: entry & SAMPLED != 0,
    })
}

/// Every live mapping. One that comes or goes meanwhile may be missed.
pub fn mappings() -> impl Iterator<Item = Mapping> {
    let installed = LEAVES
        .iter()
        .enumerate()
        .filter(|(_, slot)| leaf(slot).is_some());
    installed
        .flat_map(|(index, _)| index * LEAF_ENTRIES..(index + 1) * LEAF_ENTRIES)
        .filter_map(|chunk| mapping_at(Address(chunk * CHUNK)))
}
