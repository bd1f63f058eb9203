//! The thread that rewrites the files at intervals.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use spanlock_base::{fork, futex, settings};

use super::{directory, writer};
use crate::export::files;

/// The first files are written after at most this long, and the thread looks at the process as often.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// Programs fork to be alone, for `unshare` or `exec`. A child gets its thread once the allocator has come
/// by this often, which takes a few MiB of allocations.
const VISITS_AFTER_FORK: u32 = 4;

/// Each new thread adds one, and runs for as long as nobody else does.
static TURN: AtomicU32 = AtomicU32::new(0);
/// The generation of the process that last started one.
static STARTED_IN: AtomicU64 = AtomicU64::new(0);
static VISITS: AtomicU32 = AtomicU32::new(0);

fn interval() -> Option<Duration> {
    settings::profile_interval().filter(|_| directory::get().is_some())
}

/// Takes up a change of the settings.
pub(super) fn restart() {
    STARTED_IN.store(fork::generation(), Relaxed);
    if interval().is_none() {
        futex::wake(&TURN);
    } else if writer::start(run).is_none() {
        writer::note_refusal();
    } else {
        #[cfg(native)]
        super::alone::watch_main_thread();
    }
}

pub(super) fn resume_after_fork(may_start_thread: &dyn Fn() -> bool) {
    let is_wanted = STARTED_IN.load(Relaxed) != fork::generation() && interval().is_some();
    if is_wanted
        && (VISITS.fetch_add(1, Relaxed) + 1).is_multiple_of(VISITS_AFTER_FORK)
        && may_start_thread()
    {
        restart();
    }
}

fn run() {
    let turn = TURN.fetch_add(1, Relaxed).wrapping_add(1);
    futex::wake(&TURN);
    let (mut last, mut longest) = (Instant::now(), LONGEST_SLEEP);
    while let Some(interval) = interval().filter(|_| TURN.load(Relaxed) == turn && !is_left_alone())
    {
        match interval.min(longest).checked_sub(last.elapsed()) {
            Some(wait) => _ = futex::wait(&TURN, turn, Some(wait.min(LONGEST_SLEEP))),
            None => {
                writer::write(files::all_kinds());
                (last, longest) = (Instant::now(), Duration::MAX);
            }
        }
    }
}

/// A process lives until its last thread ends, and this one must not be what keeps it alive.
fn is_left_alone() -> bool {
    cfg_select! {
        native => super::alone::only_our_threads_are_left(),
        _ => false,
    }
}
