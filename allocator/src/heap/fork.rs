//! Holds every lock across `fork`, so that the child gets a heap that no thread was changing.

use super::bin::BinId;
use super::locks::ForkLock;
use super::pool::POOLS;
use super::{background, chores, density, mapping, os, registry, thread};

pub fn install() {
    os::around_fork(before, in_parent, in_child);
}

/// Visits every lock but the registry's, in their order.
///
/// # Safety
///
/// The caller holds the registry's.
unsafe fn for_other_locks(mut visit: impl FnMut(&dyn ForkLock)) {
    // SAFETY: the caller holds the registry's lock.
    let shards = unsafe { registry::for_cache_locks(&mut visit) };
    BinId::all(shards).for_each(|bin| visit(bin.fork_lock()));
    POOLS.iter().for_each(|pool| visit(pool.fork_lock()));
    [
        mapping::fork_lock(),
        density::fork_lock(),
        chores::fork_lock(),
    ]
    .into_iter()
    .for_each(visit);
}

unsafe extern "C" fn before() {
    registry::fork_lock().acquire();
    // SAFETY: it was acquired just now.
    unsafe { for_other_locks(|lock| lock.acquire()) };
}

/// # Safety
///
/// This thread called [`before`].
unsafe fn after(in_child: bool) {
    // SAFETY: `before` acquired the same locks, and the registry's has kept their number from changing.
    unsafe {
        for_other_locks(|lock| lock.release(in_child));
        registry::fork_lock().release(in_child);
    }
}

unsafe extern "C" fn in_parent() {
    // SAFETY: libc has called `before`.
    unsafe { after(false) };
}

unsafe extern "C" fn in_child() {
    // SAFETY: libc has called `before`.
    unsafe { after(true) };
    POOLS.iter().for_each(|pool| pool.forget_unfinished());
    background::forget_thread();
    registry::orphan_all_but(thread::local().cache());
    // The survivor's next allocation or free then reopens its cache, and that calls for chores.
    registry::close_caches();
}
