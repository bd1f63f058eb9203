//! The pools and the freed mappings, taken together.

#![forbid(unsafe_code)]

use super::mapping::FREED;
use super::pool::{DENSE, SPARSE};
use super::store::Store;
use crate::heap::layout::CHUNK;
use crate::heap::os;
use crate::heap::policy::{Outcome, Plan};

/// In the order in which they give memory up: the dense pool's may have just been pre-zeroed.
pub static STORES: [&dyn Store; 3] = [&FREED, &SPARSE, &DENSE];

/// The bytes in spare chunks and freed mappings.
pub fn spare_bytes() -> usize {
    FREED.bytes() + SPARSE.spare_bytes() + DENSE.spare_bytes()
}

/// Those, and the bytes in chunks that are in use.
pub fn held_bytes() -> usize {
    FREED.bytes() + SPARSE.held_bytes() + DENSE.held_bytes()
}

/// The bytes of all the runs ever freed, which wraps.
pub fn freed_bytes() -> usize {
    SPARSE.freed_bytes().wrapping_add(DENSE.freed_bytes())
}

/// Whether `bytes` would not fit even with all the pools and freed mappings unmapped.
#[cold]
pub fn is_hopeless(bytes: usize) -> bool {
    let regions = DENSE.regions().chain(SPARSE.regions());
    let chunks: u32 = regions.map(|(_, maps)| maps.mapped.count_ones()).sum();
    !os::has_room_for(bytes.saturating_sub(chunks as usize * CHUNK + FREED.bytes()))
}

/// Call with no lock held, before the heap touches `bytes` that it has just mapped.
pub fn make_room(bytes: usize) {
    if let Some(plan) = Plan::before_growth(spare_bytes(), bytes) {
        let outcome = &mut Outcome::default();
        (STORES.iter()).for_each(|store| store.release(&plan, outcome));
    }
}
