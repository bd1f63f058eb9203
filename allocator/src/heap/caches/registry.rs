//! The list of all caches, through which idle threads give their blocks back.

use super::cache::{Cache, Round};
use super::quota;
use crate::corruption::Corruption;
use crate::heap::layout::{List, SHARDS, Shard};
use crate::heap::os::locks::{self, InnerLock};
use crate::heap::os::{self, Fork, ForkStage};
use crate::heap::pages::{Store, Totals, shards};
use crate::heap::policy::{self, Outcome, Plan, Scope};

struct Registry {
    /// In the order in which they will next be looked at.
    caches: List<Cache>,
    len: usize,
    /// The caches of the threads that a fork left behind. They are emptied with the idle ones, which a
    /// child that goes on to `exec` never pays for.
    orphans: List<Cache>,
    /// How many threads have settled on each shard.
    threads: [u32; SHARDS],
    round: Round,
}

static REGISTRY: InnerLock<Registry> = InnerLock::new(Registry {
    caches: List::EMPTY,
    len: 0,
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
        self.len -= 1;
        quota::set_caches(self.len);
        if let Some(shard) = cache.settled_shard() {
            self.threads[usize::from(shard.0) % SHARDS] -= 1;
        }
    }

    fn close_all(&mut self) {
        self.round.0 += 1;
        (self.caches.iter()).for_each(|cache| _ = cache.close(self.round));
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
    shards::open(shard);
    registry.caches.push_back(cache);
    registry.len += 1;
    quota::set_caches(registry.len);
    Some(cache)
}

/// # Safety
///
/// The cache is the calling thread's, which will not touch it again.
pub unsafe fn destroy(cache: &'static Cache) {
    // The long part comes first, so that threads that end together do it side by side.
    // SAFETY: the caller is the owner, and pops no more.
    unsafe { cache.empty() };
    let mut registry = lock();
    registry.remove(cache);
    // Still under the lock, so that a fork finds the cache listed or gone.
    // SAFETY: it is out of the list, and the caller gives it up.
    unsafe { cache.destroy() };
}

/// Moves a thread to the quietest shard. Call once for a cache.
pub fn settle(cache: &Cache) -> Shard {
    let processors = quota::count_processors();
    let mut registry = lock();
    let shard = cache.settle(|now| policy::quietest_shard(&registry.threads, now, processors));
    registry.threads[usize::from(shard.0) % SHARDS] += 1;
    shards::open(shard);
    shard
}

/// Takes the next `most` caches in turn, empties those that are still closed, and closes the others, so
/// that the ones in use show themselves by reopening. Threads can start and exit after each `batch`.
/// Returns whether a later call may find blocks that it can take.
fn empty_idle_caches(most: usize, batch: usize) -> bool {
    let orphans_left = (0..most).all(|_| destroy_orphan());
    let registry = lock();
    let (round, mut left) = (registry.round, registry.len.min(most));
    drop(registry);
    let needs_fence = |cache: &Cache| !cache.is_own() && cache.is_idle_since(round);
    let (mut fenced, mut any) = (None, false);
    while left > 0 {
        let count = left.min(batch);
        left -= count;
        if fenced.is_none() && lock().caches.iter().take(count).any(needs_fence) {
            fenced = Some(os::fence_all_threads());
        }
        let mut registry = lock();
        // A round ends when the lock is let go, which another caller's barrier relies on.
        registry.round.0 += 1;
        for _ in 0..count {
            let Some(cache) = registry.caches.pop_front() else {
                break;
            };
            registry.caches.push_back(cache);
            if fenced == Some(true) || cache.is_own() {
                // SAFETY: the round had ended before the barrier, or the caller is the owner.
                unsafe { cache.empty_if_idle_since(round) };
            }
            any |= cache.close(registry.round);
        }
    }
    orphans_left || any && fenced != Some(false)
}

/// Returns whether there was one.
fn destroy_orphan() -> bool {
    let mut registry = lock();
    // SAFETY: it is out of the list, and its thread does not exist in this process.
    let destroy = |orphan: &Cache| unsafe {
        orphan.empty();
        orphan.destroy();
    };
    registry.orphans.pop_front().map(destroy).is_some()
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
            Scope::Idle => {
                outcome.caches_left = empty_idle_caches(plan.most_caches, policy::CACHES_PER_HOLD)
            }
            Scope::All => {
                lock().close_all();
                // In one batch, or another caller could take some of the turns.
                empty_idle_caches(usize::MAX, usize::MAX);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_looks_at_so_many_caches_and_the_next_goes_on_from_there() {
        let caches = Vec::from_iter((0..100).map(|_| create().unwrap()));
        let class = crate::heap::layout::Class::of(8, 8).unwrap();
        for cache in &caches {
            // SAFETY: this thread made the cache, and gives the block up.
            unsafe { cache.free(class, cache.allocate(class).unwrap()) };
        }
        let emptied = || caches.iter().filter(|it| it.cached_bytes() == 0).count();
        let mut before = 0;
        for _ in 0..100 {
            empty_idle_caches(10, 4);
            assert!(emptied() - before <= 10);
            before = emptied();
        }
        assert_eq!(before, 100);
        // SAFETY: this thread made them, and is done with them.
        caches.into_iter().for_each(|it| unsafe { destroy(it) });
    }
}
