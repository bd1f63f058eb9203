//! `parking_lot::deadlock`, answered from spanlock's live view. Internal to the stand-ins.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use spanlock_profiler::contention::StackId;
use spanlock_profiler::export;
use spanlock_sync::live::{self, Access, LockState, Party, Who};

/// The live view is no atomic snapshot, so a cycle counts only if it is still there after this.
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
    let suspects = cycles(&live::waited_locks(), Duration::ZERO);
    let is_new = |(number, _): &(Number, _)| threads().contains_key(number);
    if !suspects.iter().flatten().any(is_new) {
        return Vec::new();
    }
    thread::sleep(CONFIRMATION);
    // Threads that have been waiting since before `began` have released nothing during this view.
    let old_enough = began.elapsed();
    let confirmed = cycles(&live::waited_locks(), old_enough);
    let mut threads = threads();
    let mut report = |(number, stack)| {
        let thread_id = threads.remove(&number)?;
        Some(DeadlockedThread {
            thread_id,
            backtrace: Backtrace(stack),
        })
    };
    confirmed
        .into_iter()
        .map(|cycle| {
            cycle
                .into_iter()
                .filter_map(&mut report)
                .collect::<Vec<_>>()
        })
        .filter(|cycle| !cycle.is_empty())
        .collect()
}

/// Sets of threads that wait for each other with no deadline, and have for `at_least`.
fn cycles(locks: &[LockState], at_least: Duration) -> Vec<Vec<(Number, Option<StackId>)>> {
    let number = |party: &Party| match party.who {
        Who::Thread { id, .. } => Some(id),
        Who::Task { .. } => None,
    };
    let mut waits_for = DiGraphMap::<Number, ()>::new();
    let mut stacks = BTreeMap::new();
    for lock in locks {
        let mut writers_ahead = BTreeSet::new();
        for waiter in lock.waiters.iter().filter(|waiter| !waiter.timed) {
            let Some(from) = number(waiter).filter(|_| waiter.waited >= Some(at_least)) else {
                continue;
            };
            stacks.insert(from, waiter.stack);
            let holders = lock
                .holders
                .iter()
                .filter(|held| blocks(held.access, waiter.access));
            for to in holders.filter_map(number) {
                waits_for.add_edge(from, to, ());
            }
            if matches!(waiter.access, Access::Exclusive | Access::Upgrade) {
                writers_ahead.insert(from);
            } else {
                for &to in &writers_ahead {
                    waits_for.add_edge(from, to, ());
                }
            }
        }
    }
    kosaraju_scc(&waits_for)
        .into_iter()
        .filter(|group| group.len() > 1 || waits_for.contains_edge(group[0], group[0]))
        .map(|group| {
            group
                .into_iter()
                .map(|number| (number, stacks[&number]))
                .collect()
        })
        .collect()
}

fn blocks(held: Access, wanted: Access) -> bool {
    match wanted {
        Access::Shared => held == Access::Exclusive,
        Access::Upgradable => held != Access::Shared,
        // The upgradable hold is the waiter's own.
        Access::Upgrade => held == Access::Shared,
        Access::Exclusive | Access::Permits(_) => true,
    }
}
