//! The live view: who holds and who waits for each lock, right now.

use crate::engine::report::Kind;
use crate::engine::state::Mode;
use crate::engine::table::Shelf;
use crate::engine::wait::Request;
use crate::holds::{Holder, Line};
use crate::recorder;
use crate::shim::atomic::Ordering::Relaxed;
use spanlock_profiler::clock::Nanos;
use spanlock_profiler::contention::StackId;
use std::collections::{BTreeMap, HashSet};
use std::panic::Location;
use std::time::Duration;

/// A lock that somebody is waiting for.
#[derive(Clone, Debug)]
pub struct LockState {
    /// Where the lock is in memory.
    pub address: usize,
    /// The name that it was given, if any.
    pub name: Option<&'static str>,
    /// Its type: `Mutex`, `RwLock`, `tokio::Semaphore` and so on.
    pub kind: &'static str,
    /// Those known to hold it.
    pub holders: Vec<Party>,
    /// Those waiting for it, in the order in which they are due to get it.
    pub waiters: Vec<Party>,
}

/// A holder or a waiter.
#[derive(Clone, Debug)]
pub struct Party {
    /// The thread or task.
    pub who: Who,
    /// What it holds or asks for.
    pub access: Access,
    /// The line that asked for the lock.
    pub location: Option<&'static Location<'static>>,
    /// How long a waiter has waited so far.
    pub waited: Option<Duration>,
    /// A waiter's stack.
    pub stack: Option<StackId>,
    /// The wait has a deadline, so a cycle through it is no deadlock.
    pub timed: bool,
    /// The lock was granted to a future that nobody has polled since.
    pub unpolled: bool,
}

/// The thread or task behind a [`Party`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Who {
    /// A thread.
    Thread {
        /// Tells it from every other running thread. On Linux, the kernel's thread id.
        id: u64,
        /// Its name, if it has one.
        name: Option<String>,
    },
    /// An asynchronous task.
    Task {
        /// The runtime's name for it.
        id: Option<String>,
        /// The thread on which it last ran.
        thread: Option<String>,
    },
}

/// The kind of access that a [`Party`] holds or asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// A mutex, or a write lock.
    Exclusive,
    /// A read lock.
    Shared,
    /// A read lock that may be upgraded.
    Upgradable,
    /// Waiting to turn an upgradable read lock into a write lock.
    Upgrade,
    /// This many of a semaphore's permits.
    Permits(u32),
}

/// Every thread lock that is being waited for now, in order of address.
///
/// It takes none of the application's locks. Each waiter that it lists was waiting for the whole
/// time in which the holders were read, so a cycle among them is one that really exists.
pub fn waited_locks() -> Vec<LockState> {
    let before: HashSet<_> = waiters().iter().map(Waiter::identity).collect();
    if before.is_empty() {
        return Vec::new();
    }
    let addresses: HashSet<usize> = before.iter().map(|&(address, ..)| address).collect();
    let mut holders = holders(&addresses);
    let mut waiters = waiters();
    let now = recorder::now();
    waiters.retain(|waiter| before.contains(&waiter.identity()));
    // The sort is stable, so the rest stay in queue order.
    waiters.sort_by_key(|waiter| (waiter.address, !waiter.draining));
    let locks = waiters
        .chunk_by(|a, b| a.address == b.address)
        .map(|waiters| {
            let Waiter {
                address, request, ..
            } = waiters[0];
            LockState {
                address,
                name: request.label.name,
                kind: if request.label.kind == Kind::RwLock {
                    "RwLock"
                } else {
                    "Mutex"
                },
                holders: holders.remove(&address).unwrap_or_default(),
                waiters: waiters.iter().map(|waiter| waiter.party(now)).collect(),
            }
        });
    locks.collect()
}

/// The `id` that [`Who::Thread`] has for the calling thread.
pub fn current_thread_id() -> u64 {
    Holder::current().map_or(0, Holder::id)
}

/// A copy of a node.
#[derive(Clone, Copy)]
struct Waiter {
    address: usize,
    request: Request,
    started: Nanos,
    draining: bool,
    stack: Option<StackId>,
}

impl Waiter {
    /// Tells one wait from all others.
    fn identity(&self) -> (usize, Option<*const Holder>, Nanos) {
        (
            self.address,
            self.request.thread.map(std::ptr::from_ref),
            self.started,
        )
    }

    fn party(&self, now: Nanos) -> Party {
        let request = &self.request;
        Party {
            waited: Some(now.since(self.started).into()),
            stack: self.stack,
            timed: request.deadline.is_some(),
            ..party(request.thread, request.mode, request.location)
        }
    }
}

fn waiters() -> Vec<Waiter> {
    // Nothing may allocate inside a bucket, so room is made first, and more if it runs out.
    let mut room = 64;
    loop {
        let mut waiters = Vec::with_capacity(room);
        for shelf in Shelf::all() {
            let nodes = shelf.nodes().filter(|node| !node.granted.load(Relaxed));
            let found = nodes.filter_map(|node| {
                Some(Waiter {
                    address: node.address,
                    request: node.request.filter(|request| !request.label.is_inner())?,
                    started: node.started,
                    draining: node.mode.get() == Mode::Drain,
                    stack: node.stack.get(),
                })
            });
            found
                .take(room - waiters.len())
                .for_each(|waiter| waiters.push(waiter));
        }
        if waiters.len() < room {
            return waiters;
        }
        room *= 4;
    }
}

/// The holders of the locks at `addresses`.
fn holders(addresses: &HashSet<usize>) -> BTreeMap<usize, Vec<Party>> {
    let mut holders = BTreeMap::<usize, Vec<Party>>::new();
    let (running, exited): (Vec<_>, Vec<_>) = Holder::all().partition(|holder| holder.is_running());
    for (holder, is_running) in (running.iter().map(|holder| (holder, true)))
        .chain(exited.iter().map(|holder| (holder, false)))
    {
        for (key, line) in holder
            .holds()
            .filter(|(key, _)| addresses.contains(&key.address()))
        {
            let parties = holders.entry(key.address()).or_default();
            let excluded =
                |other: &Party| key.mode() == Mode::Exclusive || other.access == Access::Exclusive;
            // What an exited thread leaked may have been an earlier lock at the same address.
            if is_running || !parties.iter().any(excluded) {
                parties.push(party(Some(holder), key.mode(), line));
            }
        }
    }
    holders
}

fn party(thread: Option<&Holder>, mode: Mode, line: Line) -> Party {
    let who = match thread {
        Some(thread) if thread.is_running() => Who::Thread {
            id: thread.id(),
            name: thread.name(),
        },
        Some(thread) => {
            let name = thread.name().unwrap_or_else(|| "unnamed".to_owned());
            Who::Thread {
                id: thread.id(),
                name: Some(format!("{name} (exited)")),
            }
        }
        None => Who::Thread {
            id: 0,
            name: Some("(exiting)".to_owned()),
        },
    };
    let access = match mode {
        Mode::Exclusive => Access::Exclusive,
        Mode::Drain => Access::Upgrade,
        Mode::Shared | Mode::Recursive => Access::Shared,
        Mode::Upgradable => Access::Upgradable,
    };
    // Where lock_api does not pass its caller's line on, its own is of no use to anybody.
    let location = line.filter(|line| !line.file().contains("lock_api"));
    Party {
        who,
        access,
        location,
        waited: None,
        stack: None,
        timed: false,
        unpolled: false,
    }
}
