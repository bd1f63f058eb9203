//! What was last read of the memory limit, and the reading of it.
//!
//! Only the program's own threads read it. One that knows of no second thread may close any descriptor, or
//! count on the lowest being free.

#![forbid(unsafe_code)]

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use spanlock_base::clock::{self, Nanos};
use spanlock_base::limit::{self, Room};

use super::doorbell::Reasons;
use super::store::DOORBELL;
use crate::heap::os::locks::{self, InnerLock};
use crate::heap::os::{self, Fork};
use crate::heap::policy::{self, Surveys};

static SURVEYS: InnerLock<Surveys> = InnerLock::new(Surveys::NEW);
/// These three are written under that lock, and read without it by decisions that can bear to be late.
static LIMIT: AtomicUsize = AtomicUsize::new(Room::UNLIMITED.limit);
static LEFT: AtomicUsize = AtomicUsize::new(Room::UNLIMITED.left);
static NEXT_SURVEY: AtomicU64 = AtomicU64::new(NEVER);

const NEVER: u64 = u64::MAX;

#[inline]
pub fn get() -> Room {
    let (limit, left) = (LIMIT.load(Relaxed), LEFT.load(Relaxed));
    Room { limit, left }
}

fn with<T>(work: impl FnOnce(&mut Surveys) -> T) -> T {
    let mut surveys = SURVEYS.lock(&locks::BUDGET);
    let result = work(&mut surveys);
    NEXT_SURVEY.store(surveys.next(get()).map_or(NEVER, |time| time.0), Relaxed);
    result
}

pub(super) fn note_growth(bytes: usize) {
    with(|surveys| surveys.note_growth(bytes));
}

/// Call with no lock held.
#[inline]
pub fn survey_if_due() {
    if NEXT_SURVEY.load(Relaxed) != NEVER {
        let time = clock::now();
        if NEXT_SURVEY.load(Relaxed) <= time.0 {
            survey_unless(time, |surveys| {
                surveys.next(get()).is_none_or(|next| next > time)
            });
        }
    }
}

/// Reads the limit now, and returns it. Call with no lock held.
pub fn survey() -> Room {
    survey_unless(clock::now(), |_| false)
}

#[cold]
fn survey_unless(time: Nanos, is_needless: impl FnOnce(&Surveys) -> bool) -> Room {
    match with(|surveys| (!is_needless(surveys)).then(|| surveys.note_survey(time))) {
        None => return get(),
        Some(true) => os::survey_host(),
        Some(false) => {}
    }
    let (before, room) = (get(), limit::read());
    with(|_| {
        LIMIT.store(room.limit, Relaxed);
        LEFT.store(room.left, Relaxed);
    });
    if policy::is_tight(room) && room.left < before.left {
        // The background thread may be asleep for a delay that has just become shorter.
        DOORBELL.ring(Reasons::ALL);
    }
    room
}

pub fn pass_lock(fork: &Fork) {
    fork.pass(&SURVEYS);
}
