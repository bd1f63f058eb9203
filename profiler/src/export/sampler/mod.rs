//! Collects a CPU profile: keeps a timer on each thread for a while, and copies what the signal handler
//! counted. What the process's own clock shows beyond that is `[unsampled]`.

mod roster;

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use spanlock_base::clock::{self, Nanos};

use super::samples::{Samples, Stack, UNSAMPLED, address_of_name, signed};
use super::sources::{TABLE_FULL, row};
use crate::record::cpu::Collection;
use crate::record::signal;
use roster::{PERIOD, Roster};

/// How soon a cancellation is noticed, and at best a new thread that has not announced itself.
const ROUND: Duration = Duration::from_millis(10);
/// Scans are spaced by this many times their cost, so they take 2% of a core however many threads there are.
const SCAN_SPACING: u32 = 50;
/// Each costs some tens of microseconds. In a storm of new threads, the others wait for a scan.
const NEWCOMERS_PER_ROUND: usize = 8;

pub(super) fn collect(duration: Duration, cancelled: &dyn Fn() -> bool) -> io::Result<Samples> {
    const BUSY: &str = "too many CPU profiles are being collected";
    const REFUSED: &str = "the system refused a timer, so some threads are [unsampled]: allow \
                           timer_create, or raise the limit on pending signals";
    signal::install()?;
    let process_time = || clock::read(libc::CLOCK_PROCESS_CPUTIME_ID);
    let (collection, started) = (Collection::new(), Instant::now());
    let outcome = collection.record_during(|| {
        let (mut roster, before) = (Roster::new(&collection), process_time());
        roster.scan();
        follow_threads(&collection, &mut roster, duration, cancelled)?;
        io::Result::Ok((
            roster.finish(),
            process_time().since(before),
            roster.refused,
        ))
    });
    let (unsampled, used, refused) =
        outcome.ok_or_else(|| io::Error::new(ErrorKind::ResourceBusy, BUSY))??;
    let duration = started.elapsed();
    let comments = [(collection.overflowed(), TABLE_FULL), (refused, REFUSED)];
    let mut samples = samples(&collection, unsampled, used, &comments);
    samples.duration = Some(duration);
    Ok(samples)
}

fn follow_threads(
    collection: &Collection,
    roster: &mut Roster,
    duration: Duration,
    cancelled: &dyn Fn() -> bool,
) -> io::Result<()> {
    let own_time = || clock::read(libc::CLOCK_THREAD_CPUTIME_ID);
    let started = Instant::now();
    let mut next_scan = started;
    while let Some(left) = duration.checked_sub(started.elapsed()) {
        if cancelled() {
            let reason = "the CPU profile was cancelled";
            return Err(io::Error::new(ErrorKind::Interrupted, reason));
        }
        let end = Instant::now() + left.min(ROUND);
        let rest_of_round = || end.saturating_duration_since(Instant::now());
        let newcomers = std::iter::from_fn(|| collection.wait_for_newcomer(rest_of_round()));
        for thread in newcomers.take(NEWCOMERS_PER_ROUND) {
            roster.add_newcomer(thread);
        }
        std::thread::sleep(rest_of_round());
        if end >= next_scan {
            let before = own_time();
            roster.scan();
            next_scan = end + Duration::from(own_time().since(before)) * SCAN_SPACING;
        }
    }
    Ok(())
}

/// `used` is the CPU time of the whole process.
fn samples(
    collection: &Collection,
    unsampled: HashMap<String, Nanos>,
    used: Nanos,
    comments: &[(bool, &'static str)],
) -> Samples {
    let values = |count: u64| [count, count * PERIOD.0, 0, 0];
    let synthetic = |stack: &[u64], count| ((Stack::from(stack), None), values(count).map(signed));
    let (mut rows, mut names, mut counted) = (Vec::new(), HashMap::new(), 0);
    collection.for_each_stack(|stack, count| {
        rows.push(row(stack, None, values(count)));
        counted += count;
    });
    for (thread, time) in unsampled {
        let name = format!("[unsampled thread {thread}]");
        let (address, count) = (address_of_name(&name), time.0 / PERIOD.0);
        rows.push(synthetic(&[address, UNSAMPLED], count));
        names.insert(address, name);
        counted += count;
    }
    let rest = (used.0 / PERIOD.0).saturating_sub(counted);
    rows.push(synthetic(&[UNSAMPLED], rest));
    let mut samples = Samples::new(rows, PERIOD.0, comments);
    samples.names = names;
    samples
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;
    use std::process::Command;
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::thread;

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
        let mut shell = Command::new("sh");
        shell.args(["-c", "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done"]);
        let start_timers = || {
            signal::install()?;
            let roster = Box::new(Roster::new(Box::leak(Box::new(Collection::new()))));
            Box::leak(roster).scan();
            Ok(())
        };
        // SAFETY: this takes no lock but that of libc's allocator, which works in a forked child.
        unsafe { shell.pre_exec(start_timers) };
        let status = shell.status().unwrap();
        assert!(status.success(), "{status}");
    }
}
