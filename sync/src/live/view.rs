//! What the live view knows of a lock, whichever kind it is.

use spanlock_profiler::contention::StackId;
use std::panic::Location;
use std::thread::ThreadId;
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
    /// How much of it can be seen.
    pub sight: Sight,
    /// Those known to hold it.
    pub holders: Vec<Party>,
    /// Those waiting for it, in the order in which they are due to get it.
    pub waiters: Vec<Party>,
}

/// What can be seen of a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sight {
    /// It is ours.
    Full,
    /// Its waiters, and a holder that has it to itself if libc has noted that.
    Owner,
    /// Only its waiters.
    Waiters,
    /// Only threads that sleep as its waiters would. It may be a condition variable.
    Probable,
}

/// A holder or a waiter.
#[derive(Clone, Debug)]
pub struct Party {
    /// The thread or task.
    pub who: Who,
    /// std's id for the thread, if it has one.
    pub thread_id: Option<ThreadId>,
    /// What it holds or asks for.
    pub access: Access,
    /// The line that asked for the lock.
    pub location: Option<&'static Location<'static>>,
    /// How long a waiter has waited so far. None if it waits for a semaphore of which no permit is held.
    pub waited: Option<Duration>,
    /// A waiter's stack.
    pub stack: Option<StackId>,
    /// The wait has a deadline, so a cycle through it is no deadlock.
    pub timed: bool,
    /// The lock was granted to a future that nobody has polled since.
    pub unpolled: bool,
}

impl Party {
    /// A holder. A waiter differs in the fields that this leaves empty.
    pub fn new(who: Who, access: Access, location: Option<&'static Location<'static>>) -> Party {
        Party {
            who,
            thread_id: None,
            access,
            location,
            waited: None,
            stack: None,
            timed: false,
            unpolled: false,
        }
    }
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
    /// An asynchronous task, by the runtime's name for it if it has one.
    Task(Option<String>),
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
