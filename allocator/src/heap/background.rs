//! The background thread, which pre-zeroes chunks ahead of demand and does the chores.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use spanlock_profiler::clock::{self, Nanos};
use spanlock_profiler::settings;

use super::chores::{self, Backlog, Worker};
use super::doorbell::{Doorbell, Reasons};
use super::pool::DENSE;
use super::units::CHUNK;
use super::{os, registry};

/// While the heap grows the thread looks this often, which spares allocating threads a system call.
const POLL: Duration = Duration::from_millis(2);
/// The heap counts as growing for this long after it last began on a chunk.
const GROWTH_LASTS: Nanos = Nanos(30_000_000);
/// After a refusal, no thread is asked for until this much later.
const RETRY_AFTER: Nanos = Nanos(10_000_000_000);
const MAX_LEAD: usize = 4 * CHUNK;
/// Calls that the child of a fork answers itself. Programs fork to be alone, for `unshare` or `exec`,
/// and only a child that goes on to move several MiB gets a thread.
const CALLS_AFTER_FORK: u8 = 32;

static DOORBELL: Doorbell = Doorbell::new();
/// When the thread may next be started, in [`Nanos`].
static NOT_BEFORE: AtomicU64 = AtomicU64::new(0);
/// What is left of [`CALLS_AFTER_FORK`].
static CALLS_ALONE: AtomicU8 = AtomicU8::new(0);

/// Tells the thread, if there is one.
pub fn ring(reasons: Reasons) {
    DOORBELL.ring(reasons);
}

/// Tells the thread, starts it, or does its work. Call with no lock held.
#[inline]
pub fn call(reasons: Reasons) {
    if !DOORBELL.ring(reasons) {
        start_or_stand_in(reasons);
    }
}

/// Keeps the chores going where there is no thread, without waking one that sleeps.
pub fn stand_in_if_absent() {
    call(Reasons::NONE);
}

#[cold]
fn start_or_stand_in(reasons: Reasons) {
    let step = u8::from(reasons != Reasons::NONE);
    let alone = CALLS_ALONE
        .try_update(Relaxed, Relaxed, |left| (left > 0).then(|| left - step))
        .is_ok();
    let wanted = !alone && chores::heap_is_large() && settings::background_thread();
    if wanted && clock::now().0 >= NOT_BEFORE.load(Relaxed) && may_create_thread() {
        if !DOORBELL.claim() || os::spawn(main) {
            return ring(reasons);
        }
        NOT_BEFORE.store(clock::now().0 + RETRY_AFTER.0, Relaxed);
        DOORBELL.abandon();
    }
    chores::do_inline();
}

/// We may be called by the loader or from its callbacks, under locks that `pthread_create` can wait for.
fn may_create_thread() -> bool {
    #[cfg(feature = "preload")]
    if spanlock_profiler::called_by_loader() {
        return false;
    }
    !spanlock_profiler::inside_library_walk()
}

/// In the child of a fork, which has no such thread.
pub fn forget_thread() {
    CALLS_ALONE.store(
        if chores::heap_is_large() {
            CALLS_AFTER_FORK
        } else {
            0
        },
        Relaxed,
    );
    DOORBELL.abandon();
}

extern "C" fn main(_: *mut c_void) -> *mut c_void {
    os::become_background_thread(c"spanlock");
    let mut backlog = Backlog::UNKNOWN;
    let mut growing_until = Nanos(0);
    while settings::background_thread() {
        let rung = DOORBELL.take();
        if rung.overlaps(Reasons::CHORES) {
            backlog = Backlog::UNKNOWN;
        }
        if rung.overlaps(Reasons::GROWTH) {
            growing_until = Nanos(clock::now().0 + GROWTH_LASTS.0);
            // Bounded, so that the chores get their turn however fast the chunks are taken.
            for _ in 0..MAX_LEAD / CHUNK {
                if DENSE.spare_bytes() >= lead() || !DENSE.prezero_chunk() {
                    break;
                }
            }
        }
        let nap = match chores::next_tick(Worker::Background) {
            Ok(tick) => {
                tick.run(Worker::Background, &mut backlog);
                continue;
            }
            Err(nap) => nap,
        };
        if clock::now().0 < growing_until.0 {
            DOORBELL.wait(Reasons::SHORTAGE, Some(nap.min(POLL)));
        } else if backlog.any() {
            DOORBELL.wait(Reasons::GROWTH, Some(nap));
        } else if !registry::is_empty() {
            DOORBELL.wait(Reasons::ALL, None);
        } else if DOORBELL.try_leave() {
            // A process lives until its last thread ends, and this one must not be what keeps it alive.
            return std::ptr::null_mut();
        }
    }
    DOORBELL.abandon();
    std::ptr::null_mut()
}

/// How much to keep pre-zeroed: enough to ride out a slow huge page, and little beside the heap.
fn lead() -> usize {
    // Many threads' caches can make the heap large while little of it is in spans.
    if DENSE.is_small() || DENSE.held_bytes() < chores::LARGE_HEAP {
        return 0;
    }
    (DENSE.held_bytes() / 16).clamp(CHUNK, MAX_LEAD)
}
