//! loom models of the async locks: the list of holders, and the accounts under every interleaving.
//!
//! tokio's semaphore runs as it is, so each call into it is one step.
#![cfg(test)]
#![allow(dead_code, unused_imports, reason = "the public types are left out")]

#[path = "../../../src/tokio/gate.rs"]
mod gate;
#[path = "../../../src/tokio/fake_recorder.rs"]
mod recorder;
#[path = "../../../src/tokio/watch/mod.rs"]
mod watch;

mod primitives {
    use std::sync::atomic::Ordering::SeqCst;

    pub(crate) use loom::sync::{Mutex, MutexGuard, atomic};
    pub(crate) use loom::thread_local;

    /// std's, with fences that show loom the ordering that it gives.
    pub(crate) struct OnceLock<T>(std::sync::OnceLock<T>);

    impl<T> OnceLock<T> {
        pub const fn new() -> Self {
            Self(std::sync::OnceLock::new())
        }

        pub fn get(&self) -> Option<&T> {
            self.0.get().inspect(|_| atomic::fence(SeqCst))
        }

        pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
            let value = self.0.get_or_init(make);
            atomic::fence(SeqCst);
            value
        }
    }

    impl<T> Default for OnceLock<T> {
        fn default() -> Self {
            Self::new()
        }
    }
}

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use gate::{Claim, Gate, Held, Kind, Request};
use loom::thread;
use recorder::{at, pass, take_block, take_mutex};
use watch::{Caller, Holders};

/// A holder whose fields all differ from those of any other `number`.
#[track_caller]
fn caller(number: u64, claim: Claim) -> Caller {
    Caller {
        claim,
        location: Location::caller(),
        task: NonZeroU64::new(number),
    }
}

#[test]
fn the_live_view_never_mixes_two_holders() {
    for second_claim in [Claim::Exclusive, Claim::Permits(2)] {
        loom::model(move || {
            let first = caller(1, Claim::Shared);
            let second = caller(2, second_claim);
            let holders = Arc::new(Holders::default());
            let view = Arc::clone(&holders);
            let reader = thread::spawn(move || {
                for (seen, _) in view.read() {
                    assert!(seen == first || seen == second, "{seen:?}");
                }
            });
            holders.unlist(holders.list(first));
            holders.list(second);
            reader.join().unwrap();
        });
    }
}

#[test]
fn sharing_holders_never_share_a_slot() {
    bounded(|| {
        let holders = Arc::new(Holders::default());
        let leaving = holders.list(caller(9, Claim::Shared));
        let arriving = [1, 2].map(|number| {
            let holders = Arc::clone(&holders);
            thread::spawn(move || holders.list(caller(number, Claim::Shared)))
        });
        holders.unlist(leaving);
        let [one, two] = arriving.map(|thread| thread.join().unwrap());
        assert_ne!(one, two);
        let mut listed: Vec<_> = holders
            .read()
            .map(|(seen, _)| seen.task.unwrap().get())
            .collect();
        listed.sort_unstable();
        assert_eq!(listed, [1, 2]);
    });
}

fn bounded(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(model);
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

struct Task {
    future: Pin<Box<dyn Future<Output = Held<Arc<Gate>>> + Send>>,
    woken: Arc<Woken>,
}

impl Task {
    fn new(gate: &Arc<Gate>, request: Request) -> Self {
        let future = Box::pin(Held::acquire(Arc::clone(gate), request, Result::unwrap));
        Self {
            future,
            woken: Arc::new(Woken(AtomicBool::new(false))),
        }
    }

    /// Whether it got the lock, which it then gives up at once.
    fn poll(&mut self) -> bool {
        let waker = Waker::from(Arc::clone(&self.woken));
        self.future
            .as_mut()
            .poll(&mut Context::from_waker(&waker))
            .is_ready()
    }
}

fn hold(gate: &Arc<Gate>, request: Request) -> Held<Arc<Gate>> {
    Held::try_acquire(Arc::clone(gate), request).unwrap()
}

/// Drops the lock, checks that both profiles hold the same time, and returns the mutex profile.
fn close_accounts(gate: Arc<Gate>) -> BTreeMap<&'static str, u64> {
    drop(Arc::into_inner(gate).unwrap());
    let blamed = BTreeMap::from_iter(take_mutex());
    assert_eq!(
        blamed.values().sum::<u64>(),
        take_block().iter().map(|site| site.1).sum()
    );
    blamed
}

#[test]
fn a_waiter_that_arrives_during_a_release_is_woken_and_counted_once() {
    bounded(|| {
        let (gate, request) = (
            Arc::new(Gate::new(Kind::Mutex, 1)),
            Request::new(Claim::Exclusive, 1),
        );
        let holder = hold(&gate, request);
        let holder = thread::spawn(move || {
            pass(100);
            drop(holder);
            pass(10);
        });
        let mut task = Task::new(&gate, request);
        let acquired = task.poll();
        holder.join().unwrap();
        assert!(acquired || task.woken.0.load(SeqCst) && task.poll());
        drop(task);
        close_accounts(gate);
    });
}

#[test]
fn a_cancellation_during_a_release_loses_neither_the_lock_nor_time() {
    bounded(|| {
        let (gate, request) = (
            Arc::new(Gate::new(Kind::Mutex, 1)),
            Request::new(Claim::Exclusive, 1),
        );
        let holder = hold(&gate, request);
        let [mut cancelled, mut next] = [(); 2].map(|()| Task::new(&gate, request));
        assert!(!cancelled.poll() && !next.poll());
        pass(100);
        let holder = thread::spawn(move || at("holder", || drop(holder)));
        drop(cancelled);
        pass(1);
        holder.join().unwrap();
        assert!(next.woken.0.load(SeqCst) && next.poll());
        drop(next);
        let blamed = close_accounts(gate);
        assert!(blamed.get("holder") >= Some(&200), "{blamed:?}");
    });
}

#[test]
fn of_two_readers_that_leave_together_one_pays_for_the_writer() {
    bounded(|| {
        let gate = Arc::new(Gate::new(Kind::RwLock, 2));
        let [one, two] = [(); 2].map(|()| hold(&gate, Request::new(Claim::Shared, 1)));
        let mut writer = Task::new(&gate, Request::new(Claim::Exclusive, 2));
        assert!(!writer.poll());
        pass(100);
        let readers = [one, two].map(|held| thread::spawn(move || at("reader", || drop(held))));
        // A poll without a wake-up, which may fall between the grant and its wake-up.
        let acquired = writer.poll();
        readers
            .into_iter()
            .for_each(|reader| reader.join().unwrap());
        assert!(acquired || writer.poll());
        drop(writer);
        assert_eq!(Vec::from_iter(close_accounts(gate)), [("reader", 100)]);
    });
}
