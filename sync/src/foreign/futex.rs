//! What `syscall(SYS_futex, ...)` and `sched_yield` come to.

use super::accounts;
use super::is_watching;
use super::layouts::rust::{self, Guess, Witness};
use super::waiter::{self, Ending, Waiter};
use crate::recorder::{self, EventWait};
use crate::shim::keep_frame;
use libc::{FUTEX_CMD_MASK, FUTEX_PRIVATE_FLAG, FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_WAKE};
use spanlock_base::{errno, futex};
use spanlock_profiler::{Peek, sleeps};
use std::ffi::{c_int, c_long};

/// The first argument of the calls to `syscall` that come here.
pub const NUMBER: c_long = libc::SYS_futex;

const PRIVATE_WAIT: c_int = FUTEX_WAIT | FUTEX_PRIVATE_FLAG;
const PRIVATE_WAIT_BITSET: c_int = FUTEX_WAIT_BITSET | FUTEX_PRIVATE_FLAG;
const PRIVATE_WAKE: c_int = FUTEX_WAKE | FUTEX_PRIVATE_FLAG;

/// Turns the kernel's result into libc's.
pub extern "C" fn finish(result: isize) -> c_long {
    if (-4095..0).contains(&result) {
        errno::set(-result as c_int);
        return -1;
    }
    result as c_long
}

/// `syscall`, when its first argument is `SYS_futex`. Arguments that were not passed hold anything, as do
/// the upper halves of those that are `int`s.
///
/// # Safety
/// That of the system call.
pub unsafe extern "C-unwind" fn futex(
    _: c_long,
    address: usize,
    operation: usize,
    value: usize,
    timeout: usize,
    other_address: usize,
    bits: usize,
) -> c_long {
    // SAFETY: the caller's promise.
    let call =
        move || unsafe { futex::call([address, operation, value, timeout, other_address, bits]) };
    let (operation, value) = (operation as c_int, value as u32);
    if operation == PRIVATE_WAKE && accounts::may_have_sleepers(address) {
        return finish(wake(address, value, call));
    }
    if !matches!(operation & FUTEX_CMD_MASK, FUTEX_WAIT | FUTEX_WAIT_BITSET) || !is_watching() {
        return finish(call());
    }
    // SAFETY: the words are the futex's neighbours, and the lock that those say this thread waits for.
    // Nobody unmaps either under a thread that is going to sleep on it.
    let guess = unsafe {
        Peek::with(|peek| match operation {
            _ if !address.is_multiple_of(4) => None,
            PRIVATE_WAIT_BITSET if timeout == 0 => rust::guess_std(peek, address, value),
            PRIVATE_WAIT if value == 1 => rust::guess_parked(peek, address),
            _ => None,
        })
    };
    if let Some(mut guess) = guess {
        guess.request.timed = timeout != 0;
        return finish(wait_for_lock(guess, address, value, call));
    }
    let wait = EventWait::begin();
    let result = call();
    wait.end();
    finish(result)
}

#[inline(never)]
fn wait_for_lock(guess: Guess, futex: usize, value: u32, sleep: impl FnOnce() -> isize) -> isize {
    let Guess { request, doubt } = guess;
    let waiter = Waiter::begin(request, futex, doubt);
    let result = sleep();
    let now = recorder::now();
    // Otherwise no unlock has ended the sleep.
    let was_woken = matches!(-result as c_int, 0 | libc::EAGAIN);
    let ending = |peek: &mut Peek| {
        let known = waiter.verdict().or(request.certain.then_some(request.lock));
        let confirm = || rust::confirm(peek, doubt, request.address, Witness::Sleeper(value));
        let Some(lock) = known.or_else(|| was_woken.then(confirm)?) else {
            if result == 0 {
                rust::note_wrong_guess(peek, futex, value);
            }
            return Ending::Event;
        };
        let mut is_free = || rust::is_free_for(peek, lock, request.address, futex) == Some(true);
        match -result as c_int {
            libc::ETIMEDOUT => Ending::TimedOut(lock),
            _ if was_woken && !waiter.is_alone() && is_free() => Ending::Free(lock),
            _ => Ending::Taken(lock),
        }
    };
    // SAFETY: as before the sleep. The thread is about to try the lock again.
    let ending = unsafe { Peek::with(ending) };
    waiter.end(now, ending);
    result
}

#[inline(never)]
fn wake(futex: usize, count: u32, wake: impl FnOnce() -> isize) -> isize {
    let witness = match count {
        1 => Witness::WakerOfOne,
        _ => Witness::WakerOfAll,
    };
    // SAFETY: a sleeper stays while this runs, and nobody unmaps a lock that is being waited for.
    let confirm =
        |doubt, lock| unsafe { Peek::with(|peek| rust::confirm(peek, doubt, lock, witness)) };
    // The hold ends first, since the woken thread often takes the waker's CPU. Its stack can wait.
    let owed = accounts::waking(futex, recorder::now(), confirm);
    let result = wake();
    if let Some((lock, charge)) = owed {
        waiter::blame_caller(lock, charge);
    }
    result
}

/// `sched_yield`. parking_lot and dashmap call it several times before they park, and on a busy host
/// that is most of their waiting.
pub extern "C-unwind" fn sched_yield() -> c_int {
    let started = is_watching().then(recorder::now);
    // SAFETY: the call takes nothing.
    let result = unsafe { libc::syscall(libc::SYS_sched_yield) };
    if let Some(started) = started {
        sleeps::record_yield(recorder::now().since(started));
        keep_frame();
    }
    result as c_int
}
