//! `Mutex`, `FairMutex` and `ReentrantMutex`.

use super::common::{deadline_after, forward, guard_if};
use crate::lock::Lock;
use crate::state::Mode::Exclusive;
use lock_api::GuardNoSend;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

/// A mutual exclusion lock that records who made whom wait.
///
/// It has the methods of `parking_lot::Mutex`, and like it is not poisoned by a panic. A running
/// thread may take it ahead of sleeping waiters, but only for a bounded time: no waiter starves.
/// [`RawMutex::named`] gives it a name.
pub type Mutex<T> = lock_api::Mutex<RawMutex, T>;
/// Access to the value in a [`Mutex`], which is unlocked on drop.
pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawMutex, T>;
/// A [`MutexGuard`] narrowed to a part of the value.
pub type MappedMutexGuard<'a, T> = lock_api::MappedMutexGuard<'a, RawMutex, T>;

/// A [`Mutex`] whose every unlock is fair: it passes the lock to the longest waiter.
pub type FairMutex<T> = lock_api::Mutex<RawFairMutex, T>;
/// Access to the value in a [`FairMutex`], which is unlocked on drop.
pub type FairMutexGuard<'a, T> = lock_api::MutexGuard<'a, RawFairMutex, T>;
/// A [`FairMutexGuard`] narrowed to a part of the value.
pub type MappedFairMutexGuard<'a, T> = lock_api::MappedMutexGuard<'a, RawFairMutex, T>;

/// A [`Mutex`] that its holder may lock again, and that therefore gives only shared access.
///
/// To name one, use `ReentrantMutex::from_raw(RawMutex::named("log"), RawThreadId, value)`.
pub type ReentrantMutex<T> = lock_api::ReentrantMutex<RawMutex, RawThreadId, T>;
/// Access to the value in a [`ReentrantMutex`], which is unlocked when the last guard is dropped.
pub type ReentrantMutexGuard<'a, T> = lock_api::ReentrantMutexGuard<'a, RawMutex, RawThreadId, T>;
/// A [`ReentrantMutexGuard`] narrowed to a part of the value.
pub type MappedReentrantMutexGuard<'a, T> =
    lock_api::MappedReentrantMutexGuard<'a, RawMutex, RawThreadId, T>;

/// The lock inside a [`Mutex`], for use with [`lock_api`].
pub struct RawMutex(pub(super) Lock<false>);

/// The lock inside a [`FairMutex`], for use with [`lock_api`].
pub struct RawFairMutex(Lock<false>);

/// The two raw mutexes differ only in what a plain unlock does.
macro_rules! raw_mutex {
    ($raw:ident, $unlock:ident) => {
        impl $raw {
            /// An unlocked mutex with a name, to pass to `from_raw`. The name is the `lock` label
            /// of its samples, and what the live view calls it. Many locks may share one.
            ///
            /// # Panics
            /// If the name is 64 KiB or longer.
            #[track_caller]
            pub const fn named(name: &'static str) -> Self {
                Self(Lock::named(name))
            }
        }

        // SAFETY: an exclusive hold of a `Lock` excludes all others, and orders memory as required.
        unsafe impl lock_api::RawMutex for $raw {
            const INIT: Self = Self(Lock::new());

            type Guard = GuardNoSend;

            forward! {
                fn lock(lock) -> GuardNoSend = { lock.lock(Exclusive); GuardNoSend::new() };
                fn try_lock(lock) -> Option<GuardNoSend> = guard_if(lock.try_lock(Exclusive));
                fn is_locked(lock) -> bool = lock.state().is_held();
            }
            forward! {
                unsafe fn unlock(lock, _: GuardNoSend) = lock.$unlock(Exclusive);
            }
        }

        // SAFETY: as for `RawMutex`. `bump` cannot unwind.
        unsafe impl lock_api::RawMutexFair for $raw {
            forward! {
                unsafe fn unlock_fair(lock, _: GuardNoSend) = lock.unlock_fair(Exclusive);
                unsafe fn bump(lock, _: &mut GuardNoSend) = lock.bump(Exclusive);
            }
        }

        // SAFETY: as for `RawMutex`.
        unsafe impl lock_api::RawMutexTimed for $raw {
            type Duration = Duration;
            type Instant = Instant;

            forward! {
                fn try_lock_for(lock, timeout: Duration) -> Option<GuardNoSend> =
                    guard_if(lock.lock_until(Exclusive, || deadline_after(timeout)));
                fn try_lock_until(lock, deadline: Instant) -> Option<GuardNoSend> =
                    guard_if(lock.lock_until(Exclusive, || Some(deadline)));
            }
        }
    };
}

raw_mutex!(RawMutex, unlock);
raw_mutex!(RawFairMutex, unlock_fair);

/// How a [`ReentrantMutex`] tells threads apart.
pub struct RawThreadId;

// SAFETY: no two running threads have the same thread-local at the same address.
unsafe impl lock_api::GetThreadId for RawThreadId {
    const INIT: Self = RawThreadId;

    #[inline]
    fn nonzero_thread_id(&self) -> NonZeroUsize {
        local!(
            static PLACE: u8 = 0;
        );
        PLACE.with(|place| std::ptr::NonNull::from(place).addr())
    }
}
