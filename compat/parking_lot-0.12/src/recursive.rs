//! Reads that pass a waiting writer, which in 0.12 any `RwLock` has.

use std::time::{Duration, Instant};

use spanlock_sync::lock_api::{RawRwLock as _, RawRwLockTimed as _};

use crate::shared::{Convert, RawRwLock};

macro_rules! recursively {
    ($name:ident($($arg:ident: $type:ty)?) $(-> $out:ty)? = $target:ident) => {
        #[inline]
        #[track_caller]
        fn $name(&self $(, $arg: $type)?) $(-> $out)? {
            spanlock_sync::as_recursive(&self.0).$target($($arg)?).convert()
        }
    };
}

// SAFETY: the recursive view is the same lock, and its read holds end in `unlock_shared` too.
unsafe impl lock_api::RawRwLockRecursive for RawRwLock {
    recursively!(lock_shared_recursive() = lock_shared);
    recursively!(try_lock_shared_recursive() -> bool = try_lock_shared);
}

// SAFETY: as for `RawRwLockRecursive`.
unsafe impl lock_api::RawRwLockRecursiveTimed for RawRwLock {
    recursively!(try_lock_shared_recursive_for(timeout: Duration) -> bool = try_lock_shared_for);
    recursively!(try_lock_shared_recursive_until(end: Instant) -> bool = try_lock_shared_until);
}
