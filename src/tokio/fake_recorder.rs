//! A clock that moves only when told to, and profiles that keep every nanosecond.
//!
//! All of it is per thread, so tests run side by side. A "stack" is whatever [`at`] last named.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

pub(super) use spanlock_base::clock::Nanos;

#[derive(Clone, Copy, Debug)]
pub struct StackId(&'static str);

impl StackId {
    pub(super) const HANDOFF: Self = Self("[handoff]");
    pub(super) const LOST: Self = Self("[lost]");
}

type Totals = BTreeMap<&'static str, u64>;
type LockName = Option<&'static str>;

std::thread_local! {
    static NOW: Cell<u64> = const { Cell::new(0) };
    static RECORDING: Cell<bool> = const { Cell::new(true) };
    static BLOCK: RefCell<Totals> = const { RefCell::new(Totals::new()) };
    static MUTEX: RefCell<Totals> = const { RefCell::new(Totals::new()) };
}

spanlock_base::local! {
    static SITE: Cell<&'static str> = Cell::new("elsewhere");
}

pub(super) fn now() -> Nanos {
    Nanos(NOW.get())
}

pub(super) fn lock_profile() -> bool {
    RECORDING.get()
}

pub(super) fn capture() -> StackId {
    StackId(SITE.with(Cell::get))
}

pub(super) fn sample(delay: Nanos) -> Option<Nanos> {
    (delay.0 > 0 && lock_profile()).then_some(delay)
}

pub(super) fn record_block(stack: StackId, _: LockName, delay: Nanos) {
    BLOCK.with_borrow_mut(|totals| *totals.entry(stack.0).or_default() += delay.0);
}

pub(super) fn record_mutex(stack: StackId, _: LockName, delay: Nanos) {
    MUTEX.with_borrow_mut(|totals| *totals.entry(stack.0).or_default() += delay.0);
}

pub(super) struct OpenWait(StackId, Nanos);

impl OpenWait {
    pub(super) fn begin(stack: StackId, _: LockName, started: Nanos) -> Self {
        Self(stack, started)
    }

    pub(super) fn pass_slot_on(&self) {}

    pub(super) fn end(self, now: Nanos) {
        if now.0 > self.1.0 {
            record_block(self.0, None, Nanos(now.0 - self.1.0));
        }
    }
}

/// Lets time pass.
pub(super) fn pass(nanos: u64) {
    NOW.set(NOW.get() + nanos);
}

pub(super) fn set_recording(on: bool) {
    RECORDING.set(on);
}

/// Runs `f` with `site` as its stack.
pub(super) fn at<T>(site: &'static str, f: impl FnOnce() -> T) -> T {
    let outer = SITE.with(|current| current.replace(site));
    let result = f();
    SITE.with(|current| current.set(outer));
    result
}

/// Empties the block profile, sorted by site.
pub(super) fn take_block() -> Vec<(&'static str, u64)> {
    BLOCK.take().into_iter().collect()
}

/// Empties the mutex profile, sorted by site.
pub(super) fn take_mutex() -> Vec<(&'static str, u64)> {
    MUTEX.take().into_iter().collect()
}
