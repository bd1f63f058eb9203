//! The background thread, which pre-zeroes chunks ahead of demand and releases idle memory, and what
//! callers do in its place.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::time::Duration;

use spanlock_base::clock::{self, Nanos};
use spanlock_base::{descriptors, settings, thread};

use super::{fitness, stores};
use crate::heap::caches::registry;
use crate::heap::layout::CHUNK;
use crate::heap::os::locks::{self, InnerLock};
use crate::heap::os::{self, Fork, ForkStage, KIB, Priority, ThreadId};
use crate::heap::pages::{self, DENSE, DOORBELL, Reasons, room};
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

/// The kind of call that is on its way out of the allocator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// C's `free` may be called by glibc, which frees a thread's variables, of any size, under a lock that
    /// starting one needs.
    CFree,
    Other,
}

/// If the doorbell was rung and there is no thread, starts one or does its work. Call with no lock held.
#[inline]
pub fn answer_doorbell(occasion: Occasion) {
    if DOORBELL.is_unanswered() {
        start_thread_or_work(occasion);
    }
}

/// The same even if it was not rung, because time passes.
pub fn poll(occasion: Occasion) {
    room::survey_if_due();
    let may_start_thread = || {
        occasion != Occasion::CFree
            && settings::background_thread()
            && ThreadId::current().priority() != Priority::RealTime
            && !os::holds_loader_lock()
    };
    spanlock_profiler::attend_to_files(room::get(), may_start_thread);
    if !DOORBELL.has_listener() {
        start_thread_or_work(occasion);
    }
}

#[cold]
fn start_thread_or_work(occasion: Occasion) {
    let (time, held) = (clock::now(), pages::held_bytes());
    let wanted = !policy::is_small(held) && schedule().wants_thread(time, DOORBELL.is_unanswered());
    if wanted && occasion != Occasion::CFree && settings::background_thread() && may_start(time) {
        if !DOORBELL.claim() || thread::spawn(OPTIONS, main).is_ok() {
            return;
        }
        schedule().note_thread_refused(time);
        DOORBELL.abandon();
    }
    DOORBELL.answer();
    if !policy::is_small(held) || pages::is_draining() {
        release_excess(time, held);
    }
    if let Ok(plan) = tick(time, Worker::Caller) {
        stores::release(&plan);
    }
}

/// Turns the background thread off. Returns whether it has yet to notice.
pub fn stop_background_thread() -> bool {
    settings::set_background_thread(false);
    DOORBELL.ring(Reasons::ALL);
    DOORBELL.has_listener()
}

fn may_start(time: Nanos) -> bool {
    spanlock_base::local! {
        static UNFIT_UNTIL: Cell<Nanos> = Cell::new(Nanos(0));
    }
    UNFIT_UNTIL.with(|until| {
        let recent = time < until.get();
        let fit = !recent && fitness::is_fit();
        if !recent && !fit {
            until.set(Nanos(time.0 + policy::UNFIT_FOR.0));
        }
        fit && !descriptors::has_left() && !os::holds_loader_lock()
    })
}

/// Releases what must not wait for a next call, which may never come.
fn release_excess(time: Nanos, held: usize) {
    let look = schedule().looks_for_excess(pages::freed_bytes(), held);
    let found = look && stores::release(&Plan::EXCESS_SLICES).bytes > 0;
    let draining = schedule().is_draining(time, found);
    pages::set_draining(draining);
    let (spare, left) = (pages::spare_bytes(), room::get().left);
    if let Some(excess) = Plan::without_thread(spare, held, left, draining) {
        stores::release(&excess);
    }
}

/// Takes on the next tick, or says how long to wait before asking again.
#[inline]
fn tick(time: Nanos, worker: Worker) -> Result<Plan, Duration> {
    let delay = policy::release_delay(settings::release_delay(), room::get());
    let mut schedule = schedule();
    let plan = schedule.tick(time, delay, worker, pages::held_bytes())?;
    pages::set_now(schedule.now);
    Ok(plan)
}

fn main() {
    thread::set_name(c"spanlock");
    let mut backlog = Backlog::default();
    while settings::background_thread() {
        let rung = DOORBELL.take();
        if rung.overlaps(Reasons::FREED) {
            backlog.note_freed();
        }
        if rung.overlaps(Reasons::GROWTH) {
            // The process may have chosen anew. While it grows, a caller will soon start a successor.
            if backlog.checks_fitness(clock::now()) && !fitness::is_fit() {
                break;
            }
            backlog.note_growth(clock::now());
            // Bounded, so that releasing gets its turn however fast the chunks are taken.
            (0..policy::MAX_PREZEROED / CHUNK).all(|_| DENSE.prezero_chunk());
        }
        let time = clock::now();
        if schedule().begins_mending(time) {
            let step = pages::mend();
            schedule().note_mending(time, step);
        }
        let until_mending = schedule().until_mending(time);
        match tick(time, Worker::Background).map_err(|wait| backlog.sleep(time, wait)) {
            Ok(plan) => backlog.note_tick(&plan, stores::release(&plan), pages::spare_bytes()),
            Err(Sleep::WhileGrowing(wait)) => DOORBELL.wait(Reasons::SHORTAGE, Some(wait)),
            Err(Sleep::UntilTick(wait)) => DOORBELL.wait(
                Reasons::GROWTH,
                Some(until_mending.map_or(wait, |it| it.min(wait))),
            ),
            Err(Sleep::UntilRung) if !registry::is_empty() => {
                DOORBELL.wait(Reasons::ALL, until_mending)
            }
            // A process lives until its last thread ends, and this one must not be what keeps it alive.
            Err(Sleep::UntilRung) if DOORBELL.try_leave() => return,
            Err(Sleep::UntilRung) => {}
        }
    }
    DOORBELL.abandon();
    DOORBELL.ring(Reasons::FREED);
    // Those who freed memory until now left it to this thread.
    release_excess(clock::now(), pages::held_bytes());
}

pub fn pass_lock(fork: &Fork) {
    fork.pass(&SCHEDULE);
    if fork.is(ForkStage::InChild) {
        fitness::forget_threads();
        schedule().note_fork(pages::held_bytes());
        DOORBELL.abandon();
    }
}

/// Call in the parent of a fork, with no lock held.
pub fn note_child() {
    let time = clock::now();
    schedule().note_child(time);
    if DOORBELL.has_listener() {
        DOORBELL.ring(Reasons::FREED);
    }
}
