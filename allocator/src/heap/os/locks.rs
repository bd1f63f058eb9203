//! The allocator's locks, in the order in which they nest. The names label them in profiles.

#![forbid(unsafe_code)]

pub use spanlock_sync::inner::InnerLock;
use spanlock_sync::inner::LockClass;

const fn class(name: &'static str, rank: u8) -> LockClass {
    LockClass { name, rank }
}

pub static REGISTRY: LockClass = class("spanlock.registry", 1);
pub static CACHE: LockClass = class("spanlock.cache", 2);
pub static BIN: LockClass = class("spanlock.bin", 3);
// Nothing is taken under the rest.
pub static PAGE_HEAP: LockClass = class("spanlock.page_heap", 4);
pub static MAPPINGS: LockClass = class("spanlock.mappings", 4);
pub static DENSITY: LockClass = class("spanlock.density", 4);
pub static BUDGET: LockClass = class("spanlock.budget", 4);
pub static SCHEDULE: LockClass = class("spanlock.schedule", 4);
