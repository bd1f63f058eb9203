//! spanlock's raw locks, with the guard token that the `send_guard` feature chooses.
//!
//! Tokens are empty, so one kind is exchanged for the other at each call.

use std::time::{Duration, Instant};

use lock_api::GuardNoSend;

#[cfg(feature = "send_guard")]
type Token = lock_api::GuardSend;
#[cfg(not(feature = "send_guard"))]
type Token = GuardNoSend;

/// A result of spanlock's locks, with this crate's token in place of theirs.
trait Exchange {
    type Ours;

    fn exchange(self) -> Self::Ours;
}

macro_rules! exchanges {
    ($($theirs:ty => $ours:ty: $convert:expr;)*) => {$(
        impl Exchange for $theirs {
            type Ours = $ours;

            #[inline]
            fn exchange(self) -> $ours {
                $convert(self)
            }
        }
    )*};
}

exchanges! {
    () => (): |()| ();
    bool => bool: |answer| answer;
    GuardNoSend => Token: |_| Token::new();
    Option<GuardNoSend> => Option<Token>: |taken: Self| taken.map(Exchange::exchange);
    Result<GuardNoSend, GuardNoSend> => Result<Token, Token>:
        |upgraded: Self| upgraded.map(Exchange::exchange).map_err(Exchange::exchange);
}

/// Implements methods by calling their namesakes. The unsafe ones need the lock held.
macro_rules! forward {
    () => {};
    (fn $name:ident($($arg:ident: $type:ty)?) -> $out:ty; $($rest:tt)*) => {
        #[inline]
        #[track_caller]
        fn $name(&self $(, $arg: $type)?) -> $out {
            #[cfg(feature = "deadlock_detection")]
            spanlock_deadlock::note_thread();
            self.0.$name($($arg)?).exchange()
        }
        forward!($($rest)*);
    };
    (unsafe fn $name:ident($(&$mut:ident)? Token $(, $arg:ident: $type:ty)?) $(-> $out:ty)?; $($rest:tt)*) => {
        #[inline]
        #[track_caller]
        unsafe fn $name(&self, _: $(&$mut)? Token $(, $arg: $type)?) $(-> $out)? {
            // SAFETY: the caller's token shows the hold that the new one stands for. spanlock's
            // locks may be released on any thread.
            unsafe { self.0.$name($(&$mut)? GuardNoSend::new() $(, $arg)?) }.exchange()
        }
        forward!($($rest)*);
    };
}

macro_rules! raw_mutex {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        pub struct $name(spanlock_sync::$name);

        // SAFETY: each method has the contract of the one that it calls.
        unsafe impl lock_api::RawMutex for $name {
            const INIT: Self = Self(lock_api::RawMutex::INIT);
            type Guard = Token;

            forward! {
                fn lock() -> Token;
                fn try_lock() -> Option<Token>;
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
                fn try_lock_for(timeout: Duration) -> Option<Token>;
                fn try_lock_until(timeout: Instant) -> Option<Token>;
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

/// The raw lock of a [`RwLock`](crate::RwLock) or a [`RecursiveRwLock`](crate::RecursiveRwLock).
pub struct RawRwLock<const RECURSIVE: bool = false>(spanlock_sync::RawRwLock<RECURSIVE>);

// SAFETY: each method has the contract of the one that it calls.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLock for RawRwLock<RECURSIVE> {
    const INIT: Self = Self(lock_api::RawRwLock::INIT);
    type SharedGuard = Token;
    type ExclusiveGuard = Token;

    forward! {
        fn lock_shared() -> Token;
        fn try_lock_shared() -> Option<Token>;
        fn lock_exclusive() -> Token;
        fn try_lock_exclusive() -> Option<Token>;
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
        fn try_lock_shared_for(timeout: Duration) -> Option<Token>;
        fn try_lock_shared_until(timeout: Instant) -> Option<Token>;
        fn try_lock_exclusive_for(timeout: Duration) -> Option<Token>;
        fn try_lock_exclusive_until(timeout: Instant) -> Option<Token>;
    }
}

// SAFETY: as for `RawRwLock`.
unsafe impl<const RECURSIVE: bool> lock_api::RawRwLockUpgrade for RawRwLock<RECURSIVE> {
    type UpgradableGuard = Token;

    forward! {
        fn lock_upgradable() -> Token;
        fn try_lock_upgradable() -> Option<Token>;
        unsafe fn unlock_upgradable(Token);
        unsafe fn upgrade(Token) -> Token;
        unsafe fn try_upgrade(Token) -> Result<Token, Token>;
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
        fn try_lock_upgradable_for(timeout: Duration) -> Option<Token>;
        fn try_lock_upgradable_until(timeout: Instant) -> Option<Token>;
        unsafe fn try_upgrade_for(Token, timeout: Duration) -> Result<Token, Token>;
        unsafe fn try_upgrade_until(Token, timeout: Instant) -> Result<Token, Token>;
    }
}

/// The raw form of a [`Condvar`](crate::Condvar).
pub struct RawCondvar(spanlock_sync::RawCondvar);

// SAFETY: each method has the contract of the one that it calls.
unsafe impl lock_api::RawCondvar for RawCondvar {
    const INIT: Self = Self(lock_api::RawCondvar::INIT);
    type RawMutex = RawMutex;

    #[inline]
    #[track_caller]
    unsafe fn wait(&self, mutex: &RawMutex, _: &mut Token) {
        // SAFETY: the caller's token shows that it holds the mutex.
        unsafe { self.0.wait(&mutex.0, &mut GuardNoSend::new()) }
    }

    #[inline]
    fn notify_one(&self) -> bool {
        self.0.notify_one()
    }

    #[inline]
    fn notify_all(&self) -> usize {
        self.0.notify_all()
    }
}

// SAFETY: as for `RawCondvar`.
unsafe impl lock_api::RawCondvarTimed for RawCondvar {
    fn checked_duration_to_instant(timeout: &Duration) -> Option<Instant> {
        Instant::now().checked_add(*timeout)
    }

    #[inline]
    #[track_caller]
    unsafe fn wait_until(&self, mutex: &RawMutex, _: &mut Token, deadline: &Instant) -> bool {
        // SAFETY: the caller's token shows that it holds the mutex.
        unsafe {
            self.0
                .wait_until(&mutex.0, &mut GuardNoSend::new(), deadline)
        }
    }
}
