//! The allocator's locks, in the order in which they nest. The names label them in profiles.

#![forbid(unsafe_code)]

pub use spanlock_sync::inner::InnerLock;
use spanlock_sync::inner::LockClass;

const fn global(name: &'static str, rank: u8) -> LockClass {
    let global = true;
    LockClass { name, rank, global }
}

const fn sharded(name: &'static str, rank: u8) -> LockClass {
    let global = false;
    LockClass { name, rank, global }
}

pub static REGISTRY: LockClass = global("spanlock.registry", 1);
pub static CACHE: LockClass = sharded("spanlock.cache", 2);
pub static SAMPLED_BIN: LockClass = global("spanlock.bin", 3);
pub static BIN: LockClass = sharded("spanlock.bin", 3);
// Nothing is taken under the rest.
pub static COMMON_POOL: LockClass = global("spanlock.page_heap", 4);
pub static SHARD_POOL: LockClass = sharded("spanlock.page_heap", 4);
pub static MAPPINGS: LockClass = global("spanlock.mappings", 4);
pub static DENSITY: LockClass = global("spanlock.density", 4);
pub static BUDGET: LockClass = global("spanlock.budget", 4);
pub static SCHEDULE: LockClass = global("spanlock.schedule", 4);
