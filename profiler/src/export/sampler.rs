//! Collects a CPU profile: runs the timer for a while, and copies what the signal handler counted.

use std::io::{self, ErrorKind};
use std::thread;
use std::time::{Duration, Instant};

use spanlock_base::clock::Nanos;
use spanlock_base::fork::ProcessLock;

use super::samples::Samples;
use super::sources::{TABLE_FULL, row};
use crate::os::timer;
use crate::record::cpu::{Collection, on_signal};

/// The CPU time between samples.
const PERIOD: Nanos = Nanos(10_000_000);
/// How soon a cancellation is noticed.
const POLL: Duration = Duration::from_millis(50);

/// How many collections need the timer, and the timer if any does.
static TIMER: ProcessLock<(usize, Option<timer::Source>)> = ProcessLock::new();

pub(super) fn collect(duration: Duration, cancelled: &dyn Fn() -> bool) -> io::Result<Samples> {
    const BUSY: &str = "too many CPU profiles are being collected";
    const MISSED: &str =
        "over a fifth of the CPU time was not sampled: SIGPROF was blocked, or ticks were merged";
    let collection = Collection::new();
    let (started, used_before) = (Instant::now(), timer::cpu_time());
    let outcome = collection.record_during(|| {
        let _timer = Timer::start()?;
        while let Some(left) = duration.checked_sub(started.elapsed()) {
            if cancelled() {
                let reason = "the CPU profile was cancelled";
                return Err(io::Error::new(ErrorKind::Interrupted, reason));
            }
            thread::sleep(left.min(POLL));
        }
        Ok(())
    });
    outcome.ok_or_else(|| io::Error::new(ErrorKind::ResourceBusy, BUSY))??;
    let duration = started.elapsed();
    let due = timer::cpu_time().since(used_before).0 / PERIOD.0;

    let (mut rows, mut taken) = (Vec::new(), 0);
    collection.for_each_stack(|stack, count| {
        rows.push(row(stack, None, [count, count * PERIOD.0, 0, 0]));
        taken += count;
    });
    let comments = [
        (collection.overflowed(), TABLE_FULL),
        (due > 10 && taken * 5 < due * 4, MISSED),
    ];
    let mut samples = Samples::new(rows, PERIOD.0, &comments);
    samples.duration = Some(duration);
    Ok(samples)
}

/// Keeps the signals coming.
struct Timer(());

impl Timer {
    fn start() -> io::Result<Timer> {
        let (users, source) = &mut *TIMER.lock();
        if *users == 0 {
            *source = Some(timer::start(on_signal, PERIOD)?);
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
            timer::stop(source);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;
    use std::process::Command;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use super::*;
    use crate::export::{cpu, symbolize};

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
            symbolize(&profile)
                .folded()
                .iter()
                .any(|line| line.contains("::spin"))
        });
        DONE.store(true, Relaxed);
        busy.join().unwrap();
        assert!(found);
        let timers = std::fs::read_to_string("/proc/self/timers").unwrap_or_default();
        assert_eq!(timers, "");
    }

    #[test]
    fn a_program_started_by_exec_during_a_collection_survives() {
        if !timer::posix_timers_signal_the_running_thread() {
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
