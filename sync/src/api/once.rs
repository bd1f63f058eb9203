//! `Once`, built on a mutex so that a slow initialiser shows in the profiles and the live view.

use super::condvar::Condvar;
use super::mutex::Mutex;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Release};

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
    /// An `OnceState`, which changes only under `running`.
    state: AtomicU8,
    running: Mutex<()>,
    finished: Condvar,
}

impl UnwindSafe for Once {}
impl RefUnwindSafe for Once {}

const POISONED: &str = "Once instance has previously been poisoned";

impl Once {
    /// One whose closure has yet to run.
    pub const fn new() -> Once {
        Once::in_state(OnceState::New)
    }

    /// One that will never run a closure.
    pub const fn new_completed() -> Once {
        Once::in_state(OnceState::Done)
    }

    const fn in_state(state: OnceState) -> Once {
        Once {
            state: AtomicU8::new(state as u8),
            running: Mutex::new(()),
            finished: Condvar::new(),
        }
    }

    /// How far it has got.
    #[inline]
    pub fn state(&self) -> OnceState {
        // Acquire: pairs with the Release in `Attempt::drop`.
        match self.state.load(Acquire) {
            state if state == OnceState::Done as u8 => OnceState::Done,
            state if state == OnceState::New as u8 => OnceState::New,
            state if state == OnceState::Poisoned as u8 => OnceState::Poisoned,
            _ => OnceState::InProgress,
        }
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
        let _running = self.running.lock();
        let before = self.state();
        if !before.is_completed() {
            self.state.store(OnceState::InProgress as u8, Release);
            let mut attempt = Attempt {
                once: self,
                result: OnceState::Poisoned,
            };
            f(before);
            attempt.result = OnceState::Done;
        }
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
            let mut running = self.running.lock();
            self.finished
                .wait_while(&mut running, |_| !settled(self.state()));
            assert!(self.is_completed(), "{POISONED}");
        }
    }
}

/// Publishes the result of a closure, whether it returns or unwinds.
struct Attempt<'a> {
    once: &'a Once,
    result: OnceState,
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        self.once.state.store(self.result as u8, Release);
        self.once.finished.notify_all();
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
