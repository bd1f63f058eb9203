//! Waiting for an async lock on a thread that runs no tasks.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Context, Poll, Wake, Waker};

use spanlock_base::futex;
use tokio::sync::AcquireError;

use super::raw::{Held, Lock, RawLock};
use super::request::Request;

/// Blocks until `request` is granted. Panics on a thread that drives tasks, even if the lock is
/// free, so that the mistake shows before it deadlocks.
#[track_caller]
pub(super) fn acquire<L: Lock>(lock: L, request: Request) -> Result<Held<L>, AcquireError> {
    // Only tokio knows whether this thread may block. Asking it for no permits never waits.
    drop(lock.raw().semaphore().blocking_acquire_many(0)?);
    if lock.raw().try_take(request).is_err() {
        wait(lock.raw(), request)?;
    }
    Ok(Held::adopt(lock, request))
}

#[cold]
fn wait(raw: &RawLock, request: Request) -> Result<(), AcquireError> {
    /// One once it is woken. `Thread::unpark` needs `thread::current`, which can panic.
    struct Unpark(AtomicU32);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.store(1, Release);
            futex::wake(&self.0);
        }
    }

    let woken = Arc::new(Unpark(AtomicU32::new(0)));
    let waker = Waker::from(Arc::clone(&woken));
    let mut taking = pin!(raw.take(request));
    loop {
        match taking.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(outcome) => return outcome,
            Poll::Pending => {
                // Acquire: pairs with the Release in `wake`.
                while woken.0.swap(0, Acquire) == 0 {
                    futex::wait(&woken.0, 0, None);
                }
            }
        }
    }
}
