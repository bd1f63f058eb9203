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

/// Returns whether it was. Call with no lock held.
#[inline]
pub fn survey_if_due() -> bool {
    if NEXT_SURVEY.load(Relaxed) == NEVER {
        return false;
    }
    let time = clock::now();
    let is_needless = |surveys: &Surveys| surveys.next(get()).is_none_or(|next| next > time);
    NEXT_SURVEY.load(Relaxed) <= time.0 && survey_unless(time, is_needless).is_some()
}

/// Reads the limit now, and returns it. Call with no lock held.
pub fn survey() -> Room {
    survey_unless(clock::now(), |_| false).unwrap_or_else(get)
}

#[cold]
fn survey_unless(time: Nanos, is_needless: impl FnOnce(&Surveys) -> bool) -> Option<Room> {
    if with(|surveys| (!is_needless(surveys)).then(|| surveys.note_survey(time)))? {
        os::survey_host();
    }
    let before = get();
    let room = limit::read_again(before);
    with(|_| {
        LIMIT.store(room.limit, Relaxed);
        LEFT.store(room.left, Relaxed);
    });
    if policy::is_tight(room) && room.left < before.left {
        // The background thread may be asleep for a delay that has just become shorter.
        DOORBELL.ring(Reasons::ALL);
    }
    Some(room)
}

pub fn pass_lock(fork: &Fork) {
    fork.pass(&SURVEYS);
}
