//! Takes each thread's stack in the way that suits it: a sleeper's is read from outside, and a running
//! thread is asked by a probe. Threads change between the two, so each is tried in rounds until one works.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use super::record::{ThreadRecord, ThreadState};
use crate::export::samples::Stack;
use crate::export::symbols;
use crate::os::memory::Memory;
use crate::os::threads::{Position, ThreadId, name_of_call};
use crate::os::timer::Timer;
use crate::record::probe::Probe;
use crate::record::signal;
use crate::unwind::{self, sleeper::Walker};

/// How long running threads get to answer. Each needs a processor for one tick of the kernel.
const PATIENCE: Duration = Duration::from_millis(500);
/// How long a thread that cannot be asked gets to fall asleep, or to unblock the signal.
const SHORT_PATIENCE: Duration = Duration::from_millis(50);
/// The least time between rounds. It grows with their cost, to leave the processor to the threads.
const PAUSE: Duration = Duration::from_millis(1);

const LATE: &str = "it waits for a processor, or is busy in the kernel";
const MASKED: &str = "it blocks SIGPROF";
const HANDLED: &str = "the program has its own handler for SIGPROF";
const REFUSED: &str = "the system refused a timer";
const HIDDEN: &str = "/proc does not show it";

/// The threads with these ids, or else all, and comments on them.
pub(super) fn take(ids: Option<&[u64]>) -> (Vec<ThreadRecord>, Vec<String>) {
    let mut census = Census::default();
    let own = ThreadId::current();
    let mut ids = census.choose(ids);
    if ids.remove(&own) {
        let stack = unwind::with_stack(|stack| stack.into());
        census.add(own, ThreadState::Running, None, Ok(stack));
    }
    let mut running = BTreeMap::new();
    for id in ids {
        if !census.settle_unless_running(id) {
            running.insert(id, Err(LATE));
        }
    }
    if !running.is_empty() {
        let probe = Probe::new();
        probe.listen_during(|| census.follow(&probe, std::mem::take(&mut running)));
    }
    let threads = census.threads.into_values().collect();
    (threads, census.comments.into_iter().collect())
}

/// The timer that asks a running thread, or why it has none.
type Question = Result<Timer, &'static str>;

#[derive(Default)]
struct Census {
    threads: BTreeMap<ThreadId, ThreadRecord>,
    comments: BTreeSet<String>,
    /// Made for the first sleeper.
    walker: Option<Walker>,
}

impl Census {
    fn choose(&mut self, wanted: Option<&[u64]>) -> BTreeSet<ThreadId> {
        let own = ThreadId::current();
        // The `/proc` of another namespace has other numbers, and this thread is not in it.
        let chosen = own.stat().and_then(|_| match wanted {
            Some(ids) => {
                let ids = ids.iter().filter_map(|&id| id.try_into().ok());
                Ok(ids.map(ThreadId).collect())
            }
            // One listing can miss a thread while others exit.
            None => Ok([ThreadId::listed()?, ThreadId::listed()?].concat()),
        });
        BTreeSet::from_iter(chosen.unwrap_or_else(|error| {
            let comment =
                format!("Other threads are missing: /proc/self/task cannot be read: {error}.");
            self.comments.insert(comment);
            Vec::from_iter(
                wanted
                    .is_none_or(|ids| ids.contains(&own.0.into()))
                    .then_some(own),
            )
        }))
    }

    /// Goes on until each thread has answered, fallen asleep, exited or run out of time.
    fn follow(&mut self, probe: &Probe, mut running: BTreeMap<ThreadId, Question>) {
        let started = Instant::now();
        while !running.is_empty() {
            let round = Instant::now();
            for (&id, question) in running.iter_mut().filter(|(_, it)| it.is_err()) {
                *question = ask(probe, id);
            }
            std::thread::sleep(
                PAUSE
                    + round
                        .elapsed()
                        .min(PATIENCE.saturating_sub(started.elapsed())),
            );
            let waited = started.elapsed();
            probe.for_each_answer(|id, stack| {
                if running.remove(&id).is_some() {
                    self.add(id, ThreadState::Running, None, Ok(stack.key().collect()));
                }
            });
            running.retain(|&id, question| {
                let (patience, reason) = match question {
                    Ok(_) => (PATIENCE, LATE),
                    Err(reason) => (SHORT_PATIENCE, *reason),
                };
                let is_running = !self.settle_unless_running(id);
                if is_running && waited >= patience {
                    self.add(id, ThreadState::Running, None, Err(reason));
                }
                is_running && waited < patience
            });
        }
    }

    /// Adds a thread if it is asleep, and stays so while its stack is read. False if it has run.
    fn settle_unless_running(&mut self, id: ThreadId) -> bool {
        let error = match self.add_sleeper(id) {
            Ok(stayed_asleep) => return stayed_asleep,
            Err(error) => error,
        };
        let state = state_of(id);
        if state == ThreadState::Running {
            return false;
        }
        // The files of a thread that has exited are gone, or have become root's.
        if state != ThreadState::Exited && id.cpu_time().is_some() {
            self.comments.insert(match error.kind() {
                ErrorKind::PermissionDenied => {
                    "Sleeping threads have no stacks: /proc refuses to show \
                    them, as it does if the process is not dumpable (see PR_SET_DUMPABLE)."
                        .to_owned()
                }
                _ => format!("Sleeping threads lack stacks: /proc cannot be read: {error}."),
            });
        }
        self.add(id, state, None, Err(HIDDEN));
        true
    }

    fn add_sleeper(&mut self, id: ThreadId) -> io::Result<bool> {
        let (used, position) = (id.cpu_time(), id.position()?);
        let Position::Blocked { call, sp, pc } = position else {
            return Ok(false);
        };
        let walker = match &mut self.walker {
            Some(walker) => walker,
            none => none.insert(Walker::new(Memory::open()?, symbols::code())),
        };
        let stack = match pc {
            0 => Err("it runs none of the program's code"),
            _ => Ok(walker.stack(sp, pc).into()),
        };
        // It may have woken and gone back to the same place, but not without using time.
        if id.cpu_time() != used || id.position()? != position {
            return Ok(false);
        }
        let name = |call| name_of_call(call).map_or(format!("system call {call}"), str::to_owned);
        self.add(id, ThreadState::Asleep, call.map(name), stack);
        Ok(true)
    }

    /// Leaves out a thread that has gone. `Asleep` is made more exact.
    fn add(
        &mut self,
        id: ThreadId,
        state: ThreadState,
        call: Option<String>,
        stack: Result<Stack, &'static str>,
    ) {
        let status = id.stat().ok();
        if status.is_none() && id.cpu_time().is_none() {
            return;
        }
        let state = match (state, status.as_ref().map(|it| state_for(it.state))) {
            (ThreadState::Asleep, Some(exact)) if exact != ThreadState::Running => exact,
            _ => state,
        };
        let record = ThreadRecord {
            id: id.0.into(),
            name: status.map(|status| status.name),
            state,
            call,
            no_stack: stack.as_ref().err().copied(),
            stack: stack.unwrap_or_default(),
        };
        self.threads.insert(id, record);
    }
}

fn ask(probe: &Probe, id: ThreadId) -> Question {
    // One that blocks it may be waiting for signals, and must not get ours.
    if id.status().ok_or(HIDDEN)?.blocks_signal {
        return Err(MASKED);
    }
    signal::install().map_err(|error| match error.kind() {
        ErrorKind::ResourceBusy => HANDLED,
        _ => "the system refused a signal handler",
    })?;
    probe.ask(id).map_err(|_| REFUSED)
}

fn state_of(id: ThreadId) -> ThreadState {
    (id.stat()).map_or(ThreadState::Unknown, |status| state_for(status.state))
}

fn state_for(letter: char) -> ThreadState {
    match letter {
        'R' => ThreadState::Running,
        'S' | 'I' => ThreadState::Asleep,
        'D' => ThreadState::Uninterruptible,
        'T' | 't' => ThreadState::Stopped,
        'Z' | 'X' => ThreadState::Exited,
        _ => ThreadState::Unknown,
    }
}
