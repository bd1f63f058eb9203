//! What starts at each chunk-aligned address: the way to tell a mapping from a block in a region.
//!
//! Only a block's owner reads or writes its entry, so entries need no ordering of their own. A leaf is
//! all zeroes when it is installed, and stays for good.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::units::{ADDRESS_SPACE, CHUNK, REGION};
use crate::heap::os::{Address, LazyTable};

const LEAF_ENTRIES: usize = 1 << 15;

static LEAVES: [LazyTable<LEAF_ENTRIES>; ADDRESS_SPACE / CHUNK / LEAF_ENTRIES] =
    [const { LazyTable::new() }; _];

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

impl Mapping {
    /// Whether it starts where another ends, on pages of the same size.
    pub fn follows(self, other: Self) -> bool {
        self.start == other.start + other.len && self.sparse == other.sparse
    }
}

#[inline]
fn entry(start: Address) -> Option<&'static AtomicUsize> {
    let chunk = start.0 / CHUNK;
    Some(&LEAVES.get(chunk / LEAF_ENTRIES)?.get()?[chunk % LEAF_ENTRIES])
}

fn store(start: Address, value: usize) {
    if let Some(entry) = entry(start) {
        entry.store(value, Relaxed);
    }
}

/// Makes room for an entry. Returns false when memory has run out.
pub fn prepare(start: Address) -> bool {
    let leaf = LEAVES.get(start.0 / CHUNK / LEAF_ENTRIES);
    leaf.and_then(LazyTable::get_or_map).is_some()
}

pub fn add_region(start: Address) -> bool {
    let prepared = prepare(start);
    store(start, IS_REGION);
    prepared
}

pub fn remove_region(start: Address) {
    store(start, 0);
}

#[inline]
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
#[inline]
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
    (0..LEAVES.len())
        .filter(|&leaf| LEAVES[leaf].get().is_some())
        .flat_map(|leaf| leaf * LEAF_ENTRIES..(leaf + 1) * LEAF_ENTRIES)
        .filter_map(|chunk| mapping_at(Address(chunk * CHUNK)))
}
