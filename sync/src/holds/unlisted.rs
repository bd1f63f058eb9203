//! Counts, by a hash of the key, the holds that are in no slot, so that whoever ends one need not
//! search every thread for it. A collision can make a sent guard's hold pass for one of these.

use super::slot::Key;
use crate::shim::MODEL;
use crate::shim::atomic::{AtomicU32, Ordering::Relaxed};

const BITS: u32 = if MODEL { 3 } else { 13 };
const COUNTERS: usize = 1 << BITS;

global! {
    static COUNTS: [AtomicU32; COUNTERS] = array_of![AtomicU32::new(0); COUNTERS];
}

fn count(key: Key) -> &'static AtomicU32 {
    let hash = (key.0 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    &COUNTS[(hash >> (u64::BITS - BITS)) as usize]
}

pub(super) fn add(key: Key) {
    count(key).fetch_add(1, Relaxed);
}

/// False if no such hold was counted.
pub(super) fn remove(key: Key) -> bool {
    let fewer = |count: u32| count.checked_sub(1);
    count(key).fetch_update(Relaxed, Relaxed, fewer).is_ok()
}
