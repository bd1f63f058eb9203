//! `parking_lot::deadlock`, answered from spanlock's live view. Internal to the stand-ins.

use std::collections::HashSet;
use std::fmt;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use spanlock_base::fork::ProcessLock;
use spanlock_profiler::contention::StackId;
use spanlock_profiler::export;
use spanlock_sync::live::{self, Party, WaitGraph, Who};

/// A cycle counts only if it is still there after this. A guard that was leaked can make an ordinary
/// wait look like one, and a waiter has no stack until it parks.
const CONFIRMATION: Duration = Duration::from_millis(50);

/// The threads that are reported already. The kernel may reuse its ids, and std does not.
static REPORTED: ProcessLock<HashSet<(Who, Option<ThreadId>)>> = ProcessLock::new();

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
    let key = |party: &Party| (party.who.clone(), party.thread_id);
    let is_new = |party| !REPORTED.lock().contains(&key(party));
    if !deadlocks(Duration::ZERO).iter().flatten().any(is_new) {
        return Vec::new();
    }
    thread::sleep(CONFIRMATION);
    let confirmed = deadlocks(began.elapsed());
    let mut reported = REPORTED.lock();
    let mut report = |party: &Party| {
        let thread_id = party.thread_id.or_else(unused_thread_id)?;
        reported.insert(key(party)).then_some(DeadlockedThread {
            thread_id,
            backtrace: Backtrace(party.stack),
        })
    };
    confirmed
        .iter()
        .map(|group| Vec::from_iter(group.iter().filter_map(&mut report)))
        .filter(|group| !group.is_empty())
        .collect()
}

/// For a thread that std has no id for, such as one that C started. Only a new thread yields one.
fn unused_thread_id() -> Option<ThreadId> {
    Some(thread::Builder::new().spawn(|| ()).ok()?.thread().id())
}

/// Sets of threads that wait for each other with no deadline, and have for `at_least`.
fn deadlocks(at_least: Duration) -> Vec<Vec<Party>> {
    let mut locks = live::waited_locks();
    for lock in &mut locks {
        lock.waiters
            .retain(|waiter| waiter.waited >= Some(at_least));
    }
    let graph = WaitGraph::new(&locks);
    let group = |cycle: &_| graph.entangled(cycle).into_iter().cloned().collect();
    graph.cycles().iter().map(group).collect()
}
