//! The allocator's locks, in the order in which they nest. The names label them in profiles.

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
pub static SCHEDULE: LockClass = class("spanlock.schedule", 4);

/// A lock of any content, as `fork` needs it.
pub trait ForkLock {
    fn acquire(&self);

    /// # Safety
    ///
    /// This thread called [`acquire`](Self::acquire) before it forked.
    unsafe fn release(&self, in_child: bool);
}

impl<T> ForkLock for InnerLock<T> {
    fn acquire(&self) {
        self.lock_for_fork();
    }

    unsafe fn release(&self, in_child: bool) {
        // SAFETY: the caller holds the lock, and says which side of the fork this is.
        unsafe {
            if in_child {
                self.reset_after_fork();
            } else {
                self.unlock_after_fork();
            }
        }
    }
}
