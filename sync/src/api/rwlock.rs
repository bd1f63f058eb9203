//! `RwLock` and `RecursiveRwLock`.

use super::{deadline_after, guard_if};
use crate::lock::Lock;
use crate::state::Mode::{self, Exclusive, Upgradable};
use lock_api::GuardNoSend;
use std::time::{Duration, Instant};

/// A reader-writer lock that records who made whom wait.
///
/// It has the methods of `parking_lot::RwLock`, and like it is not poisoned by a panic. Neither
/// readers nor writers starve. A waiting writer keeps new readers out, so a thread that reads
/// twice can deadlock: [`RecursiveRwLock`] allows that. [`RawRwLock::named`] gives it a name.
pub type RwLock<T> = lock_api::RwLock<RawRwLock, T>;
/// Shared access to the value in the [`RwLock`], which is unlocked on drop.
pub type RwLockReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, RawRwLock, T>;
/// Exclusive access to the value in the [`RwLock`], which is unlocked on drop.
pub type RwLockWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, RawRwLock, T>;
/// Shared access to the value in the [`RwLock`] that can be made exclusive.
pub type RwLockUpgradableReadGuard<'a, T> = lock_api::RwLockUpgradableReadGuard<'a, RawRwLock, T>;
/// A [`RwLockReadGuard`] narrowed to a part of the value.
pub type MappedRwLockReadGuard<'a, T> = lock_api::MappedRwLockReadGuard<'a, RawRwLock, T>;
/// A [`RwLockWriteGuard`] narrowed to a part of the value.
pub type MappedRwLockWriteGuard<'a, T> = lock_api::MappedRwLockWriteGuard<'a, RawRwLock, T>;

/// An [`RwLock`] that lets readers in past a waiting writer, so that a thread can safely read
/// twice. The price is that readers who always overlap keep writers out for good.
pub type RecursiveRwLock<T> = lock_api::RwLock<RawRwLockRecursive, T>;
/// Shared access to the value in the [`RecursiveRwLock`], which is unlocked on drop.
pub type RecursiveRwLockReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, RawRwLockRecursive, T>;
/// Exclusive access to the value in the [`RecursiveRwLock`], which is unlocked on drop.
pub type RecursiveRwLockWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, RawRwLockRecursive, T>;
/// Shared access to the value in the [`RecursiveRwLock`] that can be made exclusive.
pub type RecursiveRwLockUpgradableReadGuard<'a, T> =
    lock_api::RwLockUpgradableReadGuard<'a, RawRwLockRecursive, T>;
/// A [`RecursiveRwLockReadGuard`] narrowed to a part of the value.
pub type MappedRecursiveRwLockReadGuard<'a, T> =
    lock_api::MappedRwLockReadGuard<'a, RawRwLockRecursive, T>;
/// A [`RecursiveRwLockWriteGuard`] narrowed to a part of the value.
pub type MappedRecursiveRwLockWriteGuard<'a, T> =
    lock_api::MappedRwLockWriteGuard<'a, RawRwLockRecursive, T>;

/// The lock inside an [`RwLock`], for use with [`lock_api`].
#[repr(transparent)]
pub struct RawRwLock<const RECURSIVE: bool = false>(Lock<true>);

/// The lock inside a [`RecursiveRwLock`], for use with [`lock_api`].
pub type RawRwLockRecursive = RawRwLock<true>;

/// The same lock, with reads that pass a waiting writer. A hold taken through either view may be
/// released through the other. This is for `parking_lot` 0.12's `read_recursive`.
#[inline]
pub fn as_recursive(lock: &RawRwLock) -> &RawRwLockRecursive {
    // SAFETY: both are transparent wrappers of one type, whose protocol allows both modes at once.
    unsafe { &*std::ptr::from_ref(lock).cast() }
}

impl<const RECURSIVE: bool> RawRwLock<RECURSIVE> {
    const READ: Mode = if RECURSIVE {
        Mode::Recursive
    } else {
        Mode::Shared
    };

    /// An unlocked lock with a name, to pass to `from_raw`. The name is the `lock` label of its
    /// samples, and what the live view calls it. Many locks may share one.
    ///
    /// # Panics
    /// If the name is 64 KiB or longer.
    #[track_caller]
    pub const fn named(name: &'static str) -> Self {
        Self(Lock::named(name))
    }
}

/// The exclusive guard, or the upgradable one back.
type Upgraded = Result<GuardNoSend, GuardNoSend>;

// SAFETY: a `Lock` admits one writer or many readers, and orders memory as required.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLock for RawRwLock<RECURSIVE> {
    const INIT: Self = Self(Lock::new());

    type SharedGuard = GuardNoSend;
    type ExclusiveGuard = GuardNoSend;

    #[inline]
    #[track_caller]
    fn lock_shared(&self) -> GuardNoSend {
        self.0.lock(Self::READ);
        GuardNoSend::new()
    }

    #[inline]
    #[track_caller]
    fn try_lock_shared(&self) -> Option<GuardNoSend> {
        guard_if(self.0.try_lock(Self::READ))
    }

    #[inline]
    unsafe fn unlock_shared(&self, _: GuardNoSend) {
        // SAFETY: the caller holds the lock in this mode.
        unsafe { self.0.unlock(Self::READ) };
    }

    #[inline]
    #[track_caller]
    fn lock_exclusive(&self) -> GuardNoSend {
        self.0.lock(Exclusive);
        GuardNoSend::new()
    }

    #[inline]
    #[track_caller]
    fn try_lock_exclusive(&self) -> Option<GuardNoSend> {
        guard_if(self.0.try_lock(Exclusive))
    }

    #[inline]
    unsafe fn unlock_exclusive(&self, _: GuardNoSend) {
        // SAFETY: the caller holds the lock in this mode.
        unsafe { self.0.unlock(Exclusive) };
    }

    #[inline]
    fn is_locked(&self) -> bool {
        self.0.state().is_held()
    }

    #[inline]
    fn is_locked_exclusive(&self) -> bool {
        self.0.state().is_held_exclusively()
    }
}

// SAFETY: as for `RawRwLock`. A bump cannot unwind.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockFair for RawRwLock<RECURSIVE> {
    #[inline]
    unsafe fn unlock_shared_fair(&self, _: GuardNoSend) {
        // SAFETY: the caller holds the lock in this mode.
        unsafe { self.0.unlock_fair(Self::READ) };
    }

    #[inline]
    unsafe fn unlock_exclusive_fair(&self, _: GuardNoSend) {
        // SAFETY: the caller holds the lock in this mode.
        unsafe { self.0.unlock_fair(Exclusive) };
    }

    #[inline]
    unsafe fn bump_shared(&self, _: &mut GuardNoSend) {
        // SAFETY: the caller holds the lock in this mode.
        unsafe { self.0.bump(Self::READ) };
    }

    #[inline]
    unsafe fn bump_exclusive(&self, _: &mut GuardNoSend) {
        // SAFETY: the caller holds the lock in this mode.
        unsafe { self.0.bump(Exclusive) };
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockDowngrade for RawRwLock<RECURSIVE> {
    #[inline]
    unsafe fn downgrade(&self, guard: GuardNoSend) -> GuardNoSend {
        // SAFETY: the caller holds the lock in this mode.
        unsafe { self.0.downgrade(Exclusive, Self::READ) };
        guard
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockTimed for RawRwLock<RECURSIVE> {
    type Duration = Duration;
    type Instant = Instant;

    #[inline]
    #[track_caller]
    fn try_lock_shared_for(&self, timeout: Duration) -> Option<GuardNoSend> {
        guard_if(self.0.lock_until(Self::READ, || deadline_after(timeout)))
    }

    #[inline]
    #[track_caller]
    fn try_lock_shared_until(&self, deadline: Instant) -> Option<GuardNoSend> {
        guard_if(self.0.lock_until(Self::READ, || Some(deadline)))
    }

    #[inline]
    #[track_caller]
    fn try_lock_exclusive_for(&self, timeout: Duration) -> Option<GuardNoSend> {
        guard_if(self.0.lock_until(Exclusive, || deadline_after(timeout)))
    }

    #[inline]
    #[track_caller]
    fn try_lock_exclusive_until(&self, deadline: Instant) -> Option<GuardNoSend> {
        guard_if(self.0.lock_until(Exclusive, || Some(deadline)))
    }
}

// SAFETY: as for `RawRwLock`. One reader at a time is upgradable.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockUpgrade for RawRwLock<RECURSIVE> {
    type UpgradableGuard = GuardNoSend;

    #[inline]
    #[track_caller]
    fn lock_upgradable(&self) -> GuardNoSend {
        self.0.lock(Upgradable);
        GuardNoSend::new()
    }

    #[inline]
    #[track_caller]
    fn try_lock_upgradable(&self) -> Option<GuardNoSend> {
        guard_if(self.0.try_lock(Upgradable))
    }

    #[inline]
    unsafe fn unlock_upgradable(&self, _: GuardNoSend) {
        // SAFETY: the caller holds the lock in this mode.
        unsafe { self.0.unlock(Upgradable) };
    }

    #[inline]
    #[track_caller]
    unsafe fn upgrade(&self, guard: GuardNoSend) -> GuardNoSend {
        // SAFETY: the caller holds the lock in this mode.
        unsafe { self.0.upgrade_until(|| None) };
        guard
    }

    #[inline]
    #[track_caller]
    unsafe fn try_upgrade(&self, guard: GuardNoSend) -> Upgraded {
        // SAFETY: the caller holds the lock in this mode.
        if unsafe { self.0.try_upgrade() } {
            Ok(guard)
        } else {
            Err(guard)
        }
    }
}

// SAFETY: as for `RawRwLockFair`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockUpgradeFair for RawRwLock<RECURSIVE> {
    #[inline]
    unsafe fn unlock_upgradable_fair(&self, _: GuardNoSend) {
        // SAFETY: the caller holds the lock in this mode.
        unsafe { self.0.unlock_fair(Upgradable) };
    }

    #[inline]
    unsafe fn bump_upgradable(&self, _: &mut GuardNoSend) {
        // SAFETY: the caller holds the lock in this mode.
        unsafe { self.0.bump(Upgradable) };
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockUpgradeDowngrade for RawRwLock<RECURSIVE> {
    #[inline]
    unsafe fn downgrade_upgradable(&self, guard: GuardNoSend) -> GuardNoSend {
        // SAFETY: the caller holds the lock in this mode.
        unsafe { self.0.downgrade(Upgradable, Self::READ) };
        guard
    }

    #[inline]
    unsafe fn downgrade_to_upgradable(&self, guard: GuardNoSend) -> GuardNoSend {
        // SAFETY: the caller holds the lock in this mode.
        unsafe { self.0.downgrade(Exclusive, Upgradable) };
        guard
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockUpgradeTimed for RawRwLock<RECURSIVE> {
    #[inline]
    #[track_caller]
    fn try_lock_upgradable_for(&self, timeout: Duration) -> Option<GuardNoSend> {
        guard_if(self.0.lock_until(Upgradable, || deadline_after(timeout)))
    }

    #[inline]
    #[track_caller]
    fn try_lock_upgradable_until(&self, deadline: Instant) -> Option<GuardNoSend> {
        guard_if(self.0.lock_until(Upgradable, || Some(deadline)))
    }

    #[inline]
    #[track_caller]
    unsafe fn try_upgrade_for(&self, guard: GuardNoSend, timeout: Duration) -> Upgraded {
        // SAFETY: the caller holds the lock in this mode.
        if unsafe { self.0.upgrade_until(|| deadline_after(timeout)) } {
            Ok(guard)
        } else {
            Err(guard)
        }
    }

    #[inline]
    #[track_caller]
    unsafe fn try_upgrade_until(&self, guard: GuardNoSend, deadline: Instant) -> Upgraded {
        // SAFETY: the caller holds the lock in this mode.
        if unsafe { self.0.upgrade_until(|| Some(deadline)) } {
            Ok(guard)
        } else {
            Err(guard)
        }
    }
}
