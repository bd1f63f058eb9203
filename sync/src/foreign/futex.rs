//! What `syscall(SYS_futex, ...)` and `sched_yield` come to.

use super::accounts;
use super::is_watching;
use super::layouts::rust::{self, Guess, Library, Witness};
use super::waiter::{self, Ending, Waiter};
use crate::recorder::{self, EventWait};
use crate::shim::keep_frame;
use libc::{FUTEX_CMD_MASK, FUTEX_PRIVATE_FLAG, FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_WAKE};
use spanlock_base::clock::Nanos;
use spanlock_base::{errno, futex};
use spanlock_profiler::{Peek, sleeps};
use std::cell::Cell;
use std::ffi::{c_int, c_long};

/// The first argument of the calls to `syscall` that come here.
pub const NUMBER: c_long = libc::SYS_futex;

const PRIVATE_WAIT: c_int = FUTEX_WAIT | FUTEX_PRIVATE_FLAG;
const PRIVATE_WAIT_BITSET: c_int = FUTEX_WAIT_BITSET | FUTEX_PRIVATE_FLAG;
const PRIVATE_WAKE: c_int = FUTEX_WAKE | FUTEX_PRIVATE_FLAG;

/// Turns the kernel's result into libc's.
#[inline(always)]
fn finish(result: isize) -> c_long {
    match result {
        -4095..0 => fail(result),
        _ => result as c_long,
    }
}

/// The same for a result that is an error.
#[cold]
#[inline(never)]
pub extern "C" fn fail(result: isize) -> c_long {
    errno::set(-result as c_int);
    -1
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
    let call = Call {
        address,
        operation: operation as c_int,
        value: value as u32,
        rest: [timeout, other_address, bits],
    };
    // SAFETY: the caller's promise.
    unsafe {
        match call.operation {
            PRIVATE_WAKE if accounts::may_have_sleepers(address) => {
                wake(bits, address, operation, value, timeout, other_address)
            }
            PRIVATE_WAKE => finish(call.make()),
            _ if matches!(
                call.operation & FUTEX_CMD_MASK,
                FUTEX_WAIT | FUTEX_WAIT_BITSET
            ) =>
            {
                wait(bits, address, operation, value, timeout, other_address)
            }
            _ => finish(call.make()),
        }
    }
}

/// The arguments of the system call.
#[derive(Clone, Copy)]
struct Call {
    address: usize,
    operation: c_int,
    value: u32,
    /// The timeout, another address and a set of bits.
    rest: [usize; 3],
}

impl Call {
    /// # Safety
    /// That of the system call.
    #[inline(always)]
    unsafe fn make(self) -> isize {
        let ([d, e, f], operation) = (self.rest, self.operation as u32 as usize);
        // SAFETY: the caller's promise.
        unsafe { futex::call([self.address, operation, self.value as usize, d, e, f]) }
    }

    /// Whether it is how std or parking_lot_core would wait for a lock.
    #[inline(always)]
    fn library(self) -> Option<Library> {
        match self.operation {
            PRIVATE_WAIT_BITSET if self.rest[0] == 0 => Some(Library::Std),
            PRIVATE_WAIT if self.value == 1 => Some(Library::ParkingLot),
            _ => None,
        }
    }
}

/// Defines a function that [`futex`] can jump to, with the arguments where they are but for the last.
macro_rules! continuation {
    ($(#[$doc:meta])* fn $name:ident($call:ident) $body:block) => {
        $(#[$doc])*
        #[inline(never)]
        unsafe extern "C-unwind" fn $name(f: usize, a: usize, b: usize, c: usize, d: usize, e: usize) -> c_long {
            let $call = Call { address: a, operation: b as c_int, value: c as u32, rest: [d, e, f] };
            finish($body)
        }
    };
}

continuation! {
    /// Every idle thread comes here again and again, so that takes few instructions.
    fn wait(call) {
        if is_watching() {
            // SAFETY: the promise of `futex`.
            unsafe { watch_wait(call) }
        } else {
            // SAFETY: likewise.
            unsafe { call.make() }
        }
    }
}

/// # Safety
/// That of the system call.
#[inline(always)]
unsafe fn watch_wait(call: Call) -> isize {
    let now = recorder::now();
    if let Some(library) = call.library()
        && !rust::is_known_event(library, call.address, now)
        // SAFETY: the caller's promise.
        && let Some(result) = unsafe { wait_if_lock(library, call, now) }
    {
        return result;
    }
    let wait = EventWait::begin_at(now);
    // SAFETY: the caller's promise.
    let result = unsafe { call.make() };
    wait.end();
    result
}

/// Makes the call, unless it does not look like a wait for a lock.
///
/// # Safety
/// That of the system call.
#[cold]
#[inline(never)]
unsafe fn wait_if_lock(library: Library, call: Call, now: Nanos) -> Option<isize> {
    let Call { address, value, .. } = call;
    // SAFETY: nobody unmaps a futex under a thread that is going to sleep on it.
    let mut guess = unsafe {
        Peek::with(address, |peek| {
            rust::guess(peek, library, address, value, now)
        })
    }?;
    guess.request.timed = call.rest[0] != 0;
    // SAFETY: the caller's promise.
    Some(wait_for_lock(guess, address, value, || unsafe {
        call.make()
    }))
}

fn wait_for_lock(guess: Guess, futex: usize, value: u32, sleep: impl FnOnce() -> isize) -> isize {
    let Guess { request, doubt } = guess;
    let waiter = Waiter::begin(request, futex, doubt);
    let result = sleep();
    // Otherwise no unlock has ended the sleep.
    let was_woken = matches!(-result as c_int, 0 | libc::EAGAIN);
    let ending = |peek: &mut Peek| {
        let known = waiter.verdict().or(request.certain.then_some(request.lock));
        let confirm = || {
            rust::confirm(
                peek,
                doubt,
                (request.address, futex),
                Witness::Sleeper(value),
            )
        };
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
    // SAFETY: a thread that wakes looks at its futex again.
    let ending = unsafe { Peek::with(futex, ending) };
    // The account counts this thread until it leaves, and the look above may have given up the processor.
    waiter.end(recorder::now(), ending);
    result
}

continuation! {
    fn wake(call) {
        // SAFETY: the promise of `futex`.
        end_hold_and_wake(call.address, call.value, || unsafe { call.make() })
    }
}

fn end_hold_and_wake(futex: usize, count: u32, wake: impl FnOnce() -> isize) -> isize {
    let witness = match count {
        1 => Witness::WakerOfOne,
        _ => Witness::WakerOfAll,
    };
    // SAFETY: a sleeper stays while this runs, and nobody unmaps a futex that is being waited on.
    let confirm = |doubt, lock| unsafe {
        Peek::with(futex, |peek| {
            rust::confirm(peek, doubt, (lock, futex), witness)
        })
    };
    // The hold ends first, since the woken thread often takes the waker's CPU. Its stack can wait.
    let now = recorder::now();
    let Some((lock, address)) = accounts::waking(futex, confirm) else {
        return wake();
    };
    let (last, returned) = LAST_WAKE.with(Cell::get);
    let is_same_unlock = last == address && now.since(returned) < WITHIN_AN_UNLOCK;
    let owed = (!is_same_unlock).then(|| accounts::end_hold(address, now));
    let result = wake();
    waiter::blame_caller(lock, owed.unwrap_or_default());
    LAST_WAKE.with(|last| last.set((address, recorder::now())));
    result
}

/// One unlock may wake several threads, a call for each. The first of them often holds the lock, on the
/// waker's CPU, before the second call is made.
const WITHIN_AN_UNLOCK: Nanos = Nanos(1_000);

local! {
    /// The lock whose waiter this thread last woke, and when that call returned.
    static LAST_WAKE: Cell<(usize, Nanos)> = Cell::new((0, Nanos(0)));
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
