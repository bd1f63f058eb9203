//! Async locks with the signatures of [`tokio::sync`], profiled like the thread locks.
//!
//! ```
//! use spanlock::tokio::Mutex;
//!
//! static JOBS: Mutex<Vec<u32>> = Mutex::named("jobs", Vec::new());
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! JOBS.lock().await.push(7);
//! # assert_eq!(*JOBS.lock().await, [7]);
//! # }
//! ```
//!
//! Queueing and waking are tokio's, so the locks are first come, first served, and dropping a
//! future that waits for one costs it only its place in the queue.

// All three locks are a `RawLock`: one of tokio's semaphores, and a tracker for it.
//
// - A *hold* is the permits that one guard owns. It is listed in a *slot* for the live view.
// - A *waiter* is a future in the semaphore's queue. A release *admits* it, after which it is
//   *waking* until it is next polled.
// - The *account* knows how much waiting nobody has been charged for yet.
//
// One contended unlock: the guard's `Held` (raw.rs) vacates its slot (tracker/holders.rs) and
// returns its permits. tokio wakes the first waiter through the waker that we gave it
// (tracker/wait.rs). That runs on the releasing thread, so it settles the account
// (tracker/account.rs) at the moment of admission, and leaves the sum for the release to record
// with its own stack (tracker/mod.rs).

#[cfg(all(test, feature = "profile"))]
mod accounting_tests;
mod blocking;
mod guard;
#[cfg(feature = "profile")]
mod live;
mod mutex;
mod raw;
#[cfg(feature = "profile")]
#[cfg_attr(test, path = "fake_recorder.rs")]
mod recorder;
mod request;
mod rwlock;
mod semaphore;
#[cfg_attr(not(feature = "profile"), path = "untracked.rs")]
mod tracker;

#[cfg(feature = "profile")]
pub(crate) use live::waited_locks;
pub use mutex::{MappedMutexGuard, Mutex, MutexGuard, OwnedMappedMutexGuard, OwnedMutexGuard};
pub use rwlock::{
    OwnedRwLockMappedWriteGuard, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock,
    RwLockMappedWriteGuard, RwLockReadGuard, RwLockWriteGuard,
};
pub use semaphore::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
pub use tokio::sync::{AcquireError, TryAcquireError, TryLockError};

#[cfg(feature = "profile")]
spanlock_base::shim!();
