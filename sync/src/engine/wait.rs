//! What a thread does when it finds the lock taken.

use super::account::Charge;
use super::queue::{NoUnwind, Node, NodeRef};
use super::report::{self, Label};
use super::state::{Mode, State};
use super::stopwatch::Stopwatch;
use super::visit::Visit;
use super::word::Word;
use crate::holds::Holder;
use crate::recorder;
use crate::shim::MODEL;
use crate::shim::atomic::Ordering::Relaxed;
use spanlock_profiler::clock::Nanos;
use std::cell::Cell;
use std::panic::Location;
use std::time::Instant;

/// Spinning outside the queue. Long enough for a short hold to end; short enough that a thread
/// seldom loses its CPU here, where nobody can see it wait.
const ALONE: Backoff = Backoff {
    pause: 50,
    longest: 800,
    looks: 8,
};

/// The same for a thread that is thrashing. It leaves the holder to do hundreds of holds with the
/// lock in its own cache, at the price of a longer wait.
const STANDING_BACK: Backoff = Backoff {
    pause: 8_000,
    longest: 8_000,
    looks: 4,
};

/// Looks from inside the queue before sleeping, which together take about as long as being woken.
/// Each follows a yield: where threads outnumber CPUs, the holder may be waiting for this one.
const QUEUED_LOOKS: u32 = if MODEL { 1 } else { 12 };

/// On a busy CPU a yield can last a whole time slice, and only a sleeper can be overdue. So a
/// waiter that has waited this long yields no more.
const LONGEST_YIELDING: Nanos = Nanos(4_000_000);

/// How many further waits a missed charge may be tried on.
const SECOND_CHANCES: u8 = 8;

/// A thread's wish for a lock.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    /// `Drain` stands for an upgrade, whose claim has been made.
    pub(crate) mode: Mode,
    pub(crate) deadline: Option<Instant>,
    pub(crate) label: Label,
    pub(crate) location: Option<&'static Location<'static>>,
    pub(crate) thread: Option<&'static Holder>,
}

impl Request {
    fn has_expired(&self) -> bool {
        self.deadline
            .is_some_and(|deadline| Instant::now() >= deadline)
    }
}

/// Takes the lock, waiting if need be. False if the deadline came first.
///
/// # Panics
/// If hundreds of millions of read guards have been leaked.
pub(crate) fn acquire(word: &Word, request: &Request) -> bool {
    let reading = !matches!(request.mode, Mode::Exclusive | Mode::Drain);
    assert!(
        !(reading && word.state().is_full()),
        "too many readers hold this RwLock"
    );
    let mut mode = request.mode;
    // Losing a race for a lock that would have let us in is not a wait.
    if advance(word, &mut mode) {
        return true;
    }
    let mut waiter = Waiter {
        word,
        request,
        mode,
        watch: Stopwatch::start(request.label),
    };
    let acquired = waiter.spin_alone() || waiter.wait_in_queue();
    waiter.watch.stop();
    acquired
}

/// Goes as far towards the lock as it can from outside the queue. True once the lock is held.
fn advance(word: &Word, mode: &mut Mode) -> bool {
    if *mode != Mode::Drain {
        let Some(before) = word.admit(*mode) else {
            return false;
        };
        if *mode != Mode::Exclusive || before.admits(Mode::Drain) {
            word.entered(*mode, before);
            return true;
        }
        *mode = Mode::Drain;
    }
    let drained = word.is_drained();
    if drained {
        word.entered(Mode::Exclusive, State::FREE);
    }
    drained
}

/// A charge for a holder that had gone by the time its waiter reached the bucket. The next holder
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

struct Waiter<'a> {
    word: &'a Word,
    request: &'a Request,
    /// What it waits for while outside the queue.
    mode: Mode,
    watch: Stopwatch,
}

/// What a node does next if the lock is not to be had.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Otherwise {
    Spin,
    Sleep,
    GiveUp,
}

/// The pauses between a spinning thread's looks at the lock, in nanoseconds. Each is twice the last.
struct Backoff {
    pause: u64,
    longest: u64,
    looks: u64,
}

impl Iterator for Backoff {
    type Item = Nanos;

    fn next(&mut self) -> Option<Nanos> {
        self.looks = self.looks.checked_sub(1)?;
        if MODEL {
            self.looks = 0;
        }
        let pause = self.pause;
        self.pause = self.longest.min(pause * 2);
        Some(Nanos(pause))
    }
}

impl Waiter<'_> {
    /// Spins outside the queue, where the holder need not know of it. True if that got the lock.
    fn spin_alone(&mut self) -> bool {
        if self.watch.keeps_everything() {
            return false;
        }
        // Nobody else can use the lock during a drain, so there is nothing to stand back for.
        let mut standing_back = self.watch.is_thrashing() && self.mode != Mode::Drain;
        if standing_back && self.word.state().is_attended() {
            // Among holds this short, one that somebody is watching has probably lost its CPU.
            return false;
        }
        let mut backoff = if standing_back { STANDING_BACK } else { ALONE };
        if let Some(missed) = MISSED
            .with(Cell::get)
            .filter(|missed| missed.lock == self.word.address())
        {
            MISSED.with(Cell::take);
            self.lay(missed.charge, missed.chances);
        }
        // Otherwise, starting the stopwatch was pause enough.
        let mut looking = !standing_back;
        loop {
            if let Some(charge) = self.watch.charge_through_look() {
                let chances = if self.watch.point_was_in_first_look() {
                    SECOND_CHANCES
                } else {
                    0
                };
                self.lay(charge, chances);
                self.watch.read_clock();
            }
            self.watch.take_stack_if_due();
            if looking && advance(self.word, &mut self.mode) {
                self.watch.pass_look();
                if let Some(charge) = self.watch.charge() {
                    report::handoff(self.request.label, charge);
                }
                return true;
            }
            if standing_back && self.mode == Mode::Drain {
                (standing_back, backoff) = (false, ALONE);
            }
            let Some(pause) = backoff.next().filter(|_| !self.request.has_expired()) else {
                return false;
            };
            self.watch.pause(pause);
            looking = true;
        }
    }

    /// Lays `charge` on the holder. If there is none, it is handoff, unless it has `chances` left.
    #[cold]
    fn lay(&self, charge: Charge, chances: u8) {
        let label = self.request.label;
        let mut visit = Visit::begin(self.word);
        let unblamed = self.blame(&mut visit, charge);
        match chances.checked_sub(1) {
            Some(chances) if !unblamed.is_none() && !label.is_inner() => {
                self.end(visit, Charge::NONE);
                let missed = Missed {
                    lock: self.word.address(),
                    label,
                    charge,
                    chances,
                };
                if let Some(older) = MISSED.with(|slot| slot.replace(Some(missed))) {
                    report::handoff(older.label, older.charge);
                }
            }
            _ => self.end(visit, unblamed),
        }
    }

    /// Returns `charge` if there is no holder to take it.
    fn blame(&self, visit: &mut Visit, charge: Charge) -> Charge {
        if visit.blame_holder(self.mode, charge) {
            Charge::NONE
        } else {
            charge
        }
    }

    fn end(&self, visit: Visit, unblamed: Charge) {
        let mut bill = visit.end();
        bill.handoff = bill.handoff + unblamed;
        report::settle(self.request.label, bill);
    }

    /// Waits in the queue. False if the deadline came first.
    #[inline(never)]
    fn wait_in_queue(&mut self) -> bool {
        let recorded = self.watch.is_recorded();
        let node = Node::new(
            self.word.address(),
            Some(*self.request),
            self.watch.started(),
        );
        node.mode.set(self.mode);
        let no_unwind = NoUnwind;

        let mut visit = Visit::begin(self.word);
        self.watch.set_clock(visit.now);
        let charge = self.watch.charge();
        let mut unblamed = charge.map_or(Charge::NONE, |charge| self.blame(&mut visit, charge));
        // SAFETY: `node` is not moved. The loop ends only by `leave`, `sleep` returns only with no
        // ring owed, and `no_unwind` closes the other way out.
        let node = unsafe { visit.join(&node, recorded) };
        let mut looks = QUEUED_LOOKS;
        let mut otherwise = Otherwise::Spin;
        let acquired = loop {
            if visit.acquire(node) {
                break true;
            }
            let mode = node.mode.get();
            match otherwise {
                Otherwise::GiveUp => {
                    if mode == Mode::Drain {
                        let upgrading = self.request.mode == Mode::Drain;
                        visit.withdraw_claim(upgrading.then_some(Mode::Upgradable));
                    }
                    break false;
                }
                Otherwise::Sleep => {
                    node.stack.set(self.watch.stack());
                    visit.fall_asleep(node);
                    self.end(visit, std::mem::take(&mut unblamed));
                    otherwise = self.sleep(node);
                    looks = QUEUED_LOOKS;
                }
                Otherwise::Spin => {
                    self.watch.set_clock(visit.now);
                    self.end(visit, std::mem::take(&mut unblamed));
                    otherwise = self.spin(node, mode, &mut looks);
                }
            }
            visit = Visit::begin(self.word);
        };
        visit.leave(node, recorded);
        self.watch.set_clock(visit.now);
        self.end(visit, unblamed);
        no_unwind.dismiss();
        acquired
    }

    /// Spins until the lock is worth a visit, or until it is time for something else.
    fn spin(&mut self, node: NodeRef, mode: Mode, looks: &mut u32) -> Otherwise {
        loop {
            if self.request.has_expired() {
                return Otherwise::GiveUp;
            }
            if *looks == 0 || self.watch.elapsed() > LONGEST_YIELDING {
                self.watch.prepare_to_sleep();
                return Otherwise::Sleep;
            }
            *looks -= 1;
            self.watch.set_clock(recorder::give_way());
            self.watch.take_stack_if_due();
            if node.granted.load(Relaxed) || self.word.state().admits(mode) {
                return Otherwise::Spin;
            }
        }
    }

    fn sleep(&mut self, node: NodeRef) -> Otherwise {
        let rung = node.bell.wait(self.request.deadline);
        if !rung {
            let mut visit = Visit::begin(self.word);
            let ring_is_owed = !visit.get_up(node);
            self.end(visit, Charge::NONE);
            if ring_is_owed {
                node.bell.wait(None);
            }
        }
        self.watch.read_clock();
        self.watch.take_stack_if_due();
        if rung {
            Otherwise::Spin
        } else {
            Otherwise::GiveUp
        }
    }
}
