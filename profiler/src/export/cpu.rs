//! The CPU profile: the stack of whichever thread is running, at each tick of the process's CPU time.
//!
//! The signal handler uses the recorder's unwinder and tables, so it neither allocates nor locks.
//! Each collection has a table of its own, which is unmapped when it ends.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use super::profile::{self, CPU_PERIOD, Label, Profile, Shape, Stack};
use super::unrecorded;
use crate::clock::Nanos;
use crate::lifecycle::ProcessLock;
use crate::os::ticks;
use crate::tables::gate::Gate;
use crate::tables::table::Table;
use crate::unwind::{self, Registers};

/// A scraper keeps one collection going nearly all the time, and must not lock people out.
static COLLECTIONS: [Gate<Collection>; 4] = [const { Gate::new() }; 4];
/// How many collections need the timer, and the timer if any does.
static TIMER: ProcessLock<(usize, Option<ticks::Source>)> = ProcessLock::new();

/// How soon a cancellation is noticed.
const POLL: Duration = Duration::from_millis(50);

struct Collection {
    /// Stacks, with one counter each.
    table: Table,
    lost: AtomicU64,
}

/// Samples the process's threads for `duration`. Up to four collections can run at once.
///
/// # Errors
/// `Interrupted` as soon as `cancelled` returns true. `ResourceBusy` if too many collections are
/// running, or if the program has a `SIGPROF` handler of its own.
pub fn cpu(duration: Duration, cancelled: &dyn Fn() -> bool) -> io::Result<Profile> {
    unrecorded(|| {
        let collection = Collection {
            table: Table::new(),
            lost: AtomicU64::new(0),
        };
        let (started, used_before) = (Instant::now(), ticks::cpu_time());
        let collect = || {
            let _timer = Timer::start()?;
            while let Some(left) = duration.checked_sub(started.elapsed()) {
                if cancelled() {
                    return Err(io::Error::new(
                        ErrorKind::Interrupted,
                        "the CPU profile was cancelled",
                    ));
                }
                thread::sleep(left.min(POLL));
            }
            Ok(())
        };
        let outcome = COLLECTIONS
            .iter()
            .find_map(|gate| gate.lend(&collection, thread::yield_now, collect));
        outcome.unwrap_or_else(|| {
            Err(io::Error::new(
                ErrorKind::ResourceBusy,
                "too many CPU profiles are being collected",
            ))
        })?;
        Ok(collection.profile(started.elapsed(), ticks::cpu_time().since(used_before)))
    })
}

impl Collection {
    fn profile(&self, duration: Duration, used: Nanos) -> Profile {
        let kept = self.table.entries().map(|entry| {
            (
                Stack::Calls(entry.key().collect()),
                entry.counters[0].load(Relaxed),
            )
        });
        let counts: Vec<_> = kept
            .chain([(Stack::Lost, self.lost.load(Relaxed))])
            .collect();
        let ticks: u64 = counts.iter().map(|(_, count)| count).sum();
        let due = used.0 / CPU_PERIOD.0;
        let notes = profile::notes_that_apply([
            (self.table.has_refused(), profile::TABLE_FULL),
            (
                due > 10 && ticks * 5 < due * 4,
                "over a fifth of the CPU time was not sampled: SIGPROF was blocked, or ticks were merged",
            ),
        ]);
        let values = |count: u64| [count as i64, (count * CPU_PERIOD.0) as i64, 0, 0];
        let rows = counts
            .into_iter()
            .map(|(stack, count)| ((stack, Label::None), values(count)));
        let mut profile = Profile::new(Shape::Cpu, rows, notes);
        profile.duration = Some(duration);
        profile
    }
}

/// Keeps the ticks coming.
struct Timer(());

impl Timer {
    fn start() -> io::Result<Timer> {
        let (users, source) = &mut *TIMER.lock();
        if *users == 0 {
            *source = Some(ticks::start(on_tick, CPU_PERIOD)?);
        }
        *users += 1;
        Ok(Timer(()))
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        let (users, source) = &mut *TIMER.lock();
        *users = users.saturating_sub(1);
        if let Some(source) = source.take_if(|_| *users == 0) {
            ticks::stop(source);
        }
    }
}

extern "C" fn on_tick(
    _signal: libc::c_int,
    _info: *mut libc::siginfo_t,
    context: &libc::ucontext_t,
) {
    spanlock_base::errno::keep(|| count_tick(context));
}

fn count_tick(context: &libc::ucontext_t) {
    let mut frames = [0; unwind::MAX_DEPTH];
    let stack = unwind::interrupted_stack(Registers::interrupted(context), &mut frames);
    for gate in &COLLECTIONS {
        gate.visit(|collection| {
            let counter = collection
                .table
                .intern(stack, 1)
                .and_then(|entry| entry.counters.first());
            counter.unwrap_or(&collection.lost).fetch_add(1, Relaxed);
        });
    }
}

/// Frees the places of collections whose threads a fork left behind. The kernel has stopped the timer.
///
/// # Safety
/// The process has only this thread.
pub(crate) unsafe fn forget_cpu_collections() {
    for gate in &COLLECTIONS {
        // SAFETY: no other thread exists, and this one is not in the handler, which does not fork.
        unsafe { gate.reset() };
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;
    use std::process::Command;
    use std::sync::atomic::AtomicBool;

    use super::*;
    use crate::export::folded;

    #[test]
    fn ticks_go_to_the_busy_thread_and_end_with_the_collection() {
        static DONE: AtomicBool = AtomicBool::new(false);
        #[inline(never)]
        fn spin() {
            while !DONE.load(Relaxed) {
                std::hint::spin_loop();
            }
        }
        let busy = thread::spawn(spin);
        let found = (0..300).any(|_| {
            let profile = cpu(Duration::from_millis(200), &|| false).unwrap();
            folded(&profile).iter().any(|line| line.contains("::spin"))
        });
        DONE.store(true, Relaxed);
        busy.join().unwrap();
        assert!(found);
        let timers = std::fs::read_to_string("/proc/self/timers").unwrap_or_default();
        assert_eq!(timers, "");
    }

    #[test]
    fn a_program_started_by_exec_during_a_collection_survives() {
        if !ticks::posix_timers_signal_the_running_thread() {
            return;
        }
        let mut shell = Command::new("sh");
        shell.args(["-c", "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done"]);
        // SAFETY: the timer's lock is new in a forked child, and libc's allocator works there.
        unsafe { shell.pre_exec(|| Timer::start().map(std::mem::forget)) };
        let status = shell.status().unwrap();
        assert!(status.success(), "{status}");
    }
}
