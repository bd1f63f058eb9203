//! A stay in a lock's bucket: all changes to its queue, and all decisions about whom to wake.
//!
//! Every visit ends by restoring these, so that no sleeper is forgotten and no hold goes unbilled:
//!
//! 1. If a node sleeps, then `ATTEND` is set, or another node is awake and so will visit again.
//! 2. If the drainer sleeps, or the head sleeps and is overdue, then `ATTEND` is set.
//! 3. If the account has a hold open, or the lock has a tab, then `ATTEND` is set.
//!
//! The first lets a running thread take and release the lock at full speed while one woken waiter
//! is on its way, instead of waking another at each release.
//!
//! Once a release has freed the lock, only a queued waiter keeps its memory alive: the next holder
//! may drop it. So a visit that ends with no queue does not touch the word on its way out.

use super::account::{Charge, Hold};
use super::queue::{Node, NodeRef, Queue, Rings};
use super::report::Bill;
use super::state::{Mode, State};
use super::stopwatch;
use super::table::Shelf;
use super::word::{Fairness, Word};
use crate::recorder;
use crate::shim::atomic::Ordering::{AcqRel, Relaxed};
use spanlock_profiler::clock::Nanos;

/// How long the head of a queue puts up with bargers before it is overdue. A grant to a sleeper
/// idles the lock for tens of microseconds, so this costs a saturated lock a few percent.
pub(crate) const PATIENCE: Nanos = Nanos(1_000_000);

#[must_use]
pub(super) struct Visit<'a> {
    word: &'a Word,
    shelf: Shelf,
    queue: Queue,
    rings: Rings,
    /// What this thread owes as a holder.
    owed: Charge,
    /// The moment at which everything in this visit is taken to happen.
    pub(super) now: Nanos,
}

impl<'a> Visit<'a> {
    /// A visit that takes place once the bucket has been reached. Getting there is then part of
    /// the wait or the gap before it.
    #[inline]
    pub(super) fn begin(word: &'a Word) -> Visit<'a> {
        Visit::begin_at(word, None)
    }

    /// A visit that takes place when the caller set out to unlock, so that neither its look at the
    /// word nor getting to the bucket is part of the hold that it ends.
    #[inline]
    pub(super) fn begin_release(word: &'a Word) -> Visit<'a> {
        Visit::begin_at(word, Some(recorder::now()))
    }

    #[inline]
    fn begin_at(word: &'a Word, looked: Option<Nanos>) -> Visit<'a> {
        let shelf = Shelf::of(word.address());
        let mut queue = shelf.take_queue(word.address());
        let now = match looked {
            Some(looked) if !shelf.delayed => {
                // The look may have hit the cache, so it is not allowed to eat a short hold.
                let most = Nanos(looked.since(queue.account.time()).0 / 8);
                looked.since(stopwatch::typical_look().min(most))
            }
            _ => recorder::now(),
        };
        let pace = word.pace();
        let now = queue.account.advance(now, pace);
        if pace != 0 && queue.head().is_none() {
            // A barger wrote it after the last waiter had left.
            word.set_pace(0);
        }
        if shelf.has_tabs() && !word.state().is_attended() {
            // Left by an earlier lock at this address, which was dropped while held.
            shelf.lose_tab(word.address());
        }
        Visit {
            word,
            shelf,
            queue,
            rings: Rings::default(),
            owed: Charge::NONE,
            now,
        }
    }

    /// Leaves the bucket and wakes whoever was chosen. The bill is the caller's to report.
    #[inline]
    pub(super) fn end(mut self) -> Bill {
        self.restore();
        let handoff = self.queue.account.take_handoff();
        let bill = Bill {
            hold: self.owed,
            handoff,
            lost: self.shelf.take_lost(),
        };
        self.depart();
        bill
    }

    /// As `end`, for a visitor that has only opened a hold. Its release will report the rest.
    #[inline]
    pub(super) fn end_quietly(mut self) {
        self.restore();
        self.depart();
    }

    #[inline]
    fn depart(self) {
        self.shelf.put_queue(&self.queue);
        drop(self.shelf);
        self.rings.ring();
    }

    /// Blames whoever keeps out `mode` at this moment. False if nobody does.
    pub(super) fn blame_holder(&mut self, mode: Mode, charge: Charge) -> bool {
        let attend = |state: State| (!state.admits(mode)).then(|| state.attended());
        let held = !self.queue.granting && self.word.update(Relaxed, attend).is_some();
        if held {
            self.shelf.add_to_tab(self.word.address(), charge);
        }
        held
    }

    /// Adds the caller's node to the queue.
    ///
    /// # Safety
    /// As for [`Queue::push`].
    pub(super) unsafe fn join(&mut self, node: &Node, recorded: bool) -> NodeRef {
        if self.queue.head().is_none() {
            self.queue.head_since = self.now;
        }
        if recorded {
            self.queue.account.join();
        }
        // SAFETY: the caller's promise.
        unsafe { self.queue.push(node) }
    }

    /// Takes the caller's node out of the queue.
    pub(super) fn leave(&mut self, node: NodeRef, recorded: bool) {
        if self.queue.head() == Some(node) {
            self.queue.head_since = self.now;
        }
        if recorded {
            self.queue.account.leave();
        }
        self.queue.remove(&node);
        if self.queue.head().is_none() {
            self.word.set_pace(0);
        }
    }

    pub(super) fn fall_asleep(&mut self, node: NodeRef) {
        self.queue.mark_asleep(&node);
    }

    /// For a sleeper whose time ran out. False if a ring is on its way to it after all.
    pub(super) fn get_up(&mut self, node: NodeRef) -> bool {
        let asleep = node.is_asleep();
        if asleep {
            self.queue.mark_awake(&node);
        }
        asleep
    }

    /// Moves the caller's node as far towards the lock as it can go. True once it holds the lock.
    pub(super) fn acquire(&mut self, node: NodeRef) -> bool {
        let mode = node.mode.get();
        let mut begins_hold = true;
        if node.granted.load(Relaxed) {
            node.granted.store(false, Relaxed);
            begins_hold = std::mem::take(&mut self.queue.granting);
        } else if mode != Mode::Drain {
            match self.word.admit(mode) {
                Some(before) => begins_hold = !before.is_held(),
                None => return false,
            }
        }
        if matches!(mode, Mode::Exclusive | Mode::Drain) {
            if !self.word.is_drained() {
                node.mode.set(Mode::Drain);
                self.queue.drainer = Some(node);
                return false;
            }
            begins_hold = true;
        }
        if begins_hold {
            self.open_hold(mode);
        }
        true
    }

    /// Withdraws the caller's claim, and leaves it holding the lock in `fallback`, if any.
    pub(super) fn withdraw_claim(&mut self, fallback: Option<Mode>) {
        self.word.update(Relaxed, |state| {
            Some(state.changed(Mode::Exclusive, fallback))
        });
    }

    /// Notes that the caller has just begun a hold.
    #[inline]
    pub(super) fn open_hold(&mut self, mode: Mode) {
        if self.queue.account.hold().is_some() {
            // The last reader of the hold before has not got here yet. It will find this.
            let owed = self.queue.account.close();
            self.shelf.add_to_tab(self.word.address(), owed);
        }
        if self.queue.account.has_waiters() {
            let shared = !matches!(mode, Mode::Exclusive | Mode::Drain);
            self.queue.account.open(Hold {
                shared,
                whole: true,
            });
        }
    }

    /// Ends the caller's exclusive or upgradable hold, and keeps the lock in `to`, if any.
    #[inline]
    pub(super) fn release(&mut self, from: Mode, to: Option<Mode>, fairness: Fairness) {
        self.owed = self.queue.account.close() + self.shelf.take_tab(self.word.address());
        let granting = fairness == Fairness::Now || self.head_is_overdue();
        let mut grants = 0;
        // AcqRel: pairs as in `Word::change`. A grantee follows through the bucket's latch.
        self.word.update(AcqRel, |state| {
            let mut state = state.changed(from, to).unattended();
            grants = 0;
            for node in self.ungranted().take_while(|_| granting) {
                if !state.admits(node.mode.get()) {
                    break;
                }
                state = state.with(node.mode.get());
                grants += 1;
            }
            Some(state)
        });
        for node in self.ungranted().take(grants) {
            node.granted.store(true, Relaxed);
            self.queue.granting = true;
            if node.is_asleep() {
                self.queue.wake(node, &mut self.rings);
            }
        }
    }

    fn ungranted(&self) -> impl Iterator<Item = NodeRef> + use<> {
        self.queue
            .nodes()
            .filter(|node| !node.granted.load(Relaxed))
    }

    /// Collects what the readers owe. The caller left the word before it came here, so somebody
    /// else may have the lock by now.
    pub(super) fn last_reader_left(&mut self) {
        self.owed = self.shelf.take_tab(self.word.address());
        let state = self.word.state();
        if state.readers() == 0 && self.queue.account.hold().is_some_and(|hold| hold.shared) {
            self.owed = self.owed + self.queue.account.close();
        }
        if !state.is_held() {
            // If this fails there is a new holder, who will visit for nothing and clear the bit.
            let _ = self.word.replace(state, State::FREE, Relaxed);
        }
    }

    fn head_is_overdue(&self) -> bool {
        self.now.since(self.queue.head_since) >= PATIENCE
            && self.queue.head().is_some_and(|head| head.is_asleep())
    }

    /// Whether the sleepers cannot be left to a node that is awake.
    fn sleepers_are_stranded(&self) -> bool {
        self.queue.asleep() != 0 && (self.queue.awake() == 0 || self.head_is_overdue())
    }

    fn sleeping_drainer(&self) -> Option<NodeRef> {
        self.queue.drainer.filter(|drainer| drainer.is_asleep())
    }

    /// Restores the rules at the top of the file, and sets the pace of a queue.
    fn restore(&mut self) {
        if self.queue.head().is_none() {
            let owed = self.queue.account.wind_up();
            self.shelf.add_to_tab(self.word.address(), owed);
            return;
        }
        let mut state = self.word.state();
        while let Err(actual) = self.arrange(state) {
            state = actual;
        }
        if !self.rings.is_empty() {
            // The system call to come is not to be mistaken for a run of short holds.
            self.queue.account.skip_none();
        }
        let pace = self.queue.account.pace();
        if self.word.pace() != pace {
            self.word.set_pace(pace);
        }
    }

    /// Wakes whoever `state` calls for, and sets `ATTEND` if it is needed. Fails if the state
    /// turns out to have changed.
    fn arrange(&mut self, state: State) -> Result<(), State> {
        self.wake_admitted(state);
        if !state.is_held() {
            return Ok(());
        }
        let drained = self.queue.drainer.is_some() && state.admits(Mode::Drain);
        let changing_hands = self.queue.granting || drained;
        let account = &self.queue.account;
        let unseen_hold = account.hold().is_none() && account.has_waiters() && !changing_hands;
        let needed = unseen_hold
            || account.hold().is_some()
            || self.sleepers_are_stranded()
            || self.sleeping_drainer().is_some();
        if needed && !state.is_attended() {
            self.word.replace(state, state.attended(), Relaxed)?;
        }
        if unseen_hold {
            self.queue.account.open(Hold {
                shared: state.readers() != 0,
                whole: false,
            });
        }
        Ok(())
    }

    /// Wakes the first sleeper that `state` admits, and with a reader all the other readers.
    fn wake_admitted(&mut self, state: State) {
        if let Some(drainer) = self
            .sleeping_drainer()
            .filter(|_| state.admits(Mode::Drain))
        {
            self.queue.wake(drainer, &mut self.rings);
        }
        if state.is_held_exclusively() || !self.sleepers_are_stranded() {
            return;
        }
        let mut admitted = self
            .queue
            .nodes()
            .filter(|node| node.is_asleep() && state.admits(node.mode.get()));
        let Some(first) = admitted.next() else { return };
        self.queue.wake(first, &mut self.rings);
        if first.mode.get() != Mode::Exclusive {
            for reader in admitted.filter(|node| node.mode.get().is_shared()) {
                self.queue.wake(reader, &mut self.rings);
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
        assert!(word.enter(Mode::Exclusive));
        word.set_pace(7);
        let mut visit = Visit::begin_release(&word);
        visit.release(Mode::Exclusive, None, Fairness::Eventual);
        let stale_pace = word.pace();
        // Another thread locks, unlocks and frees the lock, and its memory is used again.
        word.set_pace(0xabcd);
        let _ = visit.end();
        assert_eq!((stale_pace, word.pace()), (0, 0xabcd));
    }
}
