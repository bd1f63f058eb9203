//! What `Mutex` and `RwLock`, and their guards, have in common.

use tokio::sync::{AcquireError, TryLockError};

/// Defines the six methods that take a lock in one mode: waiting, blocking or trying, for a guard that
/// borrows the lock or one that keeps it alive. The method `$request` says what they ask for.
macro_rules! acquiring {
    (
        $access:literal, $request:ident => $guard:ident, $owned_guard:ident;
        $wait:ident, $wait_owned:ident, $block:ident, $block_owned:ident, $try:ident, $try_owned:ident
    ) => {
        #[doc = concat!("Waits for ", $access, ". Dropping the future gives up its place in the queue.")]
        #[inline]
        #[track_caller]
        pub fn $wait(&self) -> impl Future<Output = $guard<'_, T>> {
            Held::acquire(self, self.$request(), |held| $guard::new(guard::never_closed(held)))
        }

        #[doc = concat!("As [`Self::", stringify!($wait), "`], for a guard that keeps the lock alive.")]
        #[inline]
        #[track_caller]
        pub fn $wait_owned(self: Arc<Self>) -> impl Future<Output = $owned_guard<T>> {
            let request = self.$request();
            Held::acquire(self, request, |held| $owned_guard::new(guard::never_closed(held)))
        }

        #[doc = concat!("Blocks the thread until it has ", $access, ".")]
        ///
        /// # Panics
        ///
        /// On a thread that is running async tasks.
        #[track_caller]
        pub fn $block(&self) -> $guard<'_, T> {
            $guard::new(guard::never_closed(blocking::acquire(self, self.$request())))
        }

        #[doc = concat!("As [`Self::", stringify!($block), "`], for a guard that keeps the lock alive.")]
        #[track_caller]
        pub fn $block_owned(self: Arc<Self>) -> $owned_guard<T> {
            let request = self.$request();
            $owned_guard::new(guard::never_closed(blocking::acquire(self, request)))
        }

        #[doc = concat!("Takes ", $access, " if that needs no wait, for a holder or behind a waiter.")]
        #[inline]
        #[track_caller]
        pub fn $try(&self) -> Result<$guard<'_, T>, TryLockError> {
            let held = Held::try_acquire(self, self.$request());
            held.map($guard::new).map_err(|_| guard::would_block())
        }

        #[doc = concat!("As [`Self::", stringify!($try), "`], for a guard that keeps the lock alive.")]
        #[inline]
        #[track_caller]
        pub fn $try_owned(self: Arc<Self>) -> Result<$owned_guard<T>, TryLockError> {
            let request = self.$request();
            let held = Held::try_acquire(self, request);
            held.map($owned_guard::new).map_err(|_| guard::would_block())
        }
    };
}

#[inline]
pub(super) fn never_closed<T>(outcome: Result<T, AcquireError>) -> T {
    outcome.unwrap_or_else(|_| unreachable!("nothing closes a lock's semaphore"))
}

/// tokio's own error, so that code which names it still compiles. Only a failure can make one.
pub(super) fn would_block() -> TryLockError {
    static LOCKED_FOR_GOOD: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    loop {
        match LOCKED_FOR_GOOD.try_lock() {
            Ok(guard) => std::mem::forget(guard),
            Err(error) => return error,
        }
    }
}

/// Implements `Deref`, `Debug` and `Display`, and after `mut` also `DerefMut`, for a guard whose
/// `data` field points at what its hold protects.
macro_rules! deref_to_data {
    (mut [$($generics:tt)*] $guard:ty => $target:ident) => {
        deref_to_data!([$($generics)*] $guard => $target);

        impl<$($generics)*> std::ops::DerefMut for $guard {
            #[inline]
            fn deref_mut(&mut self) -> &mut $target {
                // SAFETY: the guard's hold is exclusive and keeps the data alive, and the guard is
                // borrowed mutably for as long as the result.
                unsafe { &mut *self.data }
            }
        }
    };
    ([$($generics:tt)*] $guard:ty => $target:ident) => {
        impl<$($generics)*> std::ops::Deref for $guard {
            type Target = $target;

            #[inline]
            fn deref(&self) -> &$target {
                // SAFETY: the guard's hold keeps the data alive and other writers out, and the
                // guard is borrowed for as long as the result.
                unsafe { &*self.data }
            }
        }

        impl<$($generics)*> std::fmt::Debug for $guard where $target: std::fmt::Debug {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                $target::fmt(self, f)
            }
        }

        impl<$($generics)*> std::fmt::Display for $guard where $target: std::fmt::Display {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                $target::fmt(self, f)
            }
        }
    };
}

/// Defines a pair of methods that narrow a guard, `$this`, to a `$part` of its data. `$build` makes
/// the new guard from it and from `$data`, which points at the part. The type parameters are `F` and
/// `$part`, in the order that tokio's method has them.
macro_rules! narrowing {
    (
        $(#[$doc:meta])*
        $map:ident, $try_map:ident <$first:ident, $second:ident>: (&$($mut:ident)?) $whole:ident => $part:ident, $narrowed:ty,
        |$this:ident, $data:ident| $build:expr
    ) => {
        $(#[$doc])*
        #[inline]
        pub fn $map<$first, $second>($($mut)? $this: Self, f: F) -> $narrowed
        where
            $part: ?Sized,
            F: FnOnce(&$($mut)? $whole) -> &$($mut)? $part,
        {
            let $data = f(&$($mut)? $this) as _;
            $build
        }

        #[doc = concat!("As [`", stringify!($map), "`](Self::", stringify!($map), "), but ")]
        /// gives the guard back as it was if `f` returns `None`.
        #[inline]
        pub fn $try_map<$first, $second>($($mut)? $this: Self, f: F) -> Result<$narrowed, Self>
        where
            $part: ?Sized,
            F: FnOnce(&$($mut)? $whole) -> Option<&$($mut)? $part>,
        {
            let $data = match f(&$($mut)? $this) {
                Some(part) => part as _,
                None => return Err($this),
            };
            Ok($build)
        }
    };
}

pub(super) use {acquiring, deref_to_data, narrowing};

/// Formats a lock as tokio does: with its data, unless it is locked.
pub(super) fn debug_lock(
    f: &mut std::fmt::Formatter<'_>,
    name: &str,
    guard: Result<impl std::fmt::Debug, TryLockError>,
) -> std::fmt::Result {
    match guard {
        Ok(data) => f.debug_struct(name).field("data", &data).finish(),
        Err(_) => f
            .debug_struct(name)
            .field("data", &format_args!("<locked>"))
            .finish(),
    }
}
