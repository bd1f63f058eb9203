//! `RwLock` and `RecursiveRwLock`.

use super::common::{deadline_after, forward, guard_if};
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

#[inline]
fn upgraded_if(upgraded: bool) -> Upgraded {
    guard_if(upgraded).ok_or_else(GuardNoSend::new)
}

// SAFETY: a `Lock` admits one writer or many readers, and orders memory as required.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLock for RawRwLock<RECURSIVE> {
    const INIT: Self = Self(Lock::new());

    type SharedGuard = GuardNoSend;
    type ExclusiveGuard = GuardNoSend;

    forward! {
        fn lock_shared(lock) -> GuardNoSend = { lock.lock(Self::READ); GuardNoSend::new() };
        fn try_lock_shared(lock) -> Option<GuardNoSend> = guard_if(lock.try_lock(Self::READ));
        fn lock_exclusive(lock) -> GuardNoSend = { lock.lock(Exclusive); GuardNoSend::new() };
        fn try_lock_exclusive(lock) -> Option<GuardNoSend> = guard_if(lock.try_lock(Exclusive));
        fn is_locked(lock) -> bool = lock.state().is_held();
        fn is_locked_exclusive(lock) -> bool = lock.state().is_held_exclusively();
    }
    forward! {
        unsafe fn unlock_shared(lock, _: GuardNoSend) = lock.unlock(Self::READ);
        unsafe fn unlock_exclusive(lock, _: GuardNoSend) = lock.unlock(Exclusive);
    }
}

// SAFETY: as for `RawRwLock`. A bump cannot unwind.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockFair for RawRwLock<RECURSIVE> {
    forward! {
        unsafe fn unlock_shared_fair(lock, _: GuardNoSend) = lock.unlock_fair(Self::READ);
        unsafe fn unlock_exclusive_fair(lock, _: GuardNoSend) = lock.unlock_fair(Exclusive);
        unsafe fn bump_shared(lock, _: &mut GuardNoSend) = lock.bump(Self::READ);
        unsafe fn bump_exclusive(lock, _: &mut GuardNoSend) = lock.bump(Exclusive);
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockDowngrade for RawRwLock<RECURSIVE> {
    forward! {
        unsafe fn downgrade(lock, _: GuardNoSend) -> GuardNoSend =
            { lock.downgrade(Exclusive, Self::READ); GuardNoSend::new() };
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockTimed for RawRwLock<RECURSIVE> {
    type Duration = Duration;
    type Instant = Instant;

    forward! {
        fn try_lock_shared_for(lock, timeout: Duration) -> Option<GuardNoSend> =
            guard_if(lock.lock_until(Self::READ, || deadline_after(timeout)));
        fn try_lock_shared_until(lock, deadline: Instant) -> Option<GuardNoSend> =
            guard_if(lock.lock_until(Self::READ, || Some(deadline)));
        fn try_lock_exclusive_for(lock, timeout: Duration) -> Option<GuardNoSend> =
            guard_if(lock.lock_until(Exclusive, || deadline_after(timeout)));
        fn try_lock_exclusive_until(lock, deadline: Instant) -> Option<GuardNoSend> =
            guard_if(lock.lock_until(Exclusive, || Some(deadline)));
    }
}

// SAFETY: as for `RawRwLock`. One reader at a time is upgradable.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockUpgrade for RawRwLock<RECURSIVE> {
    type UpgradableGuard = GuardNoSend;

    forward! {
        fn lock_upgradable(lock) -> GuardNoSend = { lock.lock(Upgradable); GuardNoSend::new() };
        fn try_lock_upgradable(lock) -> Option<GuardNoSend> = guard_if(lock.try_lock(Upgradable));
    }
    forward! {
        unsafe fn unlock_upgradable(lock, _: GuardNoSend) = lock.unlock(Upgradable);
        unsafe fn upgrade(lock, _: GuardNoSend) -> GuardNoSend =
            { lock.upgrade_until(|| None); GuardNoSend::new() };
        unsafe fn try_upgrade(lock, _: GuardNoSend) -> Upgraded = upgraded_if(lock.try_upgrade());
    }
}

// SAFETY: as for `RawRwLockFair`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockUpgradeFair for RawRwLock<RECURSIVE> {
    forward! {
        unsafe fn unlock_upgradable_fair(lock, _: GuardNoSend) = lock.unlock_fair(Upgradable);
        unsafe fn bump_upgradable(lock, _: &mut GuardNoSend) = lock.bump(Upgradable);
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockUpgradeDowngrade for RawRwLock<RECURSIVE> {
    forward! {
        unsafe fn downgrade_upgradable(lock, _: GuardNoSend) -> GuardNoSend =
            { lock.downgrade(Upgradable, Self::READ); GuardNoSend::new() };
        unsafe fn downgrade_to_upgradable(lock, _: GuardNoSend) -> GuardNoSend =
            { lock.downgrade(Exclusive, Upgradable); GuardNoSend::new() };
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockUpgradeTimed for RawRwLock<RECURSIVE> {
    forward! {
        fn try_lock_upgradable_for(lock, timeout: Duration) -> Option<GuardNoSend> =
            guard_if(lock.lock_until(Upgradable, || deadline_after(timeout)));
        fn try_lock_upgradable_until(lock, deadline: Instant) -> Option<GuardNoSend> =
            guard_if(lock.lock_until(Upgradable, || Some(deadline)));
    }
    forward! {
        unsafe fn try_upgrade_for(lock, _: GuardNoSend, timeout: Duration) -> Upgraded =
            upgraded_if(lock.upgrade_until(|| deadline_after(timeout)));
        unsafe fn try_upgrade_until(lock, _: GuardNoSend, deadline: Instant) -> Upgraded =
            upgraded_if(lock.upgrade_until(|| Some(deadline)));
    }
}
