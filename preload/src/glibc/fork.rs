//! Keeps `fork` from waiting for a thread that waits for the allocator.
//!
//! glibc locks its own heap last, after all fork handlers and its other locks. Ours is locked by a
//! handler, and glibc then takes three locks under which another thread may be in `malloc`:
//!
//! | Lock | Its holder allocates | We first take |
//! |---|---|---|
//! | The list of fork handlers, released around each since 2.36 | In `pthread_atfork`, to grow the list | [`GATE`] |
//! | The list of `popen`'s streams, in newer versions | In `popen` | [`GATE`] |
//! | The list of all streams | Or waits, in `fflush(NULL)` or `fclose`, for a stream whose holder does | That lock |
//!
//! It also takes the lock of the name service's configuration, under which nothing allocates.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use spanlock_base::errno;

type Handler = Option<unsafe extern "C" fn()>;
type Register = unsafe extern "C" fn(Handler, Handler, Handler, *mut c_void) -> c_int;
type Popen = unsafe extern "C" fn(*const c_char, *const c_char) -> *mut libc::FILE;

// The recursive lock on the list of all streams.
unsafe extern "C" {
    fn _IO_list_lock();
    fn _IO_list_unlock();
    fn _IO_list_resetlock();
}

/// Held around those two calls, and across a fork. It is recursive because an old `popen` forks.
static mut GATE: libc::pthread_mutex_t = libc::PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static REGISTER: Next = Next::new(c"__register_atfork");
static POPEN: Next = Next::new(c"popen");

spanlock_base::at_load!(Parts, { _ = POPEN.get() });

/// The function of glibc's that one of ours hides.
struct Next(&'static CStr, AtomicPtr<c_void>);

impl Next {
    const fn new(name: &'static CStr) -> Self {
        Self(name, AtomicPtr::new(null_mut()))
    }

    /// It is kept, because `dlsym` takes the loader's lock, which a caller may not expect to wait for.
    fn get(&self) -> *mut c_void {
        if self.1.load(Relaxed).is_null() {
            // SAFETY: the name is a C string.
            let function = unsafe { libc::dlsym(libc::RTLD_NEXT, self.0.as_ptr()) };
            self.1.store(function, Relaxed);
        }
        self.1.load(Relaxed)
    }
}

/// Runs `call` while no fork holds the allocator's locks, and after the allocator has registered its handlers.
fn between_forks<T>(call: impl FnOnce() -> T) -> T {
    // SAFETY: the block is new. The mutex is initialized, and this thread unlocks what it has locked.
    unsafe {
        crate::release(crate::allocate(1, 1));
        libc::pthread_mutex_lock(&raw mut GATE);
        let result = call();
        libc::pthread_mutex_unlock(&raw mut GATE);
        result
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn popen(command: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    // SAFETY: it is null or glibc's function, whose signature and contract are this one's.
    unsafe {
        match transmute::<*mut c_void, Option<Popen>>(POPEN.get()) {
            Some(popen) => between_forks(|| popen(command, mode)),
            None => crate::fail(libc::ENOSYS).cast(),
        }
    }
}

/// What `pthread_atfork` calls.
///
/// Handlers that were registered before the allocator's run inside them, where allocating would deadlock.
/// A program's libraries are initialised before this one, so their registrations are made to wait for the
/// allocator's, which its first use brings about.
#[unsafe(no_mangle)]
unsafe extern "C" fn __register_atfork(
    before: Handler,
    in_parent: Handler,
    in_child: Handler,
    library: *mut c_void,
) -> c_int {
    unsafe extern "C" {
        /// Its address is what each library passes as `library`.
        static __dso_handle: u8;
    }
    // SAFETY: it is null or glibc's function, whose signature and contract are this one's.
    unsafe {
        let Some(register) = transmute::<*mut c_void, Option<Register>>(REGISTER.get()) else {
            return libc::ENOMEM;
        };
        let register_theirs = || register(before, in_parent, in_child, library);
        if library.addr() != (&raw const __dso_handle).addr() {
            return between_forks(register_theirs);
        }
        match register_theirs() {
            // Of ours only the allocator acts before a fork. Such handlers run newest first.
            0 if before.is_some() => register(Some(lock), Some(unlock), Some(reset), library),
            status => status,
        }
    }
}

unsafe extern "C" fn lock() {
    errno::keep(close_gate);
    // SAFETY: `unlock` or `reset` follows on this thread.
    unsafe { _IO_list_lock() };
}

unsafe extern "C" fn unlock() {
    // SAFETY: this thread has called `lock`. If that gave up on the gate, a recursive mutex refuses.
    unsafe {
        _IO_list_unlock();
        libc::pthread_mutex_unlock(&raw mut GATE);
    }
}

unsafe extern "C" fn reset() {
    // SAFETY: this thread is alone in the child.
    unsafe {
        _IO_list_resetlock();
        GATE = libc::PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    }
}

/// Before 2.36, `fork` holds the list of handlers throughout. Whoever has the gate may then be waiting for
/// this thread, and cannot be in `malloc`. But distributions have taken the newer code into older versions,
/// so only a wait that runs out tells that the gate is of no use.
fn close_gate() {
    const PATIENCE: libc::time_t = 1;
    static USELESS: AtomicBool = AtomicBool::new(false);
    // SAFETY: the version is a C string, zeros are a valid time, and the mutex is initialized.
    unsafe {
        let version = CStr::from_ptr(libc::gnu_get_libc_version()).to_str();
        let numbers = version.unwrap_or_default().split('.');
        if numbers.map_while(|it| it.parse::<u32>().ok()).ge([2, 36]) {
            libc::pthread_mutex_lock(&raw mut GATE);
        } else if !USELESS.load(Relaxed) {
            let mut deadline: libc::timespec = std::mem::zeroed();
            libc::clock_gettime(libc::CLOCK_REALTIME, &mut deadline);
            deadline.tv_sec += PATIENCE;
            let status = libc::pthread_mutex_timedlock(&raw mut GATE, &deadline);
            USELESS.store(status != 0, Relaxed);
        }
    }
}
