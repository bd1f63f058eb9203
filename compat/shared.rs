//! What the two stand-ins share, which each includes by path: the raw locks, and the types over them.
//!
//! spanlock's locks implement the traits of lock_api 0.5, where each hold has a token. A stand-in's
//! module `version` says what its own lock_api has in place of those.

use std::time::{Duration, Instant};

use spanlock_sync::lock_api::{self as ours, GuardNoSend};
#[allow(unused_imports, reason = "0.13 implements these very traits")]
use spanlock_sync::lock_api::{
    RawMutex as _, RawMutexFair as _, RawMutexTimed as _, RawRwLock as _, RawRwLockDowngrade as _,
    RawRwLockFair as _, RawRwLockTimed as _, RawRwLockUpgrade as _, RawRwLockUpgradeDowngrade as _,
    RawRwLockUpgradeFair as _, RawRwLockUpgradeTimed as _,
};

use crate::version::*;

pub use lock_api;
#[cfg(feature = "arc_lock")]
pub use lock_api::{
    ArcMutexGuard, ArcReentrantMutexGuard, ArcRwLockReadGuard, ArcRwLockUpgradableReadGuard,
    ArcRwLockWriteGuard,
};
pub use spanlock_sync::{Once, OnceState};

/// Finds threads that wait for each other.
#[cfg(feature = "deadlock_detection")]
pub mod deadlock {
    pub use spanlock_deadlock::check_deadlock;
}

#[cfg(all(feature = "send_guard", feature = "deadlock_detection"))]
compile_error!("`deadlock_detection` must know each guard's thread, so it excludes `send_guard`");

/// A mutual exclusion lock.
pub type Mutex<T> = lock_api::Mutex<RawMutex, T>;
/// Holds a [`Mutex`].
pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawMutex, T>;
/// A [`MutexGuard`] narrowed to a part of the value.
pub type MappedMutexGuard<'a, T> = lock_api::MappedMutexGuard<'a, RawMutex, T>;

/// A mutex that is always handed to the thread that has waited longest.
pub type FairMutex<T> = lock_api::Mutex<RawFairMutex, T>;
/// Holds a [`FairMutex`].
pub type FairMutexGuard<'a, T> = lock_api::MutexGuard<'a, RawFairMutex, T>;
/// A [`FairMutexGuard`] narrowed to a part of the value.
pub type MappedFairMutexGuard<'a, T> = lock_api::MappedMutexGuard<'a, RawFairMutex, T>;

/// A mutex that its holder may lock again.
pub type ReentrantMutex<T> = lock_api::ReentrantMutex<RawMutex, RawThreadId, T>;
/// Holds a [`ReentrantMutex`].
pub type ReentrantMutexGuard<'a, T> = lock_api::ReentrantMutexGuard<'a, RawMutex, RawThreadId, T>;
/// A [`ReentrantMutexGuard`] narrowed to a part of the value.
pub type MappedReentrantMutexGuard<'a, T> =
    lock_api::MappedReentrantMutexGuard<'a, RawMutex, RawThreadId, T>;

/// A reader-writer lock.
pub type RwLock<T> = lock_api::RwLock<RawRwLock, T>;
/// Holds a [`RwLock`] for reading.
pub type RwLockReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, RawRwLock, T>;
/// Holds a [`RwLock`] for writing.
pub type RwLockWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, RawRwLock, T>;
/// Holds a [`RwLock`] for reading, with the right to upgrade.
pub type RwLockUpgradableReadGuard<'a, T> = lock_api::RwLockUpgradableReadGuard<'a, RawRwLock, T>;
/// A [`RwLockReadGuard`] narrowed to a part of the value.
pub type MappedRwLockReadGuard<'a, T> = lock_api::MappedRwLockReadGuard<'a, RawRwLock, T>;
/// A [`RwLockWriteGuard`] narrowed to a part of the value.
pub type MappedRwLockWriteGuard<'a, T> = lock_api::MappedRwLockWriteGuard<'a, RawRwLock, T>;

/// A result of spanlock's locks, as this version has it.
pub(crate) trait Convert<To> {
    fn convert(self) -> To;
}

macro_rules! conversions {
    ($($from:ty => $to:ty: $convert:expr;)*) => {$(
        impl Convert<$to> for $from {
            #[inline]
            fn convert(self) -> $to {
                $convert(self)
            }
        }
    )*};
}

conversions! {
    () => (): |()| ();
    bool => bool: |answer| answer;
    GuardNoSend => Token: |_| token();
    Option<GuardNoSend> => Tried: |taken: Self| tried(taken.is_some());
    Result<GuardNoSend, GuardNoSend> => Upgraded: |result: Self| upgraded(result.is_ok());
}

/// Implements methods by calling their namesakes. Those that take a `Token` need the lock held.
macro_rules! forward {
    () => {};
    (fn $name:ident($($arg:ident: $type:ty)?) -> $out:ty; $($rest:tt)*) => {
        #[inline]
        #[track_caller]
        fn $name(&self $(, $arg: $type)?) -> $out {
            self.0.$name($($arg)?).convert()
        }
        forward!($($rest)*);
    };
    (unsafe fn $name:ident $args:tt $(-> $out:ty)?; $($rest:tt)*) => {
        with_token!($name $args $(-> $out)?);
        forward!($($rest)*);
    };
}

macro_rules! raw_mutex {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        pub struct $name(pub(crate) spanlock_sync::$name);

        // SAFETY: each method has the contract of the one that it calls.
        unsafe impl lock_api::RawMutex for $name {
            const INIT: Self = Self(ours::RawMutex::INIT);
            guard_types!(Guard);

            forward! {
                fn lock() -> Token;
                fn try_lock() -> Tried;
                fn is_locked() -> bool;
                unsafe fn unlock(Token);
            }
        }

        // SAFETY: as for `RawMutex`.
        unsafe impl lock_api::RawMutexFair for $name {
            forward! {
                unsafe fn unlock_fair(Token);
                unsafe fn bump(&mut Token);
            }
        }

        // SAFETY: as for `RawMutex`.
        unsafe impl lock_api::RawMutexTimed for $name {
            type Duration = Duration;
            type Instant = Instant;

            forward! {
                fn try_lock_for(timeout: Duration) -> Tried;
                fn try_lock_until(timeout: Instant) -> Tried;
            }
        }
    };
}

raw_mutex! {
    /// The raw lock of a [`Mutex`](crate::Mutex).
    RawMutex
}

raw_mutex! {
    /// The raw lock of a [`FairMutex`](crate::FairMutex).
    RawFairMutex
}

/// The raw lock of a [`RwLock`](crate::RwLock). 0.13 has a recursive one too.
pub struct RawRwLock<const RECURSIVE: bool = false>(pub(crate) spanlock_sync::RawRwLock<RECURSIVE>);

// SAFETY: each method has the contract of the one that it calls.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLock for RawRwLock<RECURSIVE> {
    const INIT: Self = Self(ours::RawRwLock::INIT);
    guard_types!(SharedGuard, ExclusiveGuard);

    forward! {
        fn lock_shared() -> Token;
        fn try_lock_shared() -> Tried;
        fn lock_exclusive() -> Token;
        fn try_lock_exclusive() -> Tried;
        fn is_locked() -> bool;
        fn is_locked_exclusive() -> bool;
        unsafe fn unlock_shared(Token);
        unsafe fn unlock_exclusive(Token);
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockFair for RawRwLock<RECURSIVE> {
    forward! {
        unsafe fn unlock_shared_fair(Token);
        unsafe fn unlock_exclusive_fair(Token);
        unsafe fn bump_shared(&mut Token);
        unsafe fn bump_exclusive(&mut Token);
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockDowngrade for RawRwLock<RECURSIVE> {
    forward! {
        unsafe fn downgrade(Token) -> Token;
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockTimed for RawRwLock<RECURSIVE> {
    type Duration = Duration;
    type Instant = Instant;

    forward! {
        fn try_lock_shared_for(timeout: Duration) -> Tried;
        fn try_lock_shared_until(timeout: Instant) -> Tried;
        fn try_lock_exclusive_for(timeout: Duration) -> Tried;
        fn try_lock_exclusive_until(timeout: Instant) -> Tried;
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockUpgrade for RawRwLock<RECURSIVE> {
    guard_types!(+ UpgradableGuard);

    forward! {
        fn lock_upgradable() -> Token;
        fn try_lock_upgradable() -> Tried;
        unsafe fn unlock_upgradable(Token);
        unsafe fn upgrade(Token) -> Token;
        unsafe fn try_upgrade(Token) -> Upgraded;
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockUpgradeFair for RawRwLock<RECURSIVE> {
    forward! {
        unsafe fn unlock_upgradable_fair(Token);
        unsafe fn bump_upgradable(&mut Token);
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockUpgradeDowngrade for RawRwLock<RECURSIVE> {
    forward! {
        unsafe fn downgrade_upgradable(Token) -> Token;
        unsafe fn downgrade_to_upgradable(Token) -> Token;
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockUpgradeTimed for RawRwLock<RECURSIVE> {
    forward! {
        fn try_lock_upgradable_for(timeout: Duration) -> Tried;
        fn try_lock_upgradable_until(timeout: Instant) -> Tried;
        unsafe fn try_upgrade_for(Token, timeout: Duration) -> Upgraded;
        unsafe fn try_upgrade_until(Token, timeout: Instant) -> Upgraded;
    }
}
