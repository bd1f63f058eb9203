//! The pools and the freed mappings, taken together.

#![forbid(unsafe_code)]

use super::mapping::FREED;
use super::pool::{DENSE, SPARSE};
use super::store::Store;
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

/// Call before the heap takes `bytes` from the kernel, with no lock held.
pub fn make_room(bytes: usize) {
    if let Some(plan) = Plan::before_growth(spare_bytes(), bytes) {
        let outcome = &mut Outcome::default();
        (STORES.iter()).for_each(|store| store.release(&plan, outcome));
    }
}
