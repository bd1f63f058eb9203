//! The word in every lock, and what can be done with it alone.
//!
//! Every change to `state` is a read-modify-write. So an Acquire that takes the lock pairs with
//! the Release of every holder before it: in [`Word::unlock_fast`], `convert` or `SlowPath::release`.

use crate::shim::MODEL;
use crate::shim::atomic::Ordering::{self, Acquire, Relaxed, Release};
use crate::shim::atomic::{AtomicU16, AtomicU32};
use crate::state::{Mode, State};
use crossbeam_utils::Backoff;

/// All-zero bytes are a free lock.
pub(crate) struct Word {
    state: AtomicU32,
    /// Zero while there is no queue. Otherwise the barger that finds it at one times its hold,
    /// and the others count it down. It is only a hint: a barger may overwrite a newer value,
    /// which the next slow path puts right.
    countdown: AtomicU16,
    /// What would be padding, for the enclosing lock to use.
    pub(crate) spare: u16,
}

impl Word {
    const_fn! {
        pub(crate) fn new(spare: u16) -> Word {
            Word { state: AtomicU32::new(0), countdown: AtomicU16::new(0), spare }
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
        let result = self.state.compare_exchange(old.0, new.0, order, Relaxed);
        result.map(drop).map_err(State)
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
        // Acquire: pairs with each reader's Release: see the top of the file.
        State(self.state.load(Acquire)).admits(Mode::Drain)
    }

    #[inline]
    pub(super) fn countdown(&self) -> u16 {
        self.countdown.load(Relaxed)
    }

    #[inline]
    pub(super) fn set_countdown(&self, countdown: u16) {
        self.countdown.store(countdown, Relaxed);
    }

    #[inline]
    pub(crate) fn has_queue(&self) -> bool {
        self.countdown() != 0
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

    /// Gives up a hold in `mode`. False if the caller still has it, and `unlock_slow` must follow.
    ///
    /// # Safety
    /// The caller owns such a hold.
    #[inline(always)]
    pub(crate) unsafe fn unlock_fast(&self, mode: Mode) -> bool {
        if mode.is_shared() {
            !State(self.state.fetch_sub(mode.bits(), Release)).keeps_last_reader()
        } else {
            self.replace(State::FREE.with(mode), State::FREE, Release)
                .is_ok()
        }
    }

    /// Makes the lock free, whatever it was.
    pub(crate) fn reset(&self) {
        self.state.store(State::FREE.0, Relaxed);
        self.set_countdown(0);
    }
}
