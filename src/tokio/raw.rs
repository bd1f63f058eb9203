//! What the three locks share: taking permits from tokio's semaphore and giving them back.

use std::future::poll_fn;
use std::marker::PhantomPinned;
use std::mem;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::{AcquireError, Semaphore, TryAcquireError};
use tokio::task::coop;

use super::request::{LockType, Mode, Request};
use super::tracker::{SlotId, Task, Tracker, current_task, known_task};

/// One of tokio's semaphores, and a tracker for it. A mutex has one permit, a reader takes one of
/// many, and a writer takes all.
pub(super) struct RawLock {
    semaphore: Semaphore,
    tracker: Tracker,
}

impl RawLock {
    #[track_caller]
    pub fn new(lock_type: LockType, permits: usize) -> Self {
        Self {
            semaphore: Semaphore::new(permits),
            tracker: Tracker::new(lock_type, None),
        }
    }

    spanlock_base::const_fn! {
        pub fn const_new(lock_type: LockType, name: Option<&'static str>, permits: usize) -> Self {
            let semaphore = Semaphore::const_new(permits);
            Self { semaphore, tracker: Tracker::new(lock_type, name) }
        }
    }

    /// For calls that admit no waiter. The others must go through the tracker.
    pub fn semaphore(&self) -> &Semaphore {
        &self.semaphore
    }

    pub fn add_permits(&self, permits: usize) {
        self.tracker
            .without_holder(|| self.semaphore.add_permits(permits));
    }

    pub fn close(&self) {
        self.tracker.without_holder(|| self.semaphore.close());
    }

    #[inline]
    pub fn try_take(&self, request: Request) -> Result<(), TryAcquireError> {
        // This cannot jump the queue: tokio keeps no permit back while anyone waits.
        self.semaphore
            .try_acquire_many(request.permits)
            .map(mem::forget)
    }

    /// Queues for the permits, which are the caller's to return once this completes.
    pub async fn take(&self, request: Request) -> Result<(), AcquireError> {
        // Unconstrained, so that the only wake-up is the one that ends the wait.
        let queued = coop::unconstrained(self.semaphore.acquire_many(request.permits));
        self.tracker.wait(request, queued).await.map(mem::forget)
    }
}

/// Counts an acquisition against the task's turn, which keeps it from starving its neighbours.
#[inline]
fn spend_budget(context: &mut Context<'_>) -> Poll<()> {
    // Dropping tokio's guard would refund it.
    coop::poll_proceed(context).map(mem::forget)
}

/// As `poll_fn`, but always inlined: a guard that is returned through memory stalls its reader.
#[inline(always)]
fn inlined<T>(poll: impl FnMut(&mut Context<'_>) -> Poll<T>) -> impl Future<Output = T> {
    /// tokio's futures are not `Unpin`, and users must not come to rely on ours being so.
    struct Inlined<F>(F, PhantomPinned);

    impl<T, F: FnMut(&mut Context<'_>) -> Poll<T>> Future for Inlined<F> {
        type Output = T;

        #[inline(always)]
        fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
            // SAFETY: the closure is only called, and nothing is moved out of `self`.
            unsafe { self.get_unchecked_mut() }.0(context)
        }
    }

    Inlined(poll, PhantomPinned)
}

/// A way to reach a raw lock: a reference to a lock, or an `Arc` of one.
pub(super) trait Lock {
    fn raw(&self) -> &RawLock;
}

impl Lock for RawLock {
    #[inline]
    fn raw(&self) -> &RawLock {
        self
    }
}

impl<L: Lock + ?Sized> Lock for &L {
    #[inline]
    fn raw(&self) -> &RawLock {
        L::raw(self)
    }
}

impl<L: Lock + ?Sized> Lock for Arc<L> {
    #[inline]
    fn raw(&self) -> &RawLock {
        L::raw(self)
    }
}

/// A hold: permits of `lock`, which go back when this is dropped.
pub(super) struct Held<L: Lock> {
    lock: L,
    permits: usize,
    slot: SlotId,
}

impl<L: Lock> Held<L> {
    /// Takes charge of permits that were just taken for `request`, in a call that may wait.
    #[inline(always)]
    pub fn adopt(lock: L, request: Request) -> Self {
        Self::adopt_for(current_task(), lock, request)
    }

    #[inline(always)]
    fn adopt_for(task: Task, lock: L, request: Request) -> Self {
        let slot = lock
            .raw()
            .tracker
            .list(request.mode, request.location, task);
        Self {
            lock,
            permits: request.permits as usize,
            slot,
        }
    }

    #[inline]
    pub fn try_acquire(lock: L, request: Request) -> Result<Self, TryAcquireError> {
        lock.raw().try_take(request)?;
        Ok(Self::adopt_for(known_task(), lock, request))
    }

    /// Takes the permits, waiting if need be, and has `finish` make the caller's result.
    ///
    /// This is no `async fn`, so that the first poll inlines into the caller and the future stays
    /// small: only a wait needs much state, and that is boxed.
    #[inline]
    pub fn acquire<G>(
        lock: L,
        request: Request,
        finish: impl Fn(Result<Self, AcquireError>) -> G,
    ) -> impl Future<Output = G> {
        let mut start = Some(lock);
        let mut rest = None;
        inlined(
            #[inline(always)]
            move |context| {
                if let Some(lock) = start.take() {
                    let progress = if lock.raw().try_take(request).is_ok() {
                        let held = Self::adopt(lock, request);
                        if spend_budget(context).is_ready() {
                            return Poll::Ready(finish(Ok(held)));
                        }
                        Ok(held)
                    } else {
                        Err(lock)
                    };
                    rest = Some(Self::acquire_slowly(progress, request));
                }
                let rest = rest.as_mut().expect("polled after completion");
                rest.as_mut().poll(context).map(&finish)
            },
        )
    }

    #[cold]
    fn acquire_slowly(
        progress: Result<Self, L>,
        request: Request,
    ) -> Pin<Box<impl Future<Output = Result<Self, AcquireError>>>> {
        Box::pin(async move {
            let held = match progress {
                Ok(held) => held,
                Err(lock) => {
                    lock.raw().take(request).await?;
                    Self::adopt(lock, request)
                }
            };
            // As with tokio's locks, a task that has used up its turn yields, holding the lock.
            poll_fn(|context| {
                let turn = spend_budget(context);
                held.lock
                    .raw()
                    .tracker
                    .set_unpolled(held.slot, turn.is_pending());
                turn
            })
            .await;
            Ok(held)
        })
    }

    #[inline]
    pub fn lock(&self) -> &L {
        &self.lock
    }

    #[inline]
    pub fn permits(&self) -> usize {
        self.permits
    }

    /// Empties this hold without returning its permits.
    #[inline]
    fn disarm(&mut self) -> (usize, SlotId) {
        (
            mem::take(&mut self.permits),
            mem::replace(&mut self.slot, SlotId::UNLISTED),
        )
    }

    /// Turns a writer's hold into a reader's.
    #[inline(always)]
    pub fn downgrade(mut self) -> Self {
        let RawLock { semaphore, tracker } = self.lock.raw();
        let spare = mem::replace(&mut self.permits, 1) - 1;
        tracker.relist(self.slot, Mode::Shared);
        tracker.release(SlotId::UNLISTED, semaphore, spare);
        self
    }

    /// Ends the hold and keeps its permits from the semaphore for good.
    pub fn forget(&mut self) -> usize {
        let (permits, slot) = self.disarm();
        self.lock.raw().tracker.forget(slot);
        permits
    }

    #[track_caller]
    pub fn merge(&mut self, mut other: Self) {
        let same = std::ptr::eq(self.lock.raw(), other.lock.raw());
        assert!(same, "merging permits from different semaphore instances");
        let sum = self.permits.checked_add(other.permits);
        let sum = sum.expect("number of permits overflowed");
        if self.permits == 0 {
            mem::swap(self, &mut other);
        }
        other.forget();
        self.resize(sum);
    }

    #[track_caller]
    pub fn split(&mut self, permits: usize) -> Option<Self>
    where
        L: Clone,
    {
        let rest = self.permits.checked_sub(permits)?;
        let slot =
            self.lock
                .raw()
                .tracker
                .list(Mode::Permits(permits), Location::caller(), known_task());
        self.resize(rest);
        Some(Self {
            lock: self.lock.clone(),
            permits,
            slot,
        })
    }

    fn resize(&mut self, permits: usize) {
        if permits == 0 {
            self.forget();
        } else {
            self.permits = permits;
            self.lock
                .raw()
                .tracker
                .relist(self.slot, Mode::Permits(permits));
        }
    }
}

impl<'a, L: Lock + ?Sized> Held<&'a L> {
    /// The same hold, for a guard whose type does not name the lock's.
    #[inline]
    pub fn erase(mut self) -> Held<&'a RawLock> {
        let (permits, slot) = self.disarm();
        Held {
            lock: L::raw(self.lock),
            permits,
            slot,
        }
    }
}

impl<L: Lock> Drop for Held<L> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.permits > 0 {
            let RawLock { semaphore, tracker } = self.lock.raw();
            tracker.release(self.slot, semaphore, self.permits);
        }
    }
}
