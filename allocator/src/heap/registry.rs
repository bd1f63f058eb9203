//! The list of all caches, through which idle threads give their blocks back.

use std::ptr;

use super::bin::{SHARDS, Shard};
use super::cache::{Cache, Round};
use super::list::List;
use super::locks::{self, ForkLock, InnerLock};
use super::os::{self, ExitHook};

pub struct Registry {
    caches: List<Cache>,
    /// The caches of the threads that a fork left behind.
    orphans: List<Cache>,
    /// How many threads chose each shard.
    loads: [u32; SHARDS],
    /// The shards that were ever used. The rest are untouched memory, and should stay so.
    shards: usize,
    round: Round,
    exit_hook: Option<ExitHook>,
}

static REGISTRY: InnerLock<Registry> = InnerLock::new(Registry {
    caches: List::EMPTY,
    orphans: List::EMPTY,
    loads: [0; SHARDS],
    shards: 1,
    round: Round(0),
    exit_hook: None,
});

fn lock() -> impl std::ops::DerefMut<Target = Registry> {
    REGISTRY.lock(&locks::REGISTRY)
}

pub fn set_exit_hook(hook: Option<ExitHook>) {
    lock().exit_hook = hook;
}

pub fn exit_hook() -> Option<ExitHook> {
    lock().exit_hook
}

pub fn add(cache: &'static Cache) {
    let shard = Shard::for_young_thread();
    let mut registry = lock();
    if registry.caches.first().is_some() {
        registry.use_shard(cache, shard);
    }
    registry.caches.push_back(cache);
}

/// # Safety
///
/// The cache is the calling thread's, which will not touch it again.
pub unsafe fn retire(cache: &'static Cache) {
    let mut registry = lock();
    registry.caches.remove(cache);
    registry.unload(cache);
    // Still under the lock, so that a fork finds the cache listed or gone.
    // SAFETY: it is out of the list, and the caller gives it up.
    unsafe { cache.destroy() };
}

/// Moves a thread to the shard that has the fewest, and for preference leaves it where it is.
pub fn assign_shard(cache: &Cache) {
    let mut registry = lock();
    let Some(young) = cache.grow_up() else { return };
    let shards = registry.loads.iter_mut().zip((0..).map(Shard));
    if let Some((load, shard)) = shards.min_by_key(|(load, shard)| (**load, *shard != young)) {
        *load += 1;
        registry.use_shard(cache, shard);
    }
}

pub fn shards_in_use() -> usize {
    lock().shards
}

pub fn is_empty() -> bool {
    lock().caches.first().is_none()
}

pub fn cached_bytes() -> usize {
    let registry = lock();
    registry
        .caches
        .iter()
        .chain(registry.orphans.iter())
        .map(Cache::cached_bytes)
        .sum()
}

/// Closes every cache, so that the ones in use show themselves by reopening. Returns whether any may
/// hold blocks.
pub fn close_caches() -> bool {
    let mut registry = lock();
    registry.round.0 += 1;
    registry
        .caches
        .iter()
        .fold(false, |any, cache| cache.close(registry.round) | any)
}

/// Empties the caches that are still closed. Returns false if the kernel would not help, so that only
/// the caller's `own` was emptied.
pub fn empty_idle_caches(own: Option<&Cache>) -> bool {
    let (round, others_are_idle) = {
        let mut registry = lock();
        while let Some(orphan) = registry.orphans.pop_front() {
            // SAFETY: it is out of the list, and its thread does not exist in this process.
            unsafe { orphan.destroy() };
        }
        let mut others = registry
            .caches
            .iter()
            .filter(|&cache| own.is_none_or(|own| !ptr::eq(own, cache)));
        (
            registry.round,
            others.any(|cache| cache.is_idle_since(registry.round)),
        )
    };
    if others_are_idle && os::fence_all_threads() {
        for cache in lock().caches.iter() {
            // SAFETY: the round had ended before the barrier.
            unsafe { cache.empty_if_idle_since(round) };
        }
        return true;
    }
    if let Some(own) = own {
        // SAFETY: the caller is the owner.
        unsafe { own.empty_if_idle_since(round) };
    }
    !others_are_idle
}

impl Registry {
    fn use_shard(&mut self, cache: &Cache, shard: Shard) {
        self.shards = self.shards.max(usize::from(shard.0) + 1);
        cache.set_shard(shard);
    }

    fn unload(&mut self, cache: &Cache) {
        if let Some(load) = cache
            .chosen_shard()
            .and_then(|shard| self.loads.get_mut(usize::from(shard.0)))
        {
            *load = load.saturating_sub(1);
        }
    }
}

pub fn fork_lock() -> &'static dyn ForkLock {
    &REGISTRY
}

/// Visits the lock of every cache that has a thread, and returns the number of shards in use.
///
/// # Safety
///
/// The caller holds [`fork_lock`].
pub unsafe fn for_cache_locks(mut visit: impl FnMut(&dyn ForkLock)) -> usize {
    // SAFETY: the caller holds the lock.
    let registry = unsafe { &*REGISTRY.data_ptr() };
    registry
        .caches
        .iter()
        .for_each(|cache| visit(cache.fork_lock()));
    registry.shards
}

/// In the child of a fork, sets aside every cache but the survivor's. They are emptied with the next
/// chores, which a child that goes on to `exec` never pays for.
pub fn orphan_all_but(survivor: Option<&'static Cache>) {
    let mut registry = lock();
    while let Some(cache) = registry.caches.pop_front() {
        if survivor.is_none_or(|survivor| !ptr::eq(survivor, cache)) {
            registry.unload(cache);
            registry.orphans.push_back(cache);
        }
    }
    if let Some(survivor) = survivor {
        registry.caches.push_back(survivor);
    }
}
