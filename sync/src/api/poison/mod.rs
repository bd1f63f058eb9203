//! The locks of [`std::sync`], with its signatures and its poisoning, profiled like the others.
//!
//! Changing `use std::sync::Mutex` to `use spanlock::poison::Mutex` is the whole move, unless another
//! crate asks for std's type. The error types are std's own.

/// What `Mutex` and `RwLock` have in common. Each has the fields `poison` and `inner`.
macro_rules! poisoning_lock {
    ($lock:ident, $raw:ident, $try_peek:ident) => {
        impl<T> $lock<T> {
            /// An unlocked lock.
            #[inline]
            pub const fn new(value: T) -> Self {
                Self {
                    poison: Poison::new(),
                    inner: crate::$lock::new(value),
                }
            }

            /// An unlocked lock with a name, which is the `lock` label of its samples and what the
            /// live view calls it.
            ///
            /// # Panics
            /// If the name is 64 KiB or longer.
            #[track_caller]
            pub const fn named(name: &'static str, value: T) -> Self {
                let inner = crate::$lock::from_raw(crate::$raw::named(name), value);
                Self {
                    poison: Poison::new(),
                    inner,
                }
            }

            /// The value. It comes inside an error if the lock is poisoned.
            pub fn into_inner(self) -> LockResult<T> {
                self.poison.check(self.inner.into_inner())
            }
        }

        impl<T: ?Sized> $lock<T> {
            /// Whether a thread has panicked while it had exclusive access.
            #[inline]
            pub fn is_poisoned(&self) -> bool {
                self.poison.is_set()
            }

            /// Declares the value sound again after a panic.
            #[inline]
            pub fn clear_poison(&self) {
                self.poison.clear();
            }

            /// The value, without locking. It comes inside an error if the lock is poisoned.
            pub fn get_mut(&mut self) -> LockResult<&mut T> {
                self.poison.check(self.inner.get_mut())
            }
        }

        impl<T: ?Sized> std::panic::UnwindSafe for $lock<T> {}
        impl<T: ?Sized> std::panic::RefUnwindSafe for $lock<T> {}

        impl<T: Default> Default for $lock<T> {
            fn default() -> Self {
                Self::new(T::default())
            }
        }

        impl<T> From<T> for $lock<T> {
            fn from(value: T) -> Self {
                Self::new(value)
            }
        }

        impl<T: ?Sized + std::fmt::Debug> std::fmt::Debug for $lock<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut out = f.debug_struct(stringify!($lock));
                match self.inner.$try_peek() {
                    Some(value) => out.field("data", &&*value),
                    None => out.field("data", &format_args!("<locked>")),
                };
                out.field("poisoned", &self.is_poisoned())
                    .finish_non_exhaustive()
            }
        }
    };
}

/// Makes a guard stand for the value behind its field `inner`.
macro_rules! guard {
    ($guard:ident) => {
        impl<T: ?Sized> std::ops::Deref for $guard<'_, T> {
            type Target = T;

            #[inline]
            fn deref(&self) -> &T {
                &self.inner
            }
        }

        // SAFETY: a shared reference to the guard gives only one to the value, never to the lock.
        unsafe impl<T: ?Sized + Sync> Sync for $guard<'_, T> {}
        impl<T: ?Sized> std::panic::UnwindSafe for $guard<'_, T> {}
        impl<T: ?Sized> std::panic::RefUnwindSafe for $guard<'_, T> {}

        guard!($guard shows Debug);
        guard!($guard shows Display);
    };
    ($guard:ident shows $format:ident) => {
        impl<T: ?Sized + std::fmt::$format> std::fmt::$format for $guard<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::$format::fmt(&**self, f)
            }
        }
    };
    (mut $guard:ident) => {
        guard!($guard);

        impl<T: ?Sized> std::ops::DerefMut for $guard<'_, T> {
            #[inline]
            fn deref_mut(&mut self) -> &mut T {
                &mut self.inner
            }
        }
    };
}

mod condvar;
mod mutex;
mod rwlock;
#[cfg(feature = "serde")]
mod serde;

pub use condvar::{Condvar, WaitTimeoutResult};
pub use mutex::{Mutex, MutexGuard};
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use std::sync::{LockResult, PoisonError, TryLockError, TryLockResult};

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Whether a lock is poisoned. The lock itself orders the accesses that matter.
struct Poison(AtomicBool);

impl Poison {
    const fn new() -> Poison {
        Poison(AtomicBool::new(false))
    }

    #[inline]
    fn is_set(&self) -> bool {
        self.0.load(Relaxed)
    }

    #[inline]
    fn clear(&self) {
        self.0.store(false, Relaxed);
    }

    #[inline]
    fn check<T>(&self, value: T) -> LockResult<T> {
        if self.is_set() {
            Err(PoisonError::new(value))
        } else {
            Ok(value)
        }
    }

    #[inline]
    fn watch(&self) -> Watch<'_> {
        Watch {
            poison: self,
            was_panicking: std::thread::panicking(),
        }
    }
}

/// Poisons a lock if a panic begins during its life. It must be dropped before the unlock, and so
/// comes first among a guard's fields.
struct Watch<'a> {
    poison: &'a Poison,
    was_panicking: bool,
}

impl Drop for Watch<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.was_panicking && std::thread::panicking() {
            self.poison.0.store(true, Relaxed);
        }
    }
}
