//! The background thread, which pre-zeroes chunks ahead of demand and releases idle memory, and what
//! callers do in its place.

#![forbid(unsafe_code)]

use std::time::Duration;

use spanlock_base::{clock, settings, thread};

use super::stores;
use crate::heap::caches::registry;
use crate::heap::layout::CHUNK;
use crate::heap::os::locks::{self, InnerLock};
use crate::heap::os::{self, Fork, ForkStage, KIB};
use crate::heap::pages::{self, DENSE, DOORBELL, Reasons};
use crate::heap::policy::{self, Backlog, Plan, Schedule, Sleep, Worker};

/// A small stack costs little where memory is locked.
const OPTIONS: thread::Options = thread::Options {
    stack: 512 * KIB,
    profiled: false,
};

static SCHEDULE: InnerLock<Schedule> = InnerLock::new(Schedule::NEW);

fn schedule() -> impl std::ops::DerefMut<Target = Schedule> {
    SCHEDULE.lock(&locks::SCHEDULE)
}

/// If the doorbell was rung and there is no thread, starts one or does its work. Call with no lock held.
#[inline]
pub fn answer_doorbell() {
    if DOORBELL.is_unanswered() {
        start_thread_or_work();
    }
}

/// The same even if it was not rung, because time passes.
pub fn poll() {
    if !DOORBELL.has_listener() {
        start_thread_or_work();
    }
}

#[cold]
fn start_thread_or_work() {
    let (time, held) = (clock::now(), pages::held_bytes());
    let wanted = !policy::is_small(held) && schedule().wants_thread(time, DOORBELL.is_unanswered());
    // We may be called by the loader or from its callbacks, under locks that `pthread_create` waits for.
    if wanted && settings::background_thread() && spanlock_profiler::may_start_thread() {
        if !DOORBELL.claim() || thread::spawn(OPTIONS, main).is_ok() {
            return;
        }
        schedule().note_thread_refused(time);
        DOORBELL.abandon();
    }
    DOORBELL.answer();
    if let Some(excess) = Plan::without_thread(pages::spare_bytes(), held) {
        stores::release(&excess);
    }
    if let Ok(plan) = tick(time, Worker::Caller) {
        stores::release(&plan);
    }
}

/// Takes on the next tick, or says how long to wait before asking again.
#[inline]
fn tick(time: clock::Nanos, worker: Worker) -> Result<Plan, Duration> {
    let delay = settings::release_delay();
    let mut schedule = schedule();
    let plan = schedule.tick(time, delay, worker, pages::held_bytes())?;
    pages::set_now(schedule.now);
    Ok(plan)
}

fn main() {
    thread::set_name(c"spanlock");
    os::reset_scheduling();
    let mut backlog = Backlog::default();
    while settings::background_thread() {
        let rung = DOORBELL.take();
        if rung.overlaps(Reasons::FREED) {
            backlog.note_freed();
        }
        if rung.overlaps(Reasons::GROWTH) {
            backlog.note_growth(clock::now());
            // Bounded, so that releasing gets its turn however fast the chunks are taken.
            (0..policy::MAX_PREZEROED / CHUNK).all(|_| DENSE.prezero_chunk());
        }
        let time = clock::now();
        match tick(time, Worker::Background).map_err(|wait| backlog.sleep(time, wait)) {
            Ok(plan) => backlog.note_tick(&plan, stores::release(&plan), pages::spare_bytes()),
            Err(Sleep::WhileGrowing(wait)) => DOORBELL.wait(Reasons::SHORTAGE, Some(wait)),
            Err(Sleep::UntilTick(wait)) => DOORBELL.wait(Reasons::GROWTH, Some(wait)),
            Err(Sleep::UntilRung) if !registry::is_empty() => DOORBELL.wait(Reasons::ALL, None),
            // A process lives until its last thread ends, and this one must not be what keeps it alive.
            Err(Sleep::UntilRung) if DOORBELL.try_leave() => return,
            Err(Sleep::UntilRung) => {}
        }
    }
    DOORBELL.abandon();
}

pub fn pass_lock(fork: &Fork) {
    fork.pass(&SCHEDULE);
    if fork.is(ForkStage::InChild) {
        schedule().note_fork(pages::held_bytes());
        DOORBELL.abandon();
    }
}
