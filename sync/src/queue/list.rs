//! A wait queue, linked through the waiters' own stacks.

use crate::accounting::{Account, Label};
use crate::holds::{Holder, Line};
use crate::parker::Parker;
use crate::shim::atomic::AtomicBool;
use crate::shim::{Cell, MODEL};
use crate::state::Mode;
use spanlock_base::clock::Nanos;
use spanlock_profiler::contention::StackId;
use std::ops::Deref;
use std::ptr::NonNull;
use std::time::Instant;

/// One call that asks for a lock.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    /// `Drain` stands for an upgrade, whose claim has been made.
    pub(crate) mode: Mode,
    pub(crate) deadline: Option<Instant>,
    pub(crate) label: Label,
    pub(crate) line: Line,
    pub(crate) thread: Option<&'static Holder>,
}

impl Request {
    pub(crate) fn has_expired(&self) -> bool {
        self.deadline
            .is_some_and(|deadline| Instant::now() >= deadline)
    }
}

/// The mutex that a condition variable's waiter will take back.
#[derive(Clone, Copy)]
pub(crate) struct Relock {
    /// Its word, which the waiter has borrowed.
    pub(crate) word: NonNull<()>,
    pub(crate) request: Request,
}

/// One thread's entry in a queue. The lock of its bucket guards the cells.
pub(crate) struct Waiter {
    /// The lock or condition variable that it waits on.
    pub(crate) address: usize,
    /// What it asked of the lock. None on a condition variable.
    pub(crate) request: Option<Request>,
    pub(crate) started: Nanos,
    /// Only on a condition variable.
    pub(crate) relock: Option<Relock>,
    /// When it was notified, if its wake-up was postponed until its mutex is unlocked.
    pub(crate) postponed: Cell<Option<Nanos>>,
    /// How much of that time the holder was charged for.
    pub(crate) held_up: Cell<Nanos>,
    /// What it is waiting for now. It does not change while the waiter is parked.
    pub(crate) mode: Cell<Mode>,
    pub(crate) stack: Cell<Option<StackId>>,
    /// The lock is already its own in `mode`. Written in the bucket; read outside as a hint.
    pub(crate) handed_off: AtomicBool,
    /// How often it has been woken, and has had to park again.
    pub(crate) losses: Cell<u8>,
    pub(crate) parker: Parker,
    /// Whoever clears this for another thread owes it one unpark.
    parked: Cell<bool>,
    /// Its time goes into the account.
    recorded: bool,
    /// Rises from the head to the tail.
    rank: Cell<u64>,
    previous: Cell<Option<WaiterRef>>,
    next: Cell<Option<WaiterRef>>,
    /// Belongs to the thread or the bucket that owes the unpark.
    next_woken: Cell<Option<WaiterRef>>,
    /// In a head: the head of the bucket's next queue.
    pub(super) next_head: Cell<Option<WaiterRef>>,
    /// In a head: its queue, while the bucket is unlocked.
    pub(super) queue: Cell<Queue>,
}

impl Waiter {
    pub(crate) fn new(
        address: usize,
        request: Option<Request>,
        started: Nanos,
        recorded: bool,
    ) -> Waiter {
        Waiter {
            address,
            request,
            started,
            relock: None,
            postponed: Cell::new(None),
            held_up: Cell::new(Nanos(0)),
            mode: Cell::new(request.map_or(Mode::Exclusive, |request| request.mode)),
            stack: Cell::new(None),
            handed_off: AtomicBool::new(false),
            losses: Cell::new(0),
            parker: Parker::new(),
            parked: Cell::new(false),
            recorded,
            rank: Cell::new(0),
            previous: Cell::new(None),
            next: Cell::new(None),
            next_woken: Cell::new(None),
            next_head: Cell::new(None),
            queue: Cell::new(Queue::EMPTY),
        }
    }

    pub(super) fn for_condition(address: usize, relock: Relock) -> Waiter {
        Waiter {
            relock: Some(relock),
            ..Waiter::new(address, None, Nanos(0), false)
        }
    }

    pub(crate) fn is_parked(&self) -> bool {
        self.parked.get()
    }

    /// The address of the lock that it is waiting for, what it asked, and since when.
    pub(crate) fn lock_wait(&self) -> Option<(usize, Request, Nanos)> {
        match self.relock {
            Some(it) => Some((it.word.addr().get(), it.request, self.postponed.get()?)),
            None => Some((self.address, self.request?, self.started)),
        }
    }
}

/// A waiter that is the user's own, or is in a queue whose bucket the user has locked, or that the
/// user or that bucket owes an unpark.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct WaiterRef(NonNull<Waiter>);

impl Deref for WaiterRef {
    type Target = Waiter;

    #[inline]
    fn deref(&self) -> &Waiter {
        // SAFETY: by the contract of `Queue::push`, a waiter outlives all three conditions.
        unsafe { self.0.as_ref() }
    }
}

/// Aborts if it is dropped. It spans code that must not unwind, as while a waiter is linked.
pub(crate) struct NoUnwind;

impl NoUnwind {
    pub(crate) fn dismiss(self) {
        std::mem::forget(self);
    }
}

impl Drop for NoUnwind {
    fn drop(&mut self) {
        // A failed model must be able to report itself.
        if !MODEL {
            std::process::abort();
        }
    }
}

/// The waiters at one address, oldest first, and what is known about them together.
#[derive(Clone, Copy)]
pub(crate) struct Queue {
    head: Option<WaiterRef>,
    tail: Option<WaiterRef>,
    /// How many are parked, by what they wait for.
    parked: [u32; Mode::ALL.len()],
    /// Spares each unlock a walk past all who have been woken and still wait for a CPU.
    first_parked: Option<WaiterRef>,
    /// When the head became the head, by the account's clock.
    head_since: Nanos,
    /// The writer that is waiting for the readers to leave.
    pub(crate) drainer: Option<WaiterRef>,
    /// The lock has been handed off, and none of its new holders has noticed yet.
    pub(crate) handing_off: bool,
    pub(crate) account: Account,
}

impl Queue {
    pub(super) const EMPTY: Queue = Queue {
        head: None,
        tail: None,
        parked: [0; Mode::ALL.len()],
        first_parked: None,
        head_since: Nanos(0),
        drainer: None,
        handing_off: false,
        account: Account::NEW,
    };

    pub(crate) fn is_empty(&self) -> bool {
        self.head.is_none()
    }

    pub(crate) fn head(&self) -> Option<WaiterRef> {
        self.head
    }

    /// For how long the head has been the head.
    pub(crate) fn head_age(&self) -> Nanos {
        self.account.time().since(self.head_since)
    }

    pub(crate) fn has_parked(&self) -> bool {
        self.first_parked.is_some()
    }

    /// Those parked for a `wanted` mode, oldest first. The walk ends at the last of them, so that
    /// finding none costs nothing however long the queue is.
    #[inline]
    pub(crate) fn parked_for<F: Fn(Mode) -> bool>(
        &self,
        wanted: F,
    ) -> impl Iterator<Item = WaiterRef> + use<F> {
        let modes = Mode::ALL.into_iter().filter(|&mode| wanted(mode));
        let count: u32 = modes.map(|mode| self.parked[mode as usize]).sum();
        std::iter::successors(self.first_parked, |waiter| waiter.next.get())
            .filter(move |waiter| waiter.is_parked() && wanted(waiter.mode.get()))
            .take(count as usize)
    }

    pub(crate) fn waiters(&self) -> impl Iterator<Item = WaiterRef> + use<> {
        std::iter::successors(self.head, |waiter| waiter.next.get())
    }

    /// Adds a waiter, awake, at the back.
    ///
    /// # Safety
    /// It stays where it is until it has been removed and has consumed every unpark owed to it.
    pub(crate) unsafe fn push(&mut self, waiter: &Waiter) -> WaiterRef {
        let new = WaiterRef(NonNull::from(waiter));
        waiter.previous.set(self.tail);
        match self.tail.replace(new) {
            Some(tail) => {
                waiter.rank.set(tail.rank.get() + 1);
                tail.next.set(Some(new));
            }
            None => self.set_head(Some(new)),
        }
        if waiter.recorded {
            self.account.join();
        }
        new
    }

    /// Unlinks one of this queue's waiters, which must be awake.
    pub(crate) fn remove(&mut self, waiter: WaiterRef) {
        debug_assert!(!waiter.is_parked());
        let (previous, next) = (waiter.previous.get(), waiter.next.get());
        match previous {
            Some(previous) => previous.next.set(next),
            None => self.set_head(next),
        }
        match next {
            Some(next) => next.previous.set(previous),
            None => self.tail = previous,
        }
        self.drainer.take_if(|drainer| *drainer == waiter);
        if waiter.recorded {
            self.account.leave();
        }
    }

    fn set_head(&mut self, head: Option<WaiterRef>) {
        (self.head, self.head_since) = (head, self.account.time());
    }

    /// Notes that one of this queue's waiters is about to park.
    pub(crate) fn mark_parked(&mut self, waiter: WaiterRef) {
        waiter.parked.set(true);
        self.parked[waiter.mode.get() as usize] += 1;
        if (self.first_parked).is_none_or(|first| waiter.rank.get() < first.rank.get()) {
            self.first_parked = Some(waiter);
        }
    }

    /// Notes that a waiter which parked in this queue is awake. False if another thread has done so
    /// already, and so owes it an unpark.
    pub(crate) fn mark_awake(&mut self, waiter: &Waiter) -> bool {
        let was_parked = waiter.parked.get();
        if was_parked {
            waiter.parked.set(false);
            self.parked[waiter.mode.get() as usize] -= 1;
            self.first_parked = self.parked_for(|_| true).next();
        }
        was_parked
    }
}

/// The waiters that a thread owes an unpark, once it has unlocked their bucket.
#[derive(Default)]
#[must_use]
pub(super) struct WakeList {
    first: Option<WaiterRef>,
    last: Option<WaiterRef>,
}

impl WakeList {
    pub(super) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    pub(super) fn push(&mut self, waiter: WaiterRef) {
        waiter.next_woken.set(None);
        match self.last.replace(waiter) {
            Some(last) => last.next_woken.set(Some(waiter)),
            None => self.first = Some(waiter),
        }
    }

    /// Unparks each, unless `passes_on` says that it has left that to somebody else.
    #[inline]
    pub(super) fn unpark_unless(self, mut passes_on: impl FnMut(WaiterRef) -> bool) {
        let mut next = self.first;
        while let Some(waiter) = next {
            next = waiter.next_woken.get();
            if !passes_on(waiter) {
                // SAFETY: the waiter stays until it has consumed this unpark.
                unsafe { Parker::unpark(&raw const (*waiter.0.as_ptr()).parker) };
            }
        }
    }
}

/// Notified waiters, newest first, that a bucket owes an unpark when their mutex is unlocked.
pub(super) struct Postponed(Cell<Option<WaiterRef>>);

impl Postponed {
    const_fn! {
        pub(super) fn new() -> Postponed {
            Postponed(Cell::new(None))
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = WaiterRef> + use<> {
        std::iter::successors(self.0.get(), |waiter| waiter.next_woken.get())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.get().is_none()
    }

    pub(super) fn clear(&self) {
        self.0.set(None);
    }

    pub(super) fn push(&self, waiter: WaiterRef) {
        waiter.next_woken.set(self.0.replace(Some(waiter)));
    }

    /// Takes out those whose mutex is at `address`, and gives them to `each`, oldest first.
    #[inline]
    pub(super) fn take(&self, address: usize, mut each: impl FnMut(WaiterRef)) {
        let (taken, mut kept, mut next) = (Postponed::new(), None::<WaiterRef>, self.0.get());
        while let Some(waiter) = next {
            next = waiter.next_woken.get();
            if waiter.lock_wait().is_some_and(|(at, ..)| at == address) {
                (kept.as_ref().map_or(&self.0, |kept| &kept.next_woken)).set(next);
                taken.push(waiter);
            } else {
                kept = Some(waiter);
            }
        }
        // The iterator has read a waiter's link by the time that it gives the waiter.
        taken.iter().for_each(&mut each);
    }
}

#[cfg(all(test, not(spanlock_loom)))]
mod tests {
    use super::*;

    /// Every reader that parks behind a claim looks for a recursive one to wake.
    #[test]
    fn a_search_for_parked_waiters_goes_no_further_than_the_last_that_it_wants() {
        let waiters = Vec::from_iter((0..1_000).map(|_| Waiter::new(1, None, Nanos(0), false)));
        waiters.iter().for_each(|it| it.mode.set(Mode::Shared));
        waiters[2].mode.set(Mode::Recursive);
        let mut queue = Queue::EMPTY;
        for waiter in &waiters {
            // SAFETY: the waiters outlive the queue, and nobody unparks them.
            let waiter = unsafe { queue.push(waiter) };
            queue.mark_parked(waiter);
        }
        let found_and_visited = |queue: &Queue| {
            let asked = std::cell::Cell::new(0);
            let found = queue.parked_for(|mode| {
                asked.set(asked.get() + 1);
                mode == Mode::Recursive
            });
            asked.set(0);
            (found.count(), asked.get())
        };
        assert_eq!(found_and_visited(&queue), (1, 3));
        queue.mark_awake(&waiters[2]);
        assert_eq!(found_and_visited(&queue), (0, 0));
    }
}
