//! Each thread's list of the locks that it holds, for the live view to read from outside.
//!
//! Nothing here affects who gets a lock, so a race can at worst make the view name a wrong reader or
//! none. All of it runs with the application's lock held, perhaps inside `malloc` or a key's
//! destructor, so it does not allocate, wait, or take the loader's lock.
//!
//! | Module | Job |
//! |---|---|
//! | `pool` | Gives each thread a holder, takes it back, and finds the one with a given hold |
//! | `holder` | A thread's name and its few slots |
//! | `unlisted` | Counts the holds that are in no slot |
//! | `slot`, `identity` | One hold; what std and the kernel know of a thread |

mod holder;
mod identity;
#[cfg(all(test, spanlock_loom, feature = "profile"))]
mod models;
mod pool;
mod slot;
#[cfg(all(test, not(spanlock_loom), feature = "profile"))]
mod tests;
mod unlisted;

use crate::PROFILED;
use crate::shim::MODEL;
use slot::Slot;
use spanlock_base::fork::{self, Handlers, Part};
use spanlock_base::thread::ExitHook;
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::NonNull;

pub(crate) use holder::Holder;
#[cfg(all(test, not(spanlock_loom), feature = "profile"))]
pub(crate) use holder::SLOTS;
pub(crate) use slot::{Key, Line};

struct Local {
    holder: Cell<Option<&'static Holder>>,
    /// Whether it has ever tried to get a holder.
    registered: Cell<bool>,
    /// How many of its holds are in no slot. Too high if other threads have ended some.
    unlisted: Cell<usize>,
    /// Where it last found a hold that began on another thread.
    sender: Cell<Option<&'static Holder>>,
    /// Set by a model that wants no list.
    off: Cell<bool>,
}

local! {
    static LOCAL: Local = Local {
        holder: Cell::new(None),
        registered: Cell::new(false),
        unlisted: Cell::new(0),
        sender: Cell::new(None),
        off: Cell::new(false),
    };
}

static AT_EXIT: ExitHook = ExitHook::new(at_exit);

at_load!(Parts, {
    static HANDLERS: Handlers = Handlers::in_child(|| _ = own_holder().map(Holder::survive_fork));
    if PROFILED && !MODEL {
        AT_EXIT.prepare();
        identity::prepare();
        fork::register(Part::Holds, &HANDLERS);
    }
});

extern "system" fn at_exit(_: *mut c_void) {
    if let Some(holder) = LOCAL.with(|local| local.holder.take()) {
        pool::give_back(holder, holder.owner());
    }
}

#[inline(always)]
fn own_holder() -> Option<&'static Holder> {
    LOCAL.with(|local| local.holder.get())
}

fn is_off() -> bool {
    !PROFILED || MODEL && LOCAL.with(|local| local.off.get())
}

impl Holder {
    /// This thread's. None if it is exiting, or this build has no live view.
    pub(crate) fn current() -> Option<&'static Holder> {
        own_holder()
            .inspect(|holder| holder.learn_thread_id())
            .or_else(register)
    }

    /// Every one that a thread has ever had.
    pub(crate) fn all() -> impl Iterator<Item = &'static Holder> {
        pool::all()
    }
}

#[cold]
fn register() -> Option<&'static Holder> {
    if is_off() || LOCAL.with(|local| local.registered.replace(true)) {
        return None;
    }
    // SAFETY: `at_exit` ignores the value. A model's threads are not real, so it calls that itself.
    if !MODEL && !unsafe { AT_EXIT.arm(NonNull::dangling()) } {
        return None;
    }
    let holder = pool::take()?;
    holder.adopt();
    LOCAL.with(|local| local.holder.set(Some(holder)));
    Some(holder)
}

/// The slot that serves a thread which holds one lock at a time.
#[inline(always)]
fn first_slot() -> Option<&'static Slot> {
    own_holder().map(Holder::first_slot)
}

/// Notes that this thread has taken a lock.
#[inline(always)]
pub(crate) fn add(key: Key, line: Line) {
    if PROFILED {
        match first_slot() {
            Some(slot) if slot.is_free() => slot.fill(key, line),
            _ => add_elsewhere(key, line),
        }
    }
}

#[cold]
#[inline(never)]
fn add_elsewhere(key: Key, line: Line) {
    if is_off() {
        return;
    }
    if let Some(holder) = own_holder().or_else(register) {
        if holder.first_slot().unblock() {
            pool::activate(holder);
        }
        if holder.list(key, line) {
            return;
        }
    }
    LOCAL.with(|local| local.unlisted.update(|count| count.saturating_add(1)));
    unlisted::add(key);
}

/// Notes that this thread is about to release a lock.
#[inline(always)]
pub(crate) fn remove(key: Key) {
    if PROFILED {
        match first_slot() {
            Some(slot) if slot.holds(key) => slot.clear(),
            _ => drop(take(key)),
        }
    }
}

/// As `remove`, and returns the line that took the lock.
#[cold]
#[inline(never)]
pub(crate) fn take(key: Key) -> Line {
    if is_off() {
        return None;
    }
    LOCAL.with(|local| {
        if let Some(line) = local.holder.get().and_then(|own| own.unlist(key)) {
            line
        } else if local.unlisted.get() > 0 && unlisted::remove(key) {
            local.unlisted.update(|count| count - 1);
            None
        } else {
            take_from_another_thread(key, &local.sender)
        }
    })
}

/// For a guard that was sent here, or that outlived its thread's holder.
#[cold]
fn take_from_another_thread(key: Key, sender: &Cell<Option<&'static Holder>>) -> Line {
    let steal = |holder: &'static Holder| holder.steal(key).inspect(|_| sender.set(Some(holder)));
    match (sender.get().and_then(steal)).or_else(|| pool::search_active(steal)) {
        Some(line) => line,
        None if unlisted::remove(key) => None,
        None => pool::search_all(steal)?,
    }
}

/// Leaves this thread without a list. That has models of its own, and would only multiply the
/// orders that the others must try.
#[cfg(all(test, spanlock_loom))]
pub(crate) fn go_unlisted() {
    LOCAL.with(|local| local.off.set(true));
}
