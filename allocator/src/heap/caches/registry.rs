//! The list of all caches, through which idle threads give their blocks back.

use super::cache::{Cache, Round};
use crate::corruption::Corruption;
use crate::heap::central::bin;
use crate::heap::layout::{List, SHARDS, Shard};
use crate::heap::os::locks::{self, InnerLock};
use crate::heap::os::{self, Fork, ForkStage};
use crate::heap::pages::{Store, Totals};
use crate::heap::policy::{self, Outcome, Plan, Scope};

struct Registry {
    caches: List<Cache>,
    /// The caches of the threads that a fork left behind. They are emptied with the idle ones, which a
    /// child that goes on to `exec` never pays for.
    orphans: List<Cache>,
    /// How many threads have settled on each shard.
    threads: [u32; SHARDS],
    round: Round,
}

static REGISTRY: InnerLock<Registry> = InnerLock::new(Registry {
    caches: List::EMPTY,
    orphans: List::EMPTY,
    threads: [0; SHARDS],
    round: Round(0),
});

fn lock() -> impl std::ops::DerefMut<Target = Registry> {
    REGISTRY.lock(&locks::REGISTRY)
}

impl Registry {
    fn remove(&mut self, cache: &'static Cache) {
        self.caches.remove(cache);
        if let Some(shard) = cache.settled_shard() {
            self.threads[usize::from(shard.0) % SHARDS] -= 1;
        }
    }

    /// Closes every cache, so that the ones in use show themselves by reopening. Returns whether any may
    /// hold blocks.
    fn close_all(&mut self) -> bool {
        self.round.0 += 1;
        (self.caches.iter()).fold(false, |any, cache| cache.close(self.round) | any)
    }
}

pub fn is_empty() -> bool {
    lock().caches.first().is_none()
}

/// Makes a cache for this thread.
pub fn create() -> Option<&'static Cache> {
    let shard = (!is_empty()).then(|| policy::starting_shard(os::current_processor()));
    let shard = shard.unwrap_or(Shard::FIRST);
    let cache = Cache::create(shard)?;
    let mut registry = lock();
    bin::open_shard(shard);
    registry.caches.push_back(cache);
    Some(cache)
}

/// # Safety
///
/// The cache is the calling thread's, which will not touch it again.
pub unsafe fn destroy(cache: &'static Cache) {
    let mut registry = lock();
    registry.remove(cache);
    // Still under the lock, so that a fork finds the cache listed or gone.
    // SAFETY: it is out of the list, and the caller gives it up.
    unsafe { cache.destroy() };
}

/// Moves a thread to the quietest shard. Call once for a cache.
pub fn settle(cache: &Cache) {
    let mut registry = lock();
    let shard = cache.settle(|current| policy::quietest_shard(&registry.threads, current));
    registry.threads[usize::from(shard.0) % SHARDS] += 1;
    bin::open_shard(shard);
}

/// Empties the caches that are still closed. Returns false if the kernel would not help, so that only
/// the caller's own was emptied.
fn empty_idle_caches() -> bool {
    let mut registry = lock();
    while let Some(orphan) = registry.orphans.pop_front() {
        // SAFETY: it is out of the list, and its thread does not exist in this process.
        unsafe { orphan.destroy() };
    }
    let round = registry.round;
    let others =
        (registry.caches.iter()).any(|cache| !cache.is_own() && cache.is_idle_since(round));
    drop(registry);
    let fenced = others && os::fence_all_threads();
    for cache in (lock().caches.iter()).filter(|cache| fenced || cache.is_own()) {
        // SAFETY: the round had ended before the barrier, or the caller is the owner.
        unsafe { cache.empty_if_idle_since(round) };
    }
    fenced || !others
}

pub struct Caches;

impl Store for Caches {
    fn count(&self, Totals { stats, .. }: &mut Totals) {
        let registry = lock();
        let caches = registry.caches.iter().chain(registry.orphans.iter());
        stats.thread_cached += caches.map(Cache::cached_bytes).sum::<usize>();
    }

    fn release(&self, plan: &Plan, outcome: &mut Outcome) {
        match plan.caches {
            Scope::Nothing | Scope::Excess => {}
            Scope::Idle => outcome.caches_left = empty_idle_caches() & lock().close_all(),
            Scope::All => {
                lock().close_all();
                empty_idle_caches();
            }
        }
    }

    fn fork(&self, fork: &Fork) {
        if fork.is(ForkStage::Before) {
            fork.pass(&REGISTRY);
        }
        // SAFETY: this thread has held the lock since the stage before the fork.
        let caches = unsafe { &(*REGISTRY.data_ptr()).caches };
        caches.iter().for_each(|cache| cache.pass_lock(fork));
        if !fork.is(ForkStage::Before) {
            fork.pass(&REGISTRY);
        }
        if fork.is(ForkStage::InChild) {
            let mut registry = lock();
            while let Some(orphan) = { registry.caches.iter().find(|cache| !cache.is_own()) } {
                registry.remove(orphan);
                registry.orphans.push_back(orphan);
            }
            // The survivor's next allocation or free then reopens its cache, and that rings the doorbell.
            registry.close_all();
        }
    }

    fn check(&self) -> Result<(), Corruption> {
        let registry = lock();
        let mut own = registry.caches.iter().filter(|cache| cache.is_own());
        own.try_for_each(Cache::check)
    }
}
