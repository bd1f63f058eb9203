//! The locks of other libraries, seen through the C functions that they call.
//!
//! std's locks and those over parking_lot_core call libc's `syscall` for a futex, and only when they are
//! contended: a wait is a waiter, and a wake comes from a holder as it unlocks. C's locks are the pthread
//! functions. So the program gets definitions of both, which watch the call and then make it.
//!
//! | Module | Job |
//! |---|---|
//! | `symbols` | The definitions, in assembly |
//! | `futex`, `pthread` | What they jump to |
//! | `next` | libc's own pthread functions |
//! | `pace` | Which of a thread's pthread unlocks are timed |
//! | `waiter` | One sleep, from the accounts to the profiles |
//! | `layouts` | All that we know of the others' private words |
//! | `accounts` | For each lock that is waited for, the waiting that nobody has been blamed for yet |
//!
//! These calls come from anywhere: other allocators, signal handlers, fork handlers, a collector that has
//! stopped every other thread. So nothing here allocates or takes a lock, and nothing writes to theirs. A
//! sleeper is held up only for a waker that has yet to make its call.

mod accounts;
pub(crate) mod layouts;
mod waiter;

#[cfg(not(all(test, spanlock_loom)))]
pub mod futex;
#[cfg(all(test, spanlock_loom))]
mod models;
#[cfg(not(all(test, spanlock_loom)))]
mod next;
#[cfg(not(all(test, spanlock_loom)))]
mod pace;
#[cfg(not(all(test, spanlock_loom)))]
pub mod pthread;
mod symbols;

pub use symbols::jumps;

use crate::recorder;
use spanlock_base::settings;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// libfaketime's clock takes a pthread mutex, which we would then try to time while holding it.
static CLOCK_IS_REPLACED: AtomicBool = AtomicBool::new(false);

/// Whether this thread's calls are to be recorded now.
#[inline]
fn is_watching() -> bool {
    settings::all_locks() && recorder::is_recording() && !CLOCK_IS_REPLACED.load(Relaxed)
}

/// For whoever defines the symbols, to call as the program is loaded. It takes the loader's lock.
#[cfg(not(all(test, spanlock_loom)))]
pub fn start() {
    next::find_all();
    if next::clock_is_replaced() {
        if is_watching() {
            spanlock_base::stderr::warn(&[
                b"another library replaces clock_gettime, so SPANLOCK_ALL_LOCKS is turned off",
            ]);
        }
        CLOCK_IS_REPLACED.store(true, Relaxed);
        settings::set_all_locks(false);
    }
    accounts::forget_at_fork();
    spanlock_profiler::sleeps::note_all_locks_in_use();
}

/// [`start`] for the `spanlock` crate. If our calls go on to the preload, that is to pass them through.
#[cfg(not(all(test, spanlock_loom)))]
pub fn start_linked() {
    start();
    next::stand_down_preload();
}
