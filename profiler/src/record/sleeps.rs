//! Records the sleeps that are not waits for our own locks: waits for events, waits for the locks of other
//! libraries, and yields. Nothing here allocates, blocks or panics, and `errno` is kept.
//!
//! Every idle thread waits for an event, again and again, so such a wait takes no stack when it begins.
//! It leaves its registers, from which a reader unwinds it if it is still asleep.
//!
//! The waits have no destructors, since a cancelled thread unwinds through the frames that own them.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use spanlock_base::clock::{self, Nanos};
use spanlock_base::{errno, fork, settings, thread as os_thread};

use super::contention::{self, SiteType, add, capture, counters, note_finished};
use super::sampling::Strata;
use super::tables::open::{Description, Handle, OpenWaits, Pinned, Slot};
use super::thread;
use crate::unwind::Position;
pub use crate::wait::{ForeignLock, ForeignRequest};
use crate::wait::{StackId, Weight};

/// Waits for events are far more common than waits for locks, and only the long ones are of interest. They
/// are all kept from this multiple of the lock threshold up.
const THRESHOLDS_PER_STRATUM: u64 = 100;

static OPEN: OpenWaits = OpenWaits::new();
static WATCHING: AtomicBool = AtomicBool::new(false);

spanlock_base::local! {
    static STRATA: Cell<Strata> = Cell::new(Strata::NEW);
}
spanlock_base::local! {
    static LAST_SLOT: Cell<Option<Slot<'static>>> = Cell::new(None);
}
spanlock_base::local! {
    /// The thread's id, or zero, and the forks before it was read.
    static ID: Cell<(u32, u64)> = Cell::new((0, 0));
}

/// Says that this process sees other libraries' locks.
pub fn note_all_locks_in_use() {
    WATCHING.store(true, Relaxed);
    #[cfg(native)]
    if let Some(program) = crate::unwind::module::Module::executable() {
        crate::os::peek::set_thread_locals(program.thread_local_bytes());
    }
}

pub(crate) fn all_locks_in_use() -> bool {
    WATCHING.load(Relaxed)
}

/// Who sleeps in an open wait.
#[derive(Clone, Copy)]
pub(crate) enum Sleeper {
    Event(Position),
    Lock {
        request: ForeignRequest,
        stack: StackId,
        thread: u32,
    },
}

impl Sleeper {
    /// The first word has the forks so far, above a byte of flags, above the kind of lock or zero.
    #[inline]
    fn describe(self) -> Description {
        let generation = fork::generation() << 16;
        match self {
            Sleeper::Event(Position([pc, sp, fp])) => [generation, pc, sp, fp],
            Sleeper::Lock {
                request,
                stack,
                thread,
            } => {
                let flags = u64::from(request.shared)
                    | u64::from(request.timed) << 1
                    | u64::from(request.certain) << 2;
                let first = generation | flags << 8 | u64::from(request.lock.to_bits());
                [first, request.address as u64, stack.0.into(), thread.into()]
            }
        }
    }

    /// `None` for a wait from before a fork, whose thread does not exist here.
    fn from_description([first, rest @ ..]: Description) -> Option<Sleeper> {
        let [address, stack, thread] = rest;
        let flag = |index: u32| first >> (8 + index) & 1 != 0;
        let sleeper = match ForeignLock::from_bits(first as u8) {
            None => Sleeper::Event(Position(rest)),
            Some(lock) => Sleeper::Lock {
                request: ForeignRequest {
                    lock,
                    address: address as usize,
                    shared: flag(0),
                    timed: flag(1),
                    certain: flag(2),
                },
                stack: StackId(stack as u32),
                thread: thread as u32,
            },
        };
        (first >> 16 == fork::generation()).then_some(sleeper)
    }
}

/// A wait that readers can see.
struct Open {
    started: Nanos,
    /// Without one, the wait is counted only when it ends.
    handle: Option<Handle<'static>>,
}

impl Open {
    #[inline(always)]
    fn new(sleeper: Sleeper, started: Nanos) -> Open {
        let moved = |slot| LAST_SLOT.with(|last| last.set(Some(slot)));
        let place = (LAST_SLOT.with(Cell::get), moved);
        let handle = OPEN.reopen(place, sleeper.describe(), started);
        Open { started, handle }
    }

    /// Returns the part of the wait that no reader has counted.
    #[inline(always)]
    fn close(self, now: Nanos) -> Weight {
        let counted = (self.handle).map_or(self.started, |handle| OPEN.close(handle));
        Weight {
            count: (counted == self.started).into(),
            delay: now.since(counted),
        }
    }
}

/// A wait on a condition variable, a channel or a park, for the `wait` profile.
#[must_use]
pub struct EventWait(Option<Open>);

impl EventWait {
    /// The calling function must not return before [`EventWait::end`].
    #[inline(always)]
    pub fn begin() -> EventWait {
        match contention::is_recording() {
            true => EventWait::begin_at(clock::now()),
            false => EventWait(None),
        }
    }

    /// The same, for a thread that [`contention::is_recording`] and has just read the clock.
    #[inline(always)]
    pub fn begin_at(now: Nanos) -> EventWait {
        EventWait(Some(Open::new(Sleeper::Event(Position::here()), now)))
    }

    /// Ends the wait now.
    #[inline(always)]
    pub fn end(self) {
        self.end_less(Nanos(0));
    }

    /// The same, without the part of it that was `blocked` on a lock.
    #[inline(always)]
    pub fn end_less(self, blocked: Nanos) {
        if let Some(open) = self.0 {
            end_event(open.close(clock::now().since(blocked)), None);
        }
    }

    /// Ends the wait of a thread that is being cancelled. That happens in a signal handler, where its own
    /// stack would end.
    #[cfg(native)]
    pub fn abandon(self) {
        let Some(open) = self.0 else { return };
        let description = open.handle.as_ref().map(Handle::description);
        let stack = match description.and_then(Sleeper::from_description) {
            Some(Sleeper::Event(position)) => {
                errno::keep(|| crate::unwind::with_stack_at(position.into(), contention::intern))
            }
            _ => StackId::LOST,
        };
        end_event(open.close(clock::now()), Some(stack));
    }
}

/// `stack` is the thread's own, if it has been taken.
#[inline(always)]
fn end_event(rest: Weight, stack: Option<StackId>) {
    let threshold = settings::lock_threshold_nanos();
    // Once a reader has counted the start of a wait, its end is counted too.
    if rest.count == 0 || !with_strata(|strata| strata.skips(rest.delay, stratum(threshold))) {
        record_event(rest.count, rest.delay, stack);
    }
}

#[inline(always)]
fn stratum(threshold: Nanos) -> Nanos {
    Nanos(threshold.0.saturating_mul(THRESHOLDS_PER_STRATUM))
}

#[cold]
#[inline(never)]
fn record_event(count: u64, delay: Nanos, stack: Option<StackId>) {
    let stratum = stratum(settings::lock_threshold_nanos());
    let weight = match count != 0 && delay < stratum {
        true => with_strata(|strata| strata.weigh(delay, stratum, thread::random)),
        false => Some(Weight { count, delay }),
    };
    if let Some(weight) = weight {
        record(SiteType::Wait, stack, weight);
    }
}

#[inline]
fn with_strata<T>(work: impl FnOnce(&mut Strata) -> T) -> T {
    STRATA.with(|cell| {
        let mut strata = cell.get();
        let result = work(&mut strata);
        cell.set(strata);
        result
    })
}

fn record(site_type: SiteType, stack: Option<StackId>, weight: Weight) {
    let stack = stack.unwrap_or_else(|| errno::keep(capture));
    add(counters(site_type, stack, None), weight.count, weight.delay);
}

/// A wait for a lock that is not ours, for the `block` profile.
#[must_use]
pub struct ForeignWait {
    stack: StackId,
    open: Open,
}

impl ForeignWait {
    /// Takes the stack of a thread that [`contention::is_recording`].
    pub fn begin(request: ForeignRequest, started: Nanos) -> ForeignWait {
        let (stack, thread) = (errno::keep(capture), thread_id());
        let sleeper = Sleeper::Lock {
            request,
            stack,
            thread,
        };
        let open = Open::new(sleeper, started);
        ForeignWait { stack, open }
    }

    /// `lock` is what it turned out to be. If it was none, the thread has waited for an event.
    pub fn end(self, now: Nanos, lock: Option<ForeignLock>) {
        let whole = now.since(self.open.started);
        let rest = self.open.close(now);
        let Some(name) = lock.map(ForeignLock::name) else {
            return end_event(rest, Some(self.stack));
        };
        // The thread may have the lock by now, so most short waits spare its waiters the table.
        if rest.count == 0 {
            let counters = counters(SiteType::Block, self.stack, Some(name));
            add(counters, 0, rest.delay);
            note_finished(counters, Some(name), 1, whole);
        } else if let Some(weight) = contention::sample(whole) {
            contention::record_block(self.stack, Some(name), weight);
        }
    }
}

fn thread_id() -> u32 {
    ID.with(|id| {
        if id.get().0 == 0 || id.get().1 != fork::generation() {
            id.set((os_thread::id() as u32, fork::generation()));
        }
        id.get().0
    })
}

/// Samples a yield that has kept this thread off its CPU for `delay`.
#[inline]
pub fn record_yield(delay: Nanos) {
    if let Some(weight) = contention::sample(delay) {
        record(SiteType::Yield, None, weight);
    }
}

/// An open wait, as a reader finds it.
pub(crate) struct Asleep<'a> {
    pub(crate) sleeper: Sleeper,
    wait: Pinned<'a>,
}

impl Asleep<'_> {
    pub(crate) fn started(&self) -> Nanos {
        self.wait.started
    }

    /// Counts the wait up to `now`: in `Block` if it is for a `lock`, and otherwise in `Wait`. `stack` is
    /// called only if the wait still lasts, which is what this returns.
    pub(crate) fn count(
        &self,
        now: Nanos,
        lock: Option<ForeignLock>,
        stack: impl FnOnce() -> StackId,
    ) -> bool {
        let Some(counted) = self.wait.advance(now) else {
            return false;
        };
        let site_type = lock.map_or(SiteType::Wait, |_| SiteType::Block);
        let counters = counters(site_type, stack(), lock.map(ForeignLock::name));
        let is_first = counted == self.started() && now > counted;
        add(counters, is_first.into(), now.since(counted));
        true
    }
}

/// Shows `visit` each open wait that no other caller is looking at.
pub(crate) fn for_each(mut visit: impl FnMut(Asleep<'_>)) {
    OPEN.for_each(|wait| {
        if let Some(sleeper) = Sleeper::from_description(wait.description) {
            visit(Asleep { sleeper, wait });
        }
    });
}
