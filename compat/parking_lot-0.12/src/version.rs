//! spanlock's raw locks behind lock_api 0.4's traits.
//!
//! They implement those of 0.5, where a hold has a token. Their tokens are empty, so each is
//! dropped when the lock is taken and made anew when it is released.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use spanlock_sync::as_recursive;
use spanlock_sync::lock_api::{
    GetThreadId as _, GuardNoSend, RawMutex as _, RawMutexFair as _, RawMutexTimed as _,
    RawRwLock as _, RawRwLockDowngrade as _, RawRwLockFair as _, RawRwLockTimed as _,
    RawRwLockUpgrade as _, RawRwLockUpgradeDowngrade as _, RawRwLockUpgradeFair as _,
    RawRwLockUpgradeTimed as _,
};

#[cfg(feature = "send_guard")]
type Marker = lock_api::GuardSend;
#[cfg(not(feature = "send_guard"))]
type Marker = lock_api::GuardNoSend;

pub(crate) const fn token() -> GuardNoSend {
    GuardNoSend::new()
}

/// A result of lock_api 0.5 as 0.4 has it.
trait Outcome<Old> {
    fn without_token(self) -> Old;
}

macro_rules! outcomes {
    ($($new:ty => $old:ty: $convert:expr;)*) => {$(
        impl Outcome<$old> for $new {
            #[inline]
            fn without_token(self) -> $old {
                $convert(self)
            }
        }
    )*};
}

outcomes! {
    () => (): |()| ();
    bool => bool: |answer| answer;
    GuardNoSend => (): |_| ();
    Option<GuardNoSend> => bool: |taken: Self| taken.is_some();
    Result<GuardNoSend, GuardNoSend> => bool: |upgraded: Self| upgraded.is_ok();
}

/// Implements methods by calling their namesakes, or `as` says which. The unsafe ones need the
/// lock held, and pass a token or, after `&mut`, a reference to one.
macro_rules! forward {
    () => {};
    (fn $name:ident($($arg:ident: $type:ty)?) $(-> $out:ty)?; $($rest:tt)*) => {
        forward!(fn $name($($arg: $type)?) $(-> $out)? as std::convert::identity => $name; $($rest)*);
    };
    (fn $name:ident($($arg:ident: $type:ty)?) $(-> $out:ty)? as $view:path => $target:ident; $($rest:tt)*) => {
        #[inline]
        #[track_caller]
        fn $name(&self $(, $arg: $type)?) $(-> $out)? {
            #[cfg(feature = "deadlock_detection")]
            spanlock_deadlock::note_thread();
            $view(&self.0).$target($($arg)?).without_token()
        }
        forward!($($rest)*);
    };
    (unsafe fn $name:ident($(&$mut:ident)? token $(, $arg:ident: $type:ty)?) $(-> $out:ty)?; $($rest:tt)*) => {
        #[inline]
        #[track_caller]
        unsafe fn $name(&self $(, $arg: $type)?) $(-> $out)? {
            // SAFETY: the caller has the hold that the token stands for. spanlock's locks may be
            // released on any thread.
            unsafe { self.0.$name($(&$mut)? token() $(, $arg)?) }.without_token()
        }
        forward!($($rest)*);
    };
}

macro_rules! raw_mutex {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        pub struct $name(pub(crate) spanlock_sync::$name);

        // SAFETY: each method has the contract of the one that it calls.
        unsafe impl lock_api::RawMutex for $name {
            const INIT: Self = Self(spanlock_sync::$name::INIT);
            type GuardMarker = Marker;

            forward! {
                fn lock();
                fn try_lock() -> bool;
                fn is_locked() -> bool;
                unsafe fn unlock(token);
            }
        }

        // SAFETY: as for `RawMutex`.
        unsafe impl lock_api::RawMutexFair for $name {
            forward! {
                unsafe fn unlock_fair(token);
                unsafe fn bump(&mut token);
            }
        }

        // SAFETY: as for `RawMutex`.
        unsafe impl lock_api::RawMutexTimed for $name {
            type Duration = Duration;
            type Instant = Instant;

            forward! {
                fn try_lock_for(timeout: Duration) -> bool;
                fn try_lock_until(timeout: Instant) -> bool;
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

/// The raw lock of a [`RwLock`](crate::RwLock).
pub struct RawRwLock(spanlock_sync::RawRwLock);

// SAFETY: each method has the contract of the one that it calls.
unsafe impl lock_api::RawRwLock for RawRwLock {
    const INIT: Self = Self(<spanlock_sync::RawRwLock>::INIT);
    type GuardMarker = Marker;

    forward! {
        fn lock_shared();
        fn try_lock_shared() -> bool;
        fn lock_exclusive();
        fn try_lock_exclusive() -> bool;
        fn is_locked() -> bool;
        fn is_locked_exclusive() -> bool;
        unsafe fn unlock_shared(token);
        unsafe fn unlock_exclusive(token);
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl lock_api::RawRwLockFair for RawRwLock {
    forward! {
        unsafe fn unlock_shared_fair(token);
        unsafe fn unlock_exclusive_fair(token);
        unsafe fn bump_shared(&mut token);
        unsafe fn bump_exclusive(&mut token);
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl lock_api::RawRwLockDowngrade for RawRwLock {
    forward! {
        unsafe fn downgrade(token);
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl lock_api::RawRwLockTimed for RawRwLock {
    type Duration = Duration;
    type Instant = Instant;

    forward! {
        fn try_lock_shared_for(timeout: Duration) -> bool;
        fn try_lock_shared_until(timeout: Instant) -> bool;
        fn try_lock_exclusive_for(timeout: Duration) -> bool;
        fn try_lock_exclusive_until(timeout: Instant) -> bool;
    }
}

// SAFETY: the recursive view is the same lock, and its read holds end in `unlock_shared` too.
unsafe impl lock_api::RawRwLockRecursive for RawRwLock {
    forward! {
        fn lock_shared_recursive() as as_recursive => lock_shared;
        fn try_lock_shared_recursive() -> bool as as_recursive => try_lock_shared;
    }
}

// SAFETY: as for `RawRwLockRecursive`.
unsafe impl lock_api::RawRwLockRecursiveTimed for RawRwLock {
    forward! {
        fn try_lock_shared_recursive_for(timeout: Duration) -> bool
            as as_recursive => try_lock_shared_for;
        fn try_lock_shared_recursive_until(timeout: Instant) -> bool
            as as_recursive => try_lock_shared_until;
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl lock_api::RawRwLockUpgrade for RawRwLock {
    forward! {
        fn lock_upgradable();
        fn try_lock_upgradable() -> bool;
        unsafe fn unlock_upgradable(token);
        unsafe fn upgrade(token);
        unsafe fn try_upgrade(token) -> bool;
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl lock_api::RawRwLockUpgradeFair for RawRwLock {
    forward! {
        unsafe fn unlock_upgradable_fair(token);
        unsafe fn bump_upgradable(&mut token);
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl lock_api::RawRwLockUpgradeDowngrade for RawRwLock {
    forward! {
        unsafe fn downgrade_upgradable(token);
        unsafe fn downgrade_to_upgradable(token);
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl lock_api::RawRwLockUpgradeTimed for RawRwLock {
    forward! {
        fn try_lock_upgradable_for(timeout: Duration) -> bool;
        fn try_lock_upgradable_until(timeout: Instant) -> bool;
        unsafe fn try_upgrade_for(token, timeout: Duration) -> bool;
        unsafe fn try_upgrade_until(token, timeout: Instant) -> bool;
    }
}

/// Tells a [`ReentrantMutex`](crate::ReentrantMutex) which thread is calling.
pub struct RawThreadId;

// SAFETY: the ids are those of an implementation with the same contract.
unsafe impl lock_api::GetThreadId for RawThreadId {
    const INIT: Self = Self;

    #[inline]
    fn nonzero_thread_id(&self) -> NonZeroUsize {
        spanlock_sync::RawThreadId::INIT.nonzero_thread_id()
    }
}
