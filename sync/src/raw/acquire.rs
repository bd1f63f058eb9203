//! Taking a lock: at once, by spinning, or from its wait queue.

use super::slow_path::SlowPath;
use super::word::Word;
use crate::PROFILED;
use crate::accounting::{self, Charge, Label, LockType, WaitTimer, report};
use crate::policy::{self, Recent, Spin, Thrashing};
use crate::queue::{NoUnwind, Request, Waiter, WaiterRef};
use crate::shim::atomic::Ordering::{Acquire, Relaxed};
use crate::state::{Mode, State};
use spanlock_base::clock::Nanos;
use std::cell::Cell;
use std::mem;

/// How many further waits a missed charge may be tried on.
const SECOND_CHANCES: u8 = 8;

/// One attempt to take the lock, which may fail even though it could be had.
#[inline(always)]
pub(crate) fn lock_fast(word: &Word, mode: Mode) -> bool {
    let before = if mode == Mode::Exclusive {
        State::FREE
    } else {
        word.state()
    };
    // Acquire: see the top of word.rs.
    let locked =
        before.admits_at_once(mode) && word.replace(before, before.with(mode), Acquire).is_ok();
    if locked {
        count_barge(word, before);
    }
    locked
}

/// Takes the lock unless that would mean waiting.
#[inline]
pub(crate) fn try_lock(word: &Word, mode: Mode) -> bool {
    // Acquire: see the top of word.rs.
    let before = word.update(Acquire, |state| {
        let drained = mode != Mode::Exclusive || state.admits(Mode::Drain);
        (state.admits(mode) && drained && !state.is_full()).then(|| state.with(mode))
    });
    before.map(|before| count_barge(word, before)).is_some()
}

/// Takes the lock, waiting if need be. False if the deadline came first.
///
/// # Panics
/// If hundreds of millions of read guards have been leaked.
pub(crate) fn lock_slow(word: &Word, request: &Request) -> bool {
    let mut mode = request.mode;
    let overflows = mode.reads() && word.state().is_full();
    assert!(!overflows, "too many readers hold this RwLock");
    // Losing a race for a lock that would have let us in is not a wait.
    if attempt(word, &mut mode) {
        return true;
    }
    let mut wait = Wait {
        word,
        request,
        mode,
        timer: WaitTimer::start(request.label),
    };
    let acquired = wait.spin() || wait.wait_in_queue();
    wait.timer.stop();
    acquired
}

/// Follows every acquisition by a thread that is not in the queue.
#[inline(always)]
fn count_barge(word: &Word, before: State) {
    let countdown = if PROFILED { word.countdown() } else { 0 };
    if countdown != 0 && !before.is_held() {
        std::hint::cold_path();
        if countdown == 1 {
            SlowPath::time_hold(word)
        } else {
            word.set_countdown(countdown - 1)
        }
    }
}

/// Goes as far towards the lock as it can from outside the queue. True once the lock is held.
fn attempt(word: &Word, mode: &mut Mode) -> bool {
    if *mode != Mode::Drain {
        let Some(before) = word.admit(*mode) else {
            return false;
        };
        if *mode != Mode::Exclusive || before.admits(Mode::Drain) {
            count_barge(word, before);
            return true;
        }
        *mode = Mode::Drain;
    }
    let drained = word.is_drained();
    if drained {
        count_barge(word, State::FREE);
    }
    drained
}

/// A charge for a holder that had gone by the time its waiter locked the queue. The next holder
/// that this thread waits for on the same lock stands in.
#[derive(Clone, Copy)]
struct Missed {
    lock: usize,
    label: Label,
    charge: Charge,
    chances: u8,
}

local! {
    static MISSED: Cell<Option<Missed>> = Cell::new(None);
}
local! {
    static THRASHING: Cell<Thrashing> = Cell::new(Thrashing::NO);
}

/// Has this thread's next wait back off. No model is long enough for a trial.
#[cfg(all(test, spanlock_loom))]
pub(crate) fn assume_thrashing() {
    THRASHING.with(|slot| slot.set(Thrashing::FOUND));
}

/// One thread's wait for one lock.
struct Wait<'a> {
    word: &'a Word,
    request: &'a Request,
    /// What it waits for while outside the queue.
    mode: Mode,
    timer: WaitTimer,
}

/// What a queued waiter does next if the lock is not to be had.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    Spin,
    Park,
    GiveUp,
}

impl Wait<'_> {
    /// Spins outside the queue, where the holder need not know of it. True if that got the lock.
    fn spin(&mut self) -> bool {
        let back_off = self.note_thrashing();
        if self.timer.keeps_everything() {
            return false;
        }
        self.retry_missed_charge();
        if let Some(length) = back_off {
            self.back_off(length);
        }
        let mut spin = Spin::FIRST;
        loop {
            self.sample_if_due();
            if attempt(self.word, &mut self.mode) {
                if let Some(charge) = self.timer.charge_after_success() {
                    report::handoff(self.request.label, charge);
                }
                return true;
            }
            match spin.next_pause() {
                Some(pause) if !self.request.has_expired() => self.timer.pause(pause),
                _ => return false,
            }
        }
    }

    /// Leaves the lock alone until the wait has lasted for `length`.
    fn back_off(&mut self, length: Nanos) {
        // The first pause ends early if the wait is to be sampled.
        for _ in 0..2 {
            self.sample_if_due();
            self.timer.pause(length.since(self.timer.elapsed()));
        }
    }

    /// Returns the back-off that this wait calls for, if any.
    #[inline]
    fn note_thrashing(&self) -> Option<Nanos> {
        let (last_wait, since_last_wait) = self.timer.last_wait();
        let recent = Recent {
            last_wait,
            since_last_wait,
            attempt_cost: accounting::attempt_cost(),
        };
        let is_rwlock = self.request.label.lock_type == LockType::RwLock;
        let mut thrashing = THRASHING.with(Cell::get);
        let back_off = thrashing.begin_wait(recent, is_rwlock);
        THRASHING.with(|slot| slot.set(thrashing));
        back_off.filter(|_| policy::may_back_off(self.mode) && !self.request.has_expired())
    }

    /// Charges the holder and takes this thread's stack, if the next attempt is to be sampled.
    #[inline]
    fn sample_if_due(&mut self) {
        if let Some(charge) = self.timer.charge_through_attempt() {
            let saw_holder = self.timer.point_was_in_first_attempt();
            self.charge_holder(charge, if saw_holder { SECOND_CHANCES } else { 0 });
            self.timer.read_clock();
        }
        self.timer.take_stack_if_due();
    }

    fn retry_missed_charge(&self) {
        if let Some(missed) = MISSED.with(Cell::get)
            && missed.lock == self.word.address()
        {
            MISSED.with(Cell::take);
            self.charge_holder(missed.charge, missed.chances);
        }
    }

    /// If there is no holder, `charge` is handoff time, unless it has `chances` left.
    #[cold]
    fn charge_holder(&self, charge: Charge, chances: u8) {
        let (lock, label) = (self.word.address(), self.request.label);
        let mut slow = SlowPath::enter(self.word);
        let unblamed = slow.charge_holder(self.mode, charge);
        match chances.checked_sub(1) {
            Some(chances) if !unblamed.is_none() && !label.is_inner() => {
                self.exit(slow, Charge::NONE);
                let missed = Missed {
                    lock,
                    label,
                    charge,
                    chances,
                };
                if let Some(older) = MISSED.with(|slot| slot.replace(Some(missed))) {
                    report::handoff(older.label, older.charge);
                }
            }
            _ => self.exit(slow, unblamed),
        }
    }

    fn exit(&self, slow: SlowPath, unblamed: Charge) {
        let mut charges = slow.exit();
        charges.handoff = charges.handoff + unblamed;
        report::charges(self.request.label, charges);
    }

    /// False if the deadline came first.
    #[inline(never)]
    fn wait_in_queue(&mut self) -> bool {
        let (started, recorded) = (self.timer.started(), self.timer.is_recorded());
        let waiter = Waiter::new(self.word.address(), Some(*self.request), started, recorded);
        waiter.mode.set(self.mode);
        let no_unwind = NoUnwind;

        let mut slow = SlowPath::enter(self.word);
        self.timer.set_clock(slow.now());
        let spun = self.timer.charge();
        let mut unblamed = spun.map_or(Charge::NONE, |spun| slow.charge_holder(self.mode, spun));
        // SAFETY: `waiter` is not moved. The loop ends only by `leave`, `park` returns only with no
        // unpark owed, and `no_unwind` closes the other way out.
        let waiter = unsafe { slow.queue.push(&waiter) };
        let has_spun = !self.timer.keeps_everything();
        let mut spin = if has_spun { Spin::NONE } else { Spin::FIRST };
        let (mut next, mut losses) = (Next::Spin, 0u8);
        let acquired = loop {
            if slow.acquire(waiter) {
                break true;
            }
            let mode = waiter.mode.get();
            match next {
                Next::GiveUp => {
                    if mode == Mode::Drain {
                        let upgrading = self.request.mode == Mode::Drain;
                        slow.withdraw_claim(upgrading.then_some(Mode::Upgradable));
                    }
                    break false;
                }
                Next::Park => {
                    waiter.stack.set(self.timer.stack());
                    waiter.losses.set(losses);
                    slow.queue.mark_parked(waiter);
                    self.exit(slow, mem::take(&mut unblamed));
                    (next, spin, losses) =
                        (self.park(waiter), Spin::WOKEN, losses.saturating_add(1));
                }
                Next::Spin => {
                    self.timer.set_clock(slow.now());
                    self.exit(slow, mem::take(&mut unblamed));
                    next = self.spin_in_queue(waiter, mode, &mut spin);
                }
            }
            slow = SlowPath::enter(self.word);
        };
        slow.leave(waiter);
        self.timer.set_clock(slow.now());
        self.exit(slow, unblamed);
        no_unwind.dismiss();
        acquired
    }

    /// Spins until the lock is worth another try, or until it is time for something else.
    fn spin_in_queue(&mut self, waiter: WaiterRef, mode: Mode, spin: &mut Spin) -> Next {
        loop {
            if self.request.has_expired() {
                return Next::GiveUp;
            }
            let Some(pause) = spin.next_pause() else {
                self.timer.prepare_to_park();
                return Next::Park;
            };
            self.timer.pause(pause);
            self.timer.take_stack_if_due();
            if waiter.handed_off.load(Relaxed) || self.word.state().admits(mode) {
                return Next::Spin;
            }
        }
    }

    fn park(&mut self, waiter: WaiterRef) -> Next {
        let in_time = waiter.parker.park(self.request.deadline);
        if !in_time {
            let mut slow = SlowPath::enter(self.word);
            let unpark_is_owed = !slow.queue.mark_awake(&waiter);
            self.exit(slow, Charge::NONE);
            if unpark_is_owed {
                waiter.parker.park(None);
            }
        }
        self.timer.read_clock();
        self.timer.take_stack_if_due();
        if in_time { Next::Spin } else { Next::GiveUp }
    }
}
