//! `Once`, built on a mutex so that a slow initialiser shows in the profiles and the live view.

use crate::lock::Lock;
use crate::queue::Condition;
use crate::raw::notify;
use crate::shim::atomic::AtomicU32;
use crate::shim::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::shim::futex;
use crate::state::Mode::Exclusive;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

/// How far a [`Once`] has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnceState {
    /// No closure has run.
    New,
    /// The last closure panicked.
    Poisoned,
    /// A closure is running.
    InProgress,
    /// A closure has returned.
    Done,
}

impl OnceState {
    /// Whether the last closure panicked.
    pub const fn is_poisoned(self) -> bool {
        matches!(self, OnceState::Poisoned)
    }

    /// The same as [`Self::is_poisoned`].
    pub const fn poisoned(self) -> bool {
        self.is_poisoned()
    }

    /// Whether a closure has returned.
    pub const fn is_completed(self) -> bool {
        matches!(self, OnceState::Done)
    }

    /// The same as [`Self::is_completed`].
    pub const fn done(self) -> bool {
        self.is_completed()
    }
}

/// Runs an initialiser once, with the methods of `parking_lot::Once`.
pub struct Once {
    /// An `OnceState`, [`RETURNED`] or [`AWAITED`]. Until a closure has returned, it changes only
    /// under `running`.
    state: AtomicU32,
    running: Lock<false>,
    finished: Condition,
}

/// The closure has returned, but its thread may not have unlocked yet. Whoever is told `Done` may
/// free the `Once`, so saying so is the last thing that the thread does to it.
const RETURNED: u32 = DONE + 1;
/// The same, and threads may be asleep on `state`.
const AWAITED: u32 = DONE + 2;
const DONE: u32 = OnceState::Done as u32;

impl UnwindSafe for Once {}
impl RefUnwindSafe for Once {}

const POISONED: &str = "Once instance has previously been poisoned";

impl Once {
    const_fn! {
        /// One whose closure has yet to run.
        pub fn new() -> Once {
            Once::in_state(OnceState::New)
        }
    }

    const_fn! {
        /// One that will never run a closure.
        pub fn new_completed() -> Once {
            Once::in_state(OnceState::Done)
        }
    }

    const_fn! {
        fn in_state(state: OnceState) -> Once {
            Once { state: AtomicU32::new(state as u32), running: Lock::new(), finished: Condition::new() }
        }
    }

    /// How far it has got.
    #[inline]
    pub fn state(&self) -> OnceState {
        // Acquire: pairs with the Release in `Running::set` and `say_done`.
        match self.state.load(Acquire) {
            DONE => OnceState::Done,
            state if state == OnceState::New as u32 => OnceState::New,
            state if state == OnceState::Poisoned as u32 => OnceState::Poisoned,
            _ => OnceState::InProgress,
        }
    }

    /// For the thread whose closure has returned, when it has unlocked.
    fn say_done(&self) {
        let state = &raw const self.state;
        if self.state.swap(DONE, Release) == AWAITED {
            futex::wake(state);
        }
    }

    /// For any other thread that has seen the closure return. It waits for the rest of one unlock.
    fn until_done(&self) {
        if !self.is_completed() {
            _ = (self.state).compare_exchange(RETURNED, AWAITED, Relaxed, Relaxed);
            while !self.is_completed() {
                futex::wait(&self.state, AWAITED, None);
            }
            // Each sleeper wakes the next.
            futex::wake(&self.state);
        }
    }

    #[track_caller]
    fn lock(&self) -> Running<'_> {
        self.running.lock(Exclusive);
        Running(self)
    }

    /// Whether a closure has returned. If so, all that it wrote is visible.
    #[inline]
    pub fn is_completed(&self) -> bool {
        self.state().is_completed()
    }

    /// Runs `f` unless a closure has returned before, waiting for one that is running.
    ///
    /// # Panics
    /// If an earlier closure panicked.
    #[inline]
    #[track_caller]
    pub fn call_once<F: FnOnce()>(&self, f: F) {
        self.call_once_force(|state| {
            assert!(!state.is_poisoned(), "{POISONED}");
            f();
        });
    }

    /// As [`Self::call_once`], but tries again after a panic, and tells `f` if there was one.
    #[inline]
    #[track_caller]
    pub fn call_once_force<F: FnOnce(OnceState)>(&self, f: F) {
        if !self.is_completed() {
            self.attempt(f);
            crate::shim::keep_frame();
        }
    }

    #[cold]
    #[track_caller]
    fn attempt(&self, f: impl FnOnce(OnceState)) {
        let running = self.lock();
        let before = running.state();
        if before.is_completed() {
            drop(running);
            return self.until_done();
        }
        running.set(OnceState::InProgress as u32);
        let mut attempt = Attempt {
            running,
            result: OnceState::Poisoned as u32,
        };
        f(before);
        attempt.result = RETURNED;
        drop(attempt);
        self.say_done();
    }

    /// Waits until a closure has returned.
    ///
    /// # Panics
    /// If one panics instead, or has done so.
    #[track_caller]
    pub fn wait(&self) {
        self.wait_until(|state| state.is_completed() || state.is_poisoned());
    }

    /// Waits until a closure has returned, however many panic first.
    #[track_caller]
    pub fn wait_force(&self) {
        self.wait_until(OnceState::is_completed);
    }

    #[track_caller]
    fn wait_until(&self, settled: fn(OnceState) -> bool) {
        if !self.is_completed() {
            let running = self.lock();
            while !settled(running.state()) {
                // SAFETY: `running` stands for the hold.
                unsafe { self.running.wait_on(&self.finished, None, true) };
            }
            let completed = running.state().is_completed();
            drop(running);
            assert!(completed, "{POISONED}");
            self.until_done();
        }
    }
}

/// A hold of a `Once`'s lock.
struct Running<'a>(&'a Once);

impl Running<'_> {
    /// `Done` as soon as a closure has returned.
    fn state(&self) -> OnceState {
        match self.0.state.load(Relaxed) {
            RETURNED | AWAITED => OnceState::Done,
            _ => self.0.state(),
        }
    }

    fn set(&self, state: u32) {
        self.0.state.store(state, Release);
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        // SAFETY: `Once::lock` took the hold that this stands for.
        unsafe { self.0.running.unlock(Exclusive) };
    }
}

/// Publishes the result of a closure, whether it returns or unwinds, and then unlocks.
struct Attempt<'a> {
    running: Running<'a>,
    result: u32,
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        self.running.set(self.result);
        notify(&self.running.0.finished, usize::MAX);
    }
}

impl Default for Once {
    fn default() -> Once {
        Once::new()
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Once")
            .field("state", &self.state())
            .finish()
    }
}

#[cfg(all(test, not(spanlock_loom)))]
mod tests {
    use super::*;
    use std::time::Duration;

    /// The initialiser's unlock may hand the lock to a waiter that the child of a `fork` does not have.
    #[test]
    fn after_a_call_has_returned_nothing_waits_for_the_lock() {
        static ONCE: Once = Once::new();
        ONCE.call_once(|| ());
        let _heir = ONCE.lock();
        let (sender, answer) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            ONCE.call_once(|| unreachable!());
            ONCE.wait();
            sender.send(ONCE.state())
        });
        let answer = answer.recv_timeout(Duration::from_secs(30));
        assert_eq!(answer, Ok(OnceState::Done));
    }
}
