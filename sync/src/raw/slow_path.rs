//! A word with its wait queue locked: every decision about whom to wake or hand the lock to.
//!
//! Each exit restores invariants 1 to 3 of docs/lock-engine.md, so that no parked waiter is
//! forgotten and no hold goes uncharged.

use super::word::Word;
use crate::accounting::{self, Charge, Charges, Hold};
use crate::policy::{self, Fairness};
use crate::queue::{QueueGuard, WaiterRef};
use crate::recorder;
use crate::shim::atomic::Ordering::{AcqRel, Relaxed};
use crate::state::{Mode, State};
use spanlock_base::clock::Nanos;

#[must_use]
pub(super) struct SlowPath<'a> {
    word: &'a Word,
    pub(super) queue: QueueGuard,
}

impl<'a> SlowPath<'a> {
    /// Is timed from when the bucket has been locked. Getting there is then part of the wait or the
    /// gap before it.
    #[inline]
    pub(super) fn enter(word: &'a Word) -> SlowPath<'a> {
        SlowPath::enter_at(word, None)
    }

    /// Is timed from when the caller set out to unlock, so that neither its attempt on the word nor
    /// locking the bucket is part of the hold that it ends.
    #[inline]
    pub(super) fn enter_to_unlock(word: &'a Word) -> SlowPath<'a> {
        SlowPath::enter_at(word, Some(recorder::now()))
    }

    #[inline]
    fn enter_at(word: &'a Word, attempted: Option<Nanos>) -> SlowPath<'a> {
        let mut queue = QueueGuard::lock(word.address());
        let now = match attempted {
            Some(attempted) if !queue.was_delayed() => {
                // The attempt may have hit the cache, so it is not allowed to eat a short hold.
                let most = Nanos(attempted.since(queue.account.time()).0 / 8);
                attempted.since(accounting::attempt_cost().min(most))
            }
            _ => recorder::now(),
        };
        let countdown = word.countdown();
        queue.account.advance(now);
        queue.account.count_skips(countdown);
        if countdown != 0 && queue.is_empty() {
            // A barger wrote it after the last waiter had left.
            word.set_countdown(0);
        }
        if !queue.pending().is_empty() && !word.state().is_contended() {
            // Left by an earlier lock at this address, which was dropped while held.
            queue.pending().lose(word.address());
        }
        SlowPath { word, queue }
    }

    /// The moment at which everything between entry and exit is taken to happen.
    pub(super) fn now(&self) -> Nanos {
        self.queue.account.time()
    }

    /// Unlocks the queue and unparks whoever was chosen. The caller reports the result.
    #[inline]
    pub(super) fn exit(mut self) -> Charges {
        self.restore_invariants();
        self.queue.unlock()
    }

    /// Opens the hold of a barger, whose unlock will report the charges.
    #[inline(never)]
    pub(super) fn time_hold(word: &Word) {
        let mut slow = SlowPath::enter(word);
        slow.queue.open_hold();
        slow.restore_invariants();
        slow.queue.unlock_quietly();
    }

    /// Charges whoever keeps out `mode` at this moment. Returns `charge` if nobody does.
    pub(super) fn charge_holder(&mut self, mode: Mode, charge: Charge) -> Charge {
        let mark = |state: State| (!state.admits(mode)).then(|| state.contended());
        if self.queue.handing_off || self.word.update(Relaxed, mark).is_none() {
            return charge;
        }
        self.queue.charge_holder(charge);
        Charge::NONE
    }

    /// Leaves the wake-up of a notified waiter to the unlock. False if the lock is free.
    pub(super) fn postpone(&mut self, waiter: WaiterRef) -> bool {
        // Invariant 1.
        let mark = |state: State| state.is_held().then(|| state.contended());
        let is_held = !self.queue.handing_off && self.word.update(Relaxed, mark).is_some();
        if is_held {
            self.queue.postpone(waiter);
        }
        is_held
    }

    /// Takes the caller's waiter out of the queue.
    pub(super) fn leave(&mut self, waiter: WaiterRef) {
        self.queue.remove(waiter);
        if self.queue.is_empty() {
            self.word.set_countdown(0);
        }
    }

    /// Moves the caller's waiter as far towards the lock as it can go. True once it holds the lock.
    pub(super) fn acquire(&mut self, waiter: WaiterRef) -> bool {
        let mode = waiter.mode.get();
        let mut begins_hold = true;
        if waiter.handed_off.load(Relaxed) {
            waiter.handed_off.store(false, Relaxed);
            begins_hold = std::mem::take(&mut self.queue.handing_off);
        } else if mode != Mode::Drain {
            match self.word.admit(mode) {
                Some(before) => begins_hold = !before.is_held(),
                None => return false,
            }
        }
        if !mode.reads() {
            if !self.word.is_drained() {
                waiter.mode.set(Mode::Drain);
                self.queue.drainer = Some(waiter);
                return false;
            }
            begins_hold = true;
        }
        if begins_hold {
            self.queue.open_hold();
        }
        true
    }

    /// Withdraws the caller's claim, and leaves it holding the lock in `fallback`, if any.
    pub(super) fn withdraw_claim(&mut self, fallback: Option<Mode>) {
        let withdrawn = |state: State| Some(state.changed(Mode::Exclusive, fallback));
        self.word.update(Relaxed, withdrawn);
    }

    /// Ends the caller's hold, and keeps the lock in `to`, if any.
    #[inline]
    pub(super) fn release(&mut self, from: Mode, to: Option<Mode>, fairness: Fairness) {
        self.queue.close_hold();
        let fair = fairness == Fairness::Now || self.head_is_starving();
        let mut heirs = 0;
        // AcqRel: pairs as in `convert`. A waiter that is handed the lock follows through the
        // bucket's lock.
        self.word.update(AcqRel, |state| {
            let mut state = state.uncontended().changed(from, to);
            heirs = 0;
            for waiter in self.still_waiting().take_while(|_| fair) {
                if !state.admits(waiter.mode.get()) {
                    break;
                }
                state = state.with(waiter.mode.get());
                heirs += 1;
            }
            Some(state)
        });
        for waiter in self.still_waiting().take(heirs) {
            waiter.handed_off.store(true, Relaxed);
            self.queue.handing_off = true;
            if waiter.is_parked() {
                self.queue.wake(waiter);
            }
        }
    }

    fn still_waiting(&self) -> impl Iterator<Item = WaiterRef> + use<> {
        let waiters = self.queue.waiters();
        waiters.filter(|waiter| !waiter.handed_off.load(Relaxed))
    }

    fn head_is_starving(&self) -> bool {
        let head = self.queue.head().filter(|head| head.is_parked());
        head.is_some_and(|head| policy::is_starving(self.queue.head_age(), head.losses.get()))
    }

    /// Restores invariants 1 to 3, and sets the countdown.
    fn restore_invariants(&mut self) {
        // Invariant 6: with no waiter to keep it alive, the word may be gone.
        if self.queue.is_empty() {
            return;
        }
        let mut state = self.word.state();
        while let Err(actual) = self.wake_and_mark(state) {
            state = actual;
        }
        if self.queue.has_woken_any() {
            // The system call to come is not to be mistaken for a run of short holds.
            self.queue.account.skip_none();
        }
        let countdown = self.queue.account.countdown();
        if self.word.countdown() != countdown {
            self.word.set_countdown(countdown);
        }
    }

    /// Wakes whoever `state` calls for, and sets `CONTENDED` if it is needed. Fails if the state
    /// turns out to have changed.
    fn wake_and_mark(&mut self, state: State) -> Result<(), State> {
        self.wake_admitted(state);
        let drained = self.queue.drainer.is_some() && state.admits(Mode::Drain);
        let between_holds = !state.is_held() || self.queue.handing_off || drained;
        let account = &self.queue.account;
        let unseen_hold = account.hold().is_none() && account.has_waiters() && !between_holds;
        // Invariants 1 and 3.
        let needed = self.queue.has_parked() || unseen_hold || account.hold().is_some();
        if needed && !state.is_contended() {
            self.word.replace(state, state.contended(), Relaxed)?;
        }
        if unseen_hold {
            self.queue.account.open(Hold { whole: false });
        }
        Ok(())
    }

    /// Wakes the first parked waiter that `state` admits, and with a reader all the other readers.
    /// One that was woken earlier is no reason not to: it may wait for a CPU for a long time.
    fn wake_admitted(&mut self, state: State) {
        let drainer = self.queue.drainer.filter(|drainer| drainer.is_parked());
        if let Some(drainer) = drainer.filter(|_| state.admits(Mode::Drain)) {
            self.queue.wake(drainer);
        }
        if state.is_held_exclusively() {
            return;
        }
        let mut admitted = self.queue.parked_for(|mode| state.admits(mode));
        let Some(first) = admitted.next() else { return };
        self.queue.wake(first);
        if first.mode.get() != Mode::Exclusive {
            let joins = |mode: Mode| mode.is_shared() && state.admits(mode);
            for reader in self.queue.parked_for(joins) {
                self.queue.wake(reader);
            }
        }
    }
}

#[cfg(all(test, not(spanlock_loom)))]
mod tests {
    use super::*;

    #[test]
    fn an_unlock_with_no_queue_leaves_the_word_alone_once_it_is_free() {
        let word = Word::new(0);
        assert!(word.admit(Mode::Exclusive).is_some());
        word.set_countdown(7);
        let mut slow = SlowPath::enter_to_unlock(&word);
        slow.release(Mode::Exclusive, None, Fairness::Eventual);
        let stale = word.countdown();
        // Another thread locks, unlocks and frees the lock, and its memory is used again.
        word.set_countdown(0xabcd);
        let _ = slow.exit();
        assert_eq!((stale, word.countdown()), (0, 0xabcd));
    }
}
