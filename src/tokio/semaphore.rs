//! The async semaphore and its permits.

use std::fmt;
use std::sync::Arc;

use super::raw::{Held, Lock, RawLock};
use super::request::{LockType, Mode, Request};
use super::{AcquireError, TryAcquireError, blocking};

/// [`tokio::sync::Semaphore`], with its contention in the profiles and the live view.
///
/// A wait is blamed on the permit whose drop ends it. While no permit is held, waiting is no
/// contention: a worker that is idle until [`add_permits`](Self::add_permits) is in neither profile.
pub struct Semaphore {
    raw: RawLock,
}

impl Lock for Semaphore {
    #[inline]
    fn raw(&self) -> &RawLock {
        &self.raw
    }
}

#[inline]
#[track_caller]
fn request(permits: u32) -> Request {
    Request::new(Mode::Permits(permits as usize), permits)
}

impl Semaphore {
    /// The most permits that a semaphore can have. Making or adding more panics.
    pub const MAX_PERMITS: usize = tokio::sync::Semaphore::MAX_PERMITS;

    /// A semaphore with `permits` free.
    #[track_caller]
    pub fn new(permits: usize) -> Self {
        Self {
            raw: RawLock::new(LockType::Semaphore, permits),
        }
    }

    /// As [`new`](Self::new), for a `static`.
    pub const fn const_new(permits: usize) -> Self {
        Self {
            raw: RawLock::const_new(LockType::Semaphore, None, permits),
        }
    }

    /// A semaphore whose samples carry `name` as their `lock` label.
    pub const fn named(name: &'static str, permits: usize) -> Self {
        Self {
            raw: RawLock::const_new(LockType::Semaphore, Some(name), permits),
        }
    }

    /// How many permits are free.
    pub fn available_permits(&self) -> usize {
        self.raw.semaphore().available_permits()
    }

    /// Makes `n` new permits.
    pub fn add_permits(&self, n: usize) {
        self.raw.add_permits(n);
    }

    /// Removes up to `n` free permits, and returns how many it removed.
    pub fn forget_permits(&self, n: usize) -> usize {
        self.raw.semaphore().forget_permits(n)
    }

    /// Fails every waiting and later acquisition. Permits that are held stay valid.
    pub fn close(&self) {
        self.raw.close();
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closed(&self) -> bool {
        self.raw.semaphore().is_closed()
    }

    /// Waits for a permit, or fails once the semaphore is closed. Dropping the future gives up its
    /// place in the queue.
    #[inline]
    #[track_caller]
    pub fn acquire(&self) -> impl Future<Output = Result<SemaphorePermit<'_>, AcquireError>> {
        self.acquire_many(1)
    }

    /// Waits for `n` permits at once. Smaller requests that come later wait behind it.
    #[inline]
    #[track_caller]
    pub fn acquire_many(
        &self,
        n: u32,
    ) -> impl Future<Output = Result<SemaphorePermit<'_>, AcquireError>> {
        Held::acquire(self, request(n), |held| held.map(SemaphorePermit))
    }

    /// Takes a permit if one is free.
    #[inline]
    #[track_caller]
    pub fn try_acquire(&self) -> Result<SemaphorePermit<'_>, TryAcquireError> {
        self.try_acquire_many(1)
    }

    /// Takes `n` permits if that many are free.
    #[inline]
    #[track_caller]
    pub fn try_acquire_many(&self, n: u32) -> Result<SemaphorePermit<'_>, TryAcquireError> {
        Held::try_acquire(self, request(n)).map(SemaphorePermit)
    }

    /// Blocks the thread until it has a permit or the semaphore is closed.
    ///
    /// # Panics
    ///
    /// On a thread that is running async tasks.
    #[track_caller]
    pub fn blocking_acquire(&self) -> Result<SemaphorePermit<'_>, AcquireError> {
        self.blocking_acquire_many(1)
    }

    /// As [`blocking_acquire`](Self::blocking_acquire), for `n` permits at once.
    #[track_caller]
    pub fn blocking_acquire_many(&self, n: u32) -> Result<SemaphorePermit<'_>, AcquireError> {
        blocking::acquire(self, request(n)).map(SemaphorePermit)
    }

    /// As [`acquire`](Self::acquire), for a permit that keeps the semaphore alive.
    #[inline]
    #[track_caller]
    pub fn acquire_owned(
        self: Arc<Self>,
    ) -> impl Future<Output = Result<OwnedSemaphorePermit, AcquireError>> {
        self.acquire_many_owned(1)
    }

    /// As [`acquire_many`](Self::acquire_many), for a permit that keeps the semaphore alive.
    #[inline]
    #[track_caller]
    pub fn acquire_many_owned(
        self: Arc<Self>,
        n: u32,
    ) -> impl Future<Output = Result<OwnedSemaphorePermit, AcquireError>> {
        Held::acquire(self, request(n), |held| held.map(OwnedSemaphorePermit))
    }

    /// As [`try_acquire`](Self::try_acquire), for a permit that keeps the semaphore alive.
    #[inline]
    #[track_caller]
    pub fn try_acquire_owned(self: Arc<Self>) -> Result<OwnedSemaphorePermit, TryAcquireError> {
        self.try_acquire_many_owned(1)
    }

    /// As [`try_acquire_many`](Self::try_acquire_many), for a permit that keeps the semaphore alive.
    #[inline]
    #[track_caller]
    pub fn try_acquire_many_owned(
        self: Arc<Self>,
        n: u32,
    ) -> Result<OwnedSemaphorePermit, TryAcquireError> {
        Held::try_acquire(self, request(n)).map(OwnedSemaphorePermit)
    }

    /// As [`blocking_acquire`](Self::blocking_acquire), for a permit that keeps the semaphore alive.
    #[track_caller]
    pub fn blocking_acquire_owned(self: Arc<Self>) -> Result<OwnedSemaphorePermit, AcquireError> {
        self.blocking_acquire_many_owned(1)
    }

    /// As [`blocking_acquire_many`](Self::blocking_acquire_many), for a permit that keeps
    /// the semaphore alive.
    #[track_caller]
    pub fn blocking_acquire_many_owned(
        self: Arc<Self>,
        n: u32,
    ) -> Result<OwnedSemaphorePermit, AcquireError> {
        blocking::acquire(self, request(n)).map(OwnedSemaphorePermit)
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Semaphore")
            .field("permits", &self.available_permits())
            .finish()
    }
}

/// Permits of a [`Semaphore`], which go back to it when this is dropped.
#[clippy::has_significant_drop]
#[must_use = "the permits go back as soon as this is dropped"]
pub struct SemaphorePermit<'a>(Held<&'a Semaphore>);

/// A [`SemaphorePermit`] that keeps its semaphore alive.
#[clippy::has_significant_drop]
#[must_use = "the permits go back as soon as this is dropped"]
pub struct OwnedSemaphorePermit(Held<Arc<Semaphore>>);

macro_rules! permit_methods {
    ($permit:ident $(<$life:lifetime>)?, $semaphore:ty) => {
        impl $permit $(<$life>)? {
            /// Keeps these permits from the semaphore for good.
            pub fn forget(mut self) {
                self.0.forget();
            }

            /// Takes over the permits of `other`.
            ///
            /// # Panics
            ///
            /// If they belong to another semaphore.
            #[track_caller]
            pub fn merge(&mut self, other: Self) {
                self.0.merge(other.0);
            }

            /// Moves `n` of the permits into a value of their own, if there are that many.
            #[track_caller]
            pub fn split(&mut self, n: usize) -> Option<Self> {
                self.0.split(n).map(Self)
            }

            /// The semaphore that the permits belong to.
            pub fn semaphore(&self) -> &$semaphore {
                self.0.lock()
            }

            /// How many permits this holds.
            pub fn num_permits(&self) -> usize {
                self.0.permits()
            }
        }

        impl fmt::Debug for $permit $(<$life>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($permit))
                    .field("sem", self.semaphore())
                    .field("permits", &self.num_permits())
                    .finish()
            }
        }
    };
}

permit_methods!(SemaphorePermit<'_>, Semaphore);
permit_methods!(OwnedSemaphorePermit, Arc<Semaphore>);
