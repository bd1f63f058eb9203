//! What the pthread functions come to. Each has the contract of libc's, and ends in a call to that.

#![allow(clippy::missing_safety_doc, reason = "it is that of libc's function")]

use super::accounts::{self, Doubt};
use super::is_watching;
use super::layouts::pthread::{self as layout, InUse};
use super::next::{self, Arguments, Next};
use super::pace;
use super::waiter::{self, Ending, Waiter};
use crate::accounting::Charge;
use crate::recorder::{self, EventWait};
use crate::shim::keep_frame;
use spanlock_base::clock::Nanos;
use spanlock_profiler::sleeps::ForeignLock::{self, PthreadMutex, PthreadRwLock};
use spanlock_profiler::sleeps::ForeignRequest;
use std::ffi::{c_int, c_void};
use std::ptr::with_exposed_provenance_mut;

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Lock,
    Read,
    Write,
}

impl Access {
    fn lock(self) -> ForeignLock {
        match self {
            Access::Lock => PthreadMutex,
            Access::Read | Access::Write => PthreadRwLock,
        }
    }

    #[inline(always)]
    fn may_block(self, lock: InUse) -> bool {
        match self {
            Access::Lock => layout::may_block_locker(&lock),
            Access::Read => layout::may_block_reader(&lock),
            Access::Write => layout::may_block_writer(&lock),
        }
    }
}

/// Whether we watch this lock. The others are left to protocols of the kernel's, or to other processes.
fn is_plain(kind: ForeignLock, lock: InUse) -> bool {
    match kind {
        PthreadMutex => layout::is_plain_mutex(&lock),
        _ => layout::is_plain_rwlock(&lock),
    }
}

/// A lock that looks free and is in no gap goes straight to libc.
#[inline(always)]
unsafe fn acquire(next: &Next, arguments: Arguments, access: Access, timed: bool) -> c_int {
    let [address, b, c, _] = arguments;
    // SAFETY: the caller of the C function has passed a lock of this kind.
    unsafe {
        if access.may_block(InUse::at(address)) || accounts::may_be_in_gap(address) {
            return acquire_slowly(address, b, c, next, access, timed);
        }
        next.call(arguments)
    }
}

/// Its arguments all fit in registers, so that the quick path needs no frame.
#[cold]
#[inline(never)]
#[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
unsafe extern "C-unwind" fn acquire_slowly(
    address: usize,
    b: usize,
    c: usize,
    next: &Next,
    access: Access,
    timed: bool,
) -> c_int {
    let kind = access.lock();
    // SAFETY: the caller of the C function has passed a lock of this kind, and `next`'s arguments.
    let (lock, call) = unsafe { (InUse::at(address), || next.call([address, b, c, 0])) };
    if !is_watching() || !is_plain(kind, lock) {
        begin_hold(kind, address);
        return call();
    }
    // A try spares a recursive mutex's owner the rest. Only libc's timed function knows which deadlines it
    // refuses even if the lock is free, and an rwlock's try can lose a wake-up before glibc 2.30.
    let may_try = !timed && access == Access::Lock;
    // SAFETY: it is a mutex, and plain: a try leaves an unrecoverable robust one locked.
    let result = if may_try
        && unsafe { libc::pthread_mutex_trylock(with_exposed_provenance_mut(address)) } == 0
    {
        0
    } else if !may_try && !access.may_block(lock) {
        call()
    } else {
        let request = ForeignRequest {
            lock: kind,
            address,
            shared: access == Access::Read,
            timed,
            certain: true,
        };
        let waiter = Waiter::begin(request, address, Doubt::NONE);
        let result = call();
        let ending = match result {
            libc::ETIMEDOUT => Ending::TimedOut(kind),
            _ => Ending::Taken(kind),
        };
        waiter.end(recorder::now(), ending);
        result
    };
    if result == 0 {
        begin_hold(kind, address);
    }
    result
}

fn begin_hold(kind: ForeignLock, address: usize) {
    waiter::blame_handoff(kind, accounts::end_gap(address, recorder::now));
}

/// Returns what the caller owes, unless the lock stays held by itself or by other readers.
fn end_hold(kind: ForeignLock, lock: InUse, address: usize, now: Nanos) -> Charge {
    let is_last = match kind {
        PthreadMutex => layout::is_last_mutex_hold(&lock),
        _ => layout::is_last_rwlock_hold(&lock, accounts::readers(address)),
    };
    if !is_last {
        return Charge::NONE;
    }
    accounts::begin_gap(address);
    accounts::end_hold(address, now)
}

#[inline(always)]
unsafe fn release(next: &Next, [address, ..]: Arguments, kind: ForeignLock) -> c_int {
    // SAFETY: the caller of the C function holds a lock of this kind.
    unsafe {
        match accounts::may_have_sleepers(address) {
            true => release_to_sleepers(address, next, kind),
            false => next.call([address, 0, 0, 0]),
        }
    }
}

#[inline(never)]
#[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
unsafe extern "C-unwind" fn release_to_sleepers(
    address: usize,
    next: &Next,
    kind: ForeignLock,
) -> c_int {
    // SAFETY: the caller of the C function holds the lock, which is not read once it is unlocked.
    let (lock, call) = unsafe { (InUse::at(address), || next.call([address, 0, 0, 0])) };
    let may_wake = match kind {
        PthreadMutex => layout::mutex_unlock_may_wake(&lock),
        _ => layout::rwlock_unlock_may_wake(&lock),
    };
    let Some(now) = pace::time_unlock(may_wake, recorder::now) else {
        return call();
    };
    let owed = end_hold(kind, lock, address, now);
    let result = call();
    waiter::blame_caller(kind, owed);
    keep_frame();
    result
}

/// What `pthread_cleanup_push` was before it used `setjmp`. Both libcs keep it.
#[repr(C)]
struct Cleanup([usize; 4]);

unsafe extern "C" {
    fn _pthread_cleanup_push(
        cleanup: *mut Cleanup,
        run: unsafe extern "C" fn(*mut c_void),
        argument: *mut c_void,
    );
    fn _pthread_cleanup_pop(cleanup: *mut Cleanup, run: c_int);
}

/// libc unlocks and relocks the mutex without calling us, except that a static musl does. A cancelled thread unwinds through here.
#[inline(always)]
unsafe fn wait(next: &Next, arguments: Arguments) -> c_int {
    unsafe extern "C" fn abandon(wait: *mut c_void) {
        // SAFETY: it is the variable below, whose frame is still there.
        if let Some(wait) = unsafe { (*wait.cast::<Option<EventWait>>()).take() } {
            wait.abandon();
        }
    }
    let mutex = arguments[1];
    // SAFETY: the caller of the C function holds the mutex. The handler is popped in this frame, or run
    // by libc before the frame is left.
    unsafe {
        if !is_watching() {
            return next.call(arguments);
        }
        if accounts::may_have_sleepers(mutex) {
            let owed = end_hold(PthreadMutex, InUse::at(mutex), mutex, recorder::now());
            waiter::blame_caller(PthreadMutex, owed);
        }
        let (mut wait, mut cleanup) = (Some(EventWait::begin()), Cleanup([0; 4]));
        _pthread_cleanup_push(&raw mut cleanup, abandon, (&raw mut wait).cast());
        let result = next.call(arguments);
        _pthread_cleanup_pop(&raw mut cleanup, 0);
        if let Some(wait) = wait {
            wait.end();
        }
        begin_hold(PthreadMutex, mutex);
        result
    }
}

macro_rules! functions {
    ($($name:ident = $work:path, $next:ident $(, $more:expr)*;)*) => {$(
        #[doc = concat!("`", stringify!($name), "`.")]
        pub unsafe extern "C-unwind" fn $name(a: usize, b: usize, c: usize, d: usize) -> c_int {
            // SAFETY: the caller keeps the contract of libc's function.
            unsafe { $work(&next::$next, [a, b, c, d] $(, $more)*) }
        }
    )*};
}

functions! {
    pthread_mutex_lock = acquire, MUTEX_LOCK, Access::Lock, false;
    pthread_mutex_timedlock = acquire, MUTEX_TIMEDLOCK, Access::Lock, true;
    pthread_mutex_unlock = release, MUTEX_UNLOCK, PthreadMutex;
    pthread_rwlock_rdlock = acquire, RWLOCK_RDLOCK, Access::Read, false;
    pthread_rwlock_wrlock = acquire, RWLOCK_WRLOCK, Access::Write, false;
    pthread_rwlock_unlock = release, RWLOCK_UNLOCK, PthreadRwLock;
    pthread_cond_wait = wait, COND_WAIT;
    pthread_cond_timedwait = wait, COND_TIMEDWAIT;
}

// In a static libc, these have no second name that lasts from version to version.
#[cfg(not(target_feature = "crt-static"))]
functions! {
    pthread_rwlock_timedrdlock = acquire, RWLOCK_TIMEDRDLOCK, Access::Read, true;
    pthread_rwlock_timedwrlock = acquire, RWLOCK_TIMEDWRLOCK, Access::Write, true;
}

#[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
functions! {
    pthread_mutex_clocklock = acquire, MUTEX_CLOCKLOCK, Access::Lock, true;
    pthread_rwlock_clockrdlock = acquire, RWLOCK_CLOCKRDLOCK, Access::Read, true;
    pthread_rwlock_clockwrlock = acquire, RWLOCK_CLOCKWRLOCK, Access::Write, true;
    pthread_cond_clockwait = wait, COND_CLOCKWAIT;
}

// Our waits have no version, so a caller that asked for glibc's first condition variable gets the present
// one. It must then get that from the other functions too.
#[cfg(all(
    target_env = "gnu",
    target_arch = "x86_64",
    not(target_feature = "crt-static")
))]
functions! {
    pthread_cond_init = Next::call, COND_INIT;
    pthread_cond_destroy = Next::call, COND_DESTROY;
    pthread_cond_signal = Next::call, COND_SIGNAL;
    pthread_cond_broadcast = Next::call, COND_BROADCAST;
}
