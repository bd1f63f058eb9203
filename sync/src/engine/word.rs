//! The word in every lock, and what can be done with it alone.
//!
//! Every change to `state` is a read-modify-write. So an Acquire that takes the lock pairs with
//! the Release of every holder before it: in [`Word::release`] or in `Visit::release`.

use super::report::{self, Label};
use super::state::{Mode, State};
use super::visit::Visit;
use crate::PROFILED;
use crate::shim::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release};
use crate::shim::atomic::{AtomicU16, AtomicU32};
use crate::shim::{MODEL, keep_frame};
use crossbeam_utils::Backoff;

/// All-zero bytes are a free lock.
pub(crate) struct Word {
    state: AtomicU32,
    /// Zero while there is no queue. Otherwise the barger that finds it at one times its hold,
    /// and the others count it down. It is only a hint: a barger may overwrite a newer value,
    /// which the next visit puts right.
    pace: AtomicU16,
    /// What would be padding, for the enclosing lock to use.
    pub(crate) spare: u16,
}

/// What a release does about the queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fairness {
    /// Grants the lock only to a waiter that is overdue.
    Eventual,
    /// Grants the lock if anybody is queued.
    Now,
}

impl Word {
    const_fn! {
        pub(crate) fn new(spare: u16) -> Word {
            Word { state: AtomicU32::new(0), pace: AtomicU16::new(0), spare }
        }
    }

    #[inline]
    pub(crate) fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    #[inline]
    pub(crate) fn state(&self) -> State {
        State(self.state.load(Relaxed))
    }

    #[inline]
    pub(super) fn replace(&self, old: State, new: State, order: Ordering) -> Result<(), State> {
        match self.state.compare_exchange(old.0, new.0, order, Relaxed) {
            Ok(_) => Ok(()),
            Err(actual) => Err(State(actual)),
        }
    }

    /// Applies `change` unless it declines. Returns the state that it was applied to.
    #[inline]
    pub(super) fn update(
        &self,
        order: Ordering,
        mut change: impl FnMut(State) -> Option<State>,
    ) -> Option<State> {
        let mut state = self.state();
        loop {
            match self.replace(state, change(state)?, order) {
                Ok(()) => return Some(state),
                Err(actual) => state = actual,
            }
        }
    }

    /// Whether the readers have gone from under this thread's claim.
    pub(super) fn is_drained(&self) -> bool {
        // Acquire: pairs with each reader's Release in `release`.
        State(self.state.load(Acquire)).admits(Mode::Drain)
    }

    #[inline]
    pub(super) fn pace(&self) -> u16 {
        self.pace.load(Relaxed)
    }

    #[inline]
    pub(super) fn set_pace(&self, pace: u16) {
        self.pace.store(pace, Relaxed);
    }

    #[inline]
    pub(crate) fn has_queue(&self) -> bool {
        self.pace() != 0
    }

    /// One attempt to take the lock, which may fail even though it could be had.
    #[inline(always)]
    pub(crate) fn enter(&self, mode: Mode) -> bool {
        let before = if mode == Mode::Exclusive {
            State::FREE
        } else {
            self.state()
        };
        // Acquire: see the top of the file.
        let entered = before.admits(mode)
            && !before.is_full()
            && self.replace(before, before.with(mode), Acquire).is_ok();
        if entered {
            self.entered(mode, before);
        }
        entered
    }

    /// Takes the lock unless that would mean waiting.
    #[inline]
    pub(crate) fn try_enter(&self, mode: Mode) -> bool {
        // Acquire: see the top of the file.
        let before = self.update(Acquire, |state| {
            let drained = mode != Mode::Exclusive || state.admits(Mode::Drain);
            (state.admits(mode) && drained && !state.is_full()).then(|| state.with(mode))
        });
        before
            .inspect(|&before| self.entered(mode, before))
            .is_some()
    }

    /// Adds `mode` to the state if it is admitted, and returns the state before.
    pub(super) fn admit(&self, mode: Mode) -> Option<State> {
        let backoff = Backoff::new();
        loop {
            let state = self.state();
            if !state.admits(mode) {
                return None;
            }
            // Acquire: see the top of the file.
            if self.replace(state, state.with(mode), Acquire).is_ok() {
                return Some(state);
            }
            // Readers that collide get more done by taking turns with the cache line.
            if mode.is_shared() && !MODEL {
                backoff.spin();
            }
        }
    }

    /// Follows every acquisition by a thread that is not in the queue.
    #[inline(always)]
    pub(super) fn entered(&self, mode: Mode, before: State) {
        let pace = if PROFILED { self.pace() } else { 0 };
        if pace != 0 && !before.is_held() {
            std::hint::cold_path();
            if pace == 1 {
                self.time_hold(mode)
            } else {
                self.set_pace(pace - 1)
            }
        }
    }

    #[inline(never)]
    fn time_hold(&self, mode: Mode) {
        let mut visit = Visit::begin(self);
        visit.open_hold(mode);
        visit.end_quietly();
    }

    /// Turns this thread's upgradable hold into an exclusive one, if it is the only reader.
    #[inline]
    pub(crate) fn try_upgrade(&self) -> bool {
        let upgraded = |state: State| state.changed(Mode::Upgradable, Some(Mode::Exclusive));
        // Acquire: pairs with the Release of the readers that have left.
        self.update(Acquire, |state| {
            (state.readers() == 1).then(|| upgraded(state))
        })
        .is_some()
    }

    /// Gives up a hold in `mode`. The holder's stack must be the caller's.
    ///
    /// # Safety
    /// The caller owns such a hold.
    #[inline(always)]
    pub(crate) unsafe fn release(&self, mode: Mode, slowly: impl FnOnce()) {
        let done = if mode.is_shared() {
            let before = State(self.state.fetch_sub(mode.bits(), Release));
            !before.is_attended() || before.readers() > 1
        } else {
            self.replace(State::FREE.with(mode), State::FREE, Release)
                .is_ok()
        };
        if !done {
            slowly();
            keep_frame();
        }
    }

    /// What `release` leaves to its `slowly`.
    ///
    /// # Safety
    /// As for `release`, which has just been called with the same `mode`.
    pub(crate) unsafe fn finish_release(&self, mode: Mode, label: Label) {
        if mode.is_shared() {
            let mut visit = Visit::begin_release(self);
            visit.last_reader_left();
            report::settle(label, visit.end());
        } else {
            // SAFETY: the fast path failed, so the caller still owns the hold.
            unsafe { self.change(mode, None, Fairness::Eventual, label) };
        }
    }

    /// Ends an exclusive or upgradable hold, and keeps the lock in mode `to`, if any.
    ///
    /// # Safety
    /// The caller owns a hold in mode `from`.
    pub(crate) unsafe fn change(
        &self,
        from: Mode,
        to: Option<Mode>,
        fairness: Fairness,
        label: Label,
    ) {
        let must_grant = fairness == Fairness::Now && self.has_queue();
        let alone = |state: State| (!state.is_attended()).then(|| state.changed(from, to));
        // AcqRel: a release, and for an upgrade also an acquisition. See the top of the file.
        if must_grant || self.update(AcqRel, alone).is_none() {
            let mut visit = Visit::begin_release(self);
            visit.release(from, to, fairness);
            report::settle(label, visit.end());
        }
    }

    /// Makes the lock free, whatever it was.
    pub(crate) fn reset(&self) {
        self.state.store(State::FREE.0, Relaxed);
        self.set_pace(0);
    }
}
