//! Keeps the [`Credit`] for huge pages, and asks the kernel about its probes.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::heap::os::locks::{self, InnerLock};
use crate::heap::os::{Address, Fork, Guess, Residency};
use crate::heap::pages::{self, Pool, room, shards::Pair};
use crate::heap::policy::{Credit, Group, Probe, fits_a_run};

static CREDIT: InnerLock<Credit> = InnerLock::new(Credit::NEW);
/// A copy of which groups count as sparse. Written under the lock.
static SPARSE_GROUPS: AtomicU64 = AtomicU64::new(0);

pub fn credit() -> impl std::ops::DerefMut<Target = Credit> {
    CREDIT.lock(&locks::DENSITY)
}

/// The pool whose freed memory a block may take without asking. A block that is barely used would keep
/// the dense pool's resident for nothing, and zeroing it there writes all of it.
#[inline]
pub fn pool_to_reuse(pools: Pair, group: Group) -> Option<&'static Pool> {
    if SPARSE_GROUPS.load(Relaxed) & group.bit() != 0 {
        return Some(pools.sparse);
    }
    (!group.is_zeroed()).then_some(pools.dense)
}

/// Whether a new block should have huge pages. If not, offer it as a probe.
pub fn expects_filling(group: Group, size: usize) -> bool {
    let probe = match credit().spend(group, size) {
        Ok(()) => return true,
        Err(None) => return false,
        // A short command is spared the look, which opens a file.
        Err(Some(_)) if fits_a_run(size, 1) && pages::stays_on_small_pages() => return false,
        Err(Some(probe)) => probe,
    };
    let filled = is_filled(group, probe);
    let mut credit = credit();
    if filled {
        credit.renew(group, size, pages::held_bytes(), room::get().left);
    } else {
        credit.doubt(group);
    }
    let others = SPARSE_GROUPS.load(Relaxed) & !group.bit();
    SPARSE_GROUPS.store(
        others | (u64::from(credit.is_sparse(group)) * group.bit()),
        Relaxed,
    );
    filled && credit.spend(group, size).is_ok()
}

pub fn offer_probe(group: Group, start: Address, len: usize) {
    credit().offer_probe(group, Probe { start, len });
}

/// Only a zeroed block may be read where it was not written.
fn is_filled(group: Group, probe: Probe) -> bool {
    let residency = Residency::open();
    (!group.is_zeroed() || residency.knows_what_was_written())
        && probe.is_filled(|start, len| residency.bytes(start, len, Guess::Untouched))
}

pub fn pass_lock(fork: &Fork) {
    fork.pass(&CREDIT);
}
