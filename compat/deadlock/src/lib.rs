//! `parking_lot::deadlock`, answered from spanlock's live view. Internal to the stand-ins.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use spanlock_profiler::contention::StackId;
use spanlock_profiler::export;
use spanlock_sync::live::{self, Party, WaitGraph, Who};

/// A cycle counts only if it is still there after this. A guard that was leaked can make an ordinary
/// wait look like one, and a waiter has no stack until it parks.
const CONFIRMATION: Duration = Duration::from_millis(50);

/// The live view's number for a thread.
type Number = u64;

/// Running threads that have used a stand-in's lock and are not reported yet.
static THREADS: Mutex<BTreeMap<Number, ThreadId>> = Mutex::new(BTreeMap::new());

fn threads() -> MutexGuard<'static, BTreeMap<Number, ThreadId>> {
    THREADS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Remembers the calling thread's [`ThreadId`], which no other thread could find out.
#[inline]
pub fn note_thread() {
    struct Noted(Number);

    impl Drop for Noted {
        fn drop(&mut self) {
            threads().remove(&self.0);
        }
    }

    thread_local! {
        static NOTED: Noted = {
            let (number, id) = (live::current_thread_id(), thread::current().id());
            threads().insert(number, id);
            Noted(number)
        };
    }
    // A thread that is exiting goes unreported.
    let _ = NOTED.try_with(|_| ());
}

/// A thread in a deadlock.
pub struct DeadlockedThread {
    thread_id: ThreadId,
    backtrace: Backtrace,
}

impl DeadlockedThread {
    /// Which thread it is.
    pub fn thread_id(&self) -> ThreadId {
        self.thread_id
    }

    /// Where it waits.
    pub fn backtrace(&self) -> &Backtrace {
        &self.backtrace
    }
}

/// A waiting thread's stack. Its `Debug` form lists the frames.
#[derive(Clone)]
pub struct Backtrace(Option<StackId>);

impl fmt::Debug for Backtrace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(stack) = self.0 else {
            return f.write_str("no stack: lock profiling was off");
        };
        for (depth, frame) in export::frames(stack).iter().enumerate() {
            writeln!(f, "{depth:4}: {}", frame.function)?;
            if let (Some(file), Some(line)) = (&frame.file, frame.line) {
                writeln!(f, "          at {file}:{line}")?;
            }
        }
        Ok(())
    }
}

/// The deadlocks that have come about since the last call, each as the threads that are in it.
pub fn check_deadlock() -> Vec<Vec<DeadlockedThread>> {
    let began = Instant::now();
    let is_new = |(number, _): &(Number, _)| threads().contains_key(number);
    if !deadlocks(Duration::ZERO).iter().flatten().any(is_new) {
        return Vec::new();
    }
    thread::sleep(CONFIRMATION);
    let confirmed = deadlocks(began.elapsed());
    let mut threads = threads();
    let mut report = |&(number, stack): &(Number, _)| {
        let (thread_id, backtrace) = (threads.remove(&number)?, Backtrace(stack));
        Some(DeadlockedThread {
            thread_id,
            backtrace,
        })
    };
    confirmed
        .iter()
        .map(|group| Vec::from_iter(group.iter().filter_map(&mut report)))
        .filter(|group| !group.is_empty())
        .collect()
}

/// Sets of threads that wait for each other with no deadline, and have for `at_least`.
fn deadlocks(at_least: Duration) -> Vec<Vec<(Number, Option<StackId>)>> {
    let mut locks = live::waited_locks();
    for lock in &mut locks {
        lock.waiters
            .retain(|waiter| waiter.waited >= Some(at_least));
    }
    let thread = |party: &Party| match party.who {
        Who::Thread { id, .. } => Some((id, party.stack)),
        Who::Task(_) => None,
    };
    let graph = WaitGraph::new(&locks);
    let group = |cycle: &_| {
        graph
            .entangled(cycle)
            .into_iter()
            .filter_map(thread)
            .collect()
    };
    graph.cycles().iter().map(group).collect()
}
