//! loom models of the async locks: the list of holders, and the accounts under every interleaving.
//!
//! tokio's semaphore runs as it is, so each call into it is one step.
#![cfg(test)]
#![allow(dead_code, unused_imports, reason = "the public types are left out")]

#[path = "../../../src/tokio/raw.rs"]
mod raw;
#[path = "../../../src/tokio/fake_recorder.rs"]
mod recorder;
#[path = "../../../src/tokio/request.rs"]
mod request;
#[path = "../../../src/tokio/tracker/mod.rs"]
mod tracker;

spanlock_base::shim!();

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use loom::thread;
use raw::{Held, RawLock};
use recorder::{at, pass, take_block, take_mutex};
use request::{LockType, Mode, Request};
use tracker::holders::{Caller, Holders};

/// A holder whose fields all differ from those of any other `number`.
#[track_caller]
fn caller(number: u64, mode: Mode) -> Caller {
    Caller {
        mode,
        location: Location::caller(),
        task: NonZeroU64::new(number),
    }
}

#[test]
fn the_live_view_never_mixes_two_holders() {
    for second_mode in [Mode::Exclusive, Mode::Permits(2)] {
        loom::model(move || {
            let first = caller(1, Mode::Shared);
            let second = caller(2, second_mode);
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
        let leaving = holders.list(caller(9, Mode::Shared));
        let arriving = [1, 2].map(|number| {
            let holders = Arc::clone(&holders);
            thread::spawn(move || holders.list(caller(number, Mode::Shared)))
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

#[test]
fn a_search_that_unmarks_a_group_does_not_lose_a_holder_that_arrives_there() {
    loom::model(|| {
        let holders = Arc::new(Holders::default());
        holders.list(caller(1, Mode::Shared));
        holders.unlist(holders.list(caller(2, Mode::Shared)));
        let arriving = Arc::clone(&holders);
        let arriving = thread::spawn(move || arriving.list(caller(3, Mode::Shared)));
        holders.slots().count();
        let slot = arriving.join().unwrap();
        assert!(holders.slots().any(|found| found == slot));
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
    future: Pin<Box<dyn Future<Output = Held<Arc<RawLock>>> + Send>>,
    woken: Arc<Woken>,
}

impl Task {
    fn new(raw: &Arc<RawLock>, request: Request) -> Self {
        let future = Box::pin(Held::acquire(Arc::clone(raw), request, Result::unwrap));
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

fn hold(raw: &Arc<RawLock>, request: Request) -> Held<Arc<RawLock>> {
    Held::try_acquire(Arc::clone(raw), request).unwrap()
}

/// Drops the lock, checks that both profiles hold the same time, and returns the mutex profile.
fn close_accounts(raw: Arc<RawLock>) -> BTreeMap<&'static str, u64> {
    drop(Arc::into_inner(raw).unwrap());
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
        let (raw, request) = (
            Arc::new(RawLock::new(LockType::Mutex, 1)),
            Request::new(Mode::Exclusive, 1),
        );
        let holder = hold(&raw, request);
        let holder = thread::spawn(move || {
            pass(100);
            drop(holder);
            pass(10);
        });
        let mut task = Task::new(&raw, request);
        let acquired = task.poll();
        holder.join().unwrap();
        assert!(acquired || task.woken.0.load(SeqCst) && task.poll());
        drop(task);
        close_accounts(raw);
    });
}

#[test]
fn a_cancellation_during_a_release_loses_neither_the_lock_nor_time() {
    bounded(|| {
        let (raw, request) = (
            Arc::new(RawLock::new(LockType::Mutex, 1)),
            Request::new(Mode::Exclusive, 1),
        );
        let holder = hold(&raw, request);
        let [mut cancelled, mut next] = [(); 2].map(|()| Task::new(&raw, request));
        assert!(!cancelled.poll() && !next.poll());
        pass(100);
        let holder = thread::spawn(move || at("holder", || drop(holder)));
        drop(cancelled);
        pass(1);
        holder.join().unwrap();
        assert!(next.woken.0.load(SeqCst) && next.poll());
        drop(next);
        let blamed = close_accounts(raw);
        assert!(blamed.get("holder") >= Some(&200), "{blamed:?}");
    });
}

#[test]
fn a_waiter_that_comes_and_goes_before_its_wake_up_is_not_blamed_for_its_own_wait() {
    bounded(|| {
        let raw = Arc::new(RawLock::new(LockType::Mutex, 1));
        let request = Request::new(Mode::Exclusive, 1);
        let holder = hold(&raw, request);
        let mut waiter = Task::new(&raw, request);
        assert!(!waiter.poll());
        pass(100);
        let holder = thread::spawn(move || at("holder", || drop(holder)));
        // loom does not see the grant. It tries the poll just after that since this one joins the account.
        let mut next = Task::new(&raw, request);
        assert!(!next.poll());
        let acquired = waiter.poll();
        holder.join().unwrap();
        assert!((acquired || waiter.poll()) && next.poll());
        drop((waiter, next));
        assert_eq!(Vec::from_iter(close_accounts(raw)), [("holder", 100)]);
    });
}

#[test]
fn of_two_readers_that_leave_together_one_pays_for_the_writer() {
    bounded(|| {
        let raw = Arc::new(RawLock::new(LockType::RwLock, 2));
        let [one, two] = [(); 2].map(|()| hold(&raw, Request::new(Mode::Shared, 1)));
        let mut writer = Task::new(&raw, Request::new(Mode::Exclusive, 2));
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
        assert_eq!(Vec::from_iter(close_accounts(raw)), [("reader", 100)]);
    });
}

#[test]
fn a_waiter_that_arrives_as_the_last_permit_is_forgotten_is_idle() {
    bounded(|| {
        let raw = Arc::new(RawLock::new(LockType::Semaphore, 1));
        let request = Request::new(Mode::Permits(1), 1);
        let mut permit = hold(&raw, request);
        let holder = thread::spawn(move || permit.forget());
        let mut worker = Task::new(&raw, request);
        assert!(!worker.poll());
        holder.join().unwrap();
        pass(100);
        drop(worker);
        assert!(close_accounts(raw).is_empty());
    });
}
