//! How soon a waiter has the lock after the unlock, when a busy thread wants its core.

use crate::contenders::Mutex;
use bench_worker::{Job, Latencies, Report};
use core_affinity::CoreId;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{hint, thread};

const HOLD: Duration = Duration::from_micros(100);
/// Between trials the waiter sleeps, as a thread does between requests.
const REST: Duration = Duration::from_millis(3);

// The steps of a trial.
const ASKED: u8 = 1;
const HELD: u8 = 2;
const FINISHED: u8 = 3;

pub fn run<M: Mutex>(job: &Job) -> Report {
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    let [holders_core, shared_core, ..] = cores[..] else {
        return Report::skip("it needs two cores");
    };
    let pin = |core: CoreId| core_affinity::set_for_current(core);
    if !pin(shared_core) {
        return Report::skip("threads cannot be pinned to a core here");
    }
    let (lock, step, start) = (M::default(), AtomicU8::new(0), Instant::now());
    let spin_until = |done: &dyn Fn() -> bool| {
        while !done() {
            hint::spin_loop();
        }
    };
    // Waits for `wanted`. False if the trials ended first.
    let reach = |wanted| {
        spin_until(&|| [wanted, FINISHED].contains(&step.load(SeqCst)));
        step.load(SeqCst) == wanted
    };
    let hold = || {
        pin(holders_core);
        while reach(ASKED) {
            let mut unlocked_at = lock.lock();
            step.store(HELD, SeqCst);
            let end = Instant::now() + HOLD;
            spin_until(&|| Instant::now() >= end);
            *unlocked_at = start.elapsed().as_nanos() as u64;
        }
    };
    let trial = |_| {
        thread::sleep(REST);
        step.store(ASKED, SeqCst);
        reach(HELD);
        let unlocked_at = Duration::from_nanos(*lock.lock());
        start.elapsed() - unlocked_at
    };
    let mut delays = thread::scope(|scope| {
        scope.spawn(hold);
        scope.spawn(|| pin(shared_core) && reach(FINISHED));
        let delays = Vec::from_iter((0..job.scaled(100)).map(trial));
        step.store(FINISHED, SeqCst);
        Latencies::from(delays)
    });
    let report = Report::new(0).with("median", delays.percentile(50.0));
    delays.add_to(report)
}
