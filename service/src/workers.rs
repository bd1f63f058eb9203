//! Admits work within the limits and runs it off the front end's thread.
//!
//! Work never queues behind other work: it gets a thread or a refusal. Threads are kept
//! for the next request, and end when their [`Workers`] is dropped.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::ffi::CStr;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use spanlock_base::thread::{self, Options, Thread};
use spanlock_profiler::export::unrecorded;

use crate::limits;
use crate::message::{Response, Status};

/// Starts a thread whose waits and allocations stay out of the profiles.
pub(crate) fn spawn(
    name: &'static CStr,
    run: impl FnOnce() + Send + 'static,
) -> io::Result<Thread> {
    // Reading debug information recurses. With SIGPROF blocked, our CPU time would have no stacks.
    let options = Options {
        stack: 2 << 20,
        profiled: true,
    };
    thread::spawn(options, move || {
        thread::set_name(name);
        // A panic has been printed by now, and must not take the application with it.
        unrecorded(|| drop(panic::catch_unwind(AssertUnwindSafe(run))));
    })
}

/// Which limit a piece of work counts against.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    Collection,
    Report,
}

impl Lane {
    fn limit(self) -> (usize, &'static str) {
        match self {
            Self::Collection => (limits::COLLECTIONS, "profile collections"),
            Self::Report => (limits::REPORTS, "page requests"),
        }
    }
}

/// Held by the front end for as long as the client wants its response.
pub(super) struct Ticket {
    _wanted: mpsc::Sender<Infallible>,
}

/// The worker's end of a [`Ticket`].
pub(super) struct Client(mpsc::Receiver<Infallible>);

impl Client {
    /// Sleeps for `duration`, or until the ticket is dropped. True if it is still held.
    pub fn stays_for(&self, duration: Duration) -> bool {
        self.0.recv_timeout(duration) == Err(RecvTimeoutError::Timeout)
    }
}

struct Job {
    lane: Lane,
    work: Box<dyn FnOnce() -> Response + Send>,
    reply: Box<dyn FnOnce(Response) + Send>,
}

/// `admitted[0] + admitted[1] <= threads`, so every job in `ready` has a thread coming.
#[derive(Default)]
struct State {
    ready: VecDeque<Job>,
    /// Jobs that are ready or running, by lane.
    admitted: [usize; 2],
    threads: usize,
    closed: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
pub(super) struct Workers(Arc<Shared>);

impl Workers {
    /// Starts one thread now, so that a process that has run out of threads still answers.
    pub fn started() -> io::Result<Self> {
        let workers = Self::default();
        workers.add_thread(&mut workers.0.state())?;
        Ok(workers)
    }

    /// Calls `reply` exactly once, on a worker, unless this returns a refusal.
    pub fn submit(
        &self,
        lane: Lane,
        work: impl FnOnce(&Client) -> Response + Send + 'static,
        reply: impl FnOnce(Response) + Send + 'static,
    ) -> Result<Ticket, Response> {
        let mut state = self.0.state();
        let (limit, what) = lane.limit();
        if state.admitted[lane as usize] == limit {
            return Err(Response::busy(format_args!(
                "too many {what} at once: the limit is {limit}"
            )));
        }
        if state.admitted.iter().sum::<usize>() == state.threads {
            self.add_thread(&mut state)
                .map_err(|error| Response::busy(format_args!("cannot start a thread: {error}")))?;
        }
        let (wanted, client) = mpsc::channel();
        state.admitted[lane as usize] += 1;
        state.ready.push_back(Job {
            lane,
            work: Box::new(move || work(&Client(client))),
            reply: Box::new(reply),
        });
        self.0.changed.notify_one();
        Ok(Ticket { _wanted: wanted })
    }

    fn add_thread(&self, state: &mut State) -> io::Result<()> {
        let shared = Arc::clone(&self.0);
        spawn(c"spanlock-worker", move || shared.run_jobs())?;
        state.threads += 1;
        Ok(())
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.0.state().closed = true;
        self.0.changed.notify_all();
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next_job(&self) -> Option<Job> {
        self.changed
            .wait_while(self.state(), |state| {
                state.ready.is_empty() && !state.closed
            })
            .unwrap_or_else(PoisonError::into_inner)
            .ready
            .pop_front()
    }

    fn run_jobs(&self) {
        while let Some(job) = self.next_job() {
            let response = panic::catch_unwind(AssertUnwindSafe(job.work)).unwrap_or_else(|_| {
                Response::error(
                    Status::INTERNAL_SERVER_ERROR,
                    "spanlock panicked: see stderr",
                )
            });
            // Before the reply, or the client's next request could be refused for this one.
            self.state().admitted[job.lane as usize] -= 1;
            (job.reply)(response);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_answered_and_costs_neither_a_place_nor_a_thread() {
        let workers = Workers::default();
        for _ in 0..=limits::REPORTS {
            let (reply, response) = mpsc::channel();
            let _ticket = workers
                .submit(
                    Lane::Report,
                    |_| panic::resume_unwind(Box::new(())),
                    move |response| reply.send(response).unwrap(),
                )
                .unwrap();
            assert_eq!(
                response.recv().unwrap().status,
                Status::INTERNAL_SERVER_ERROR
            );
        }
        assert_eq!(workers.0.state().threads, 1);
    }
}
