//! The tests' global allocator: spanlock's, inside a wrapper such as users write to count allocations.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// With this variable set, the wrapper passes everything to the system's allocator.
pub const USE_SYSTEM: &std::ffi::CStr = c"PROFILES_TEST_SYSTEM_ALLOCATOR";

/// Calls from inside another call. A wrapper that held a lock would have deadlocked on each.
pub static NESTED_CALLS: AtomicUsize = AtomicUsize::new(0);
pub static WATCH_SIGNALS: AtomicBool = AtomicBool::new(false);
/// Calls made with `SIGPROF` blocked, as it is in its handler.
pub static CALLS_IN_HANDLER: AtomicUsize = AtomicUsize::new(0);

pub struct Watched;

thread_local!(static INSIDE: Cell<bool> = const { Cell::new(false) });

/// Marks the thread as inside the allocator until it is dropped.
struct Call(&'static dyn GlobalAlloc);

fn enter() -> Call {
    static SPANLOCK: spanlock::Allocator = spanlock::Allocator::new();
    // SAFETY: the name is a C string, and no test changes its own environment.
    static SYSTEM: LazyLock<bool> =
        LazyLock::new(|| !unsafe { libc::getenv(USE_SYSTEM.as_ptr()) }.is_null());

    note_signal_mask();
    if INSIDE.replace(true) {
        NESTED_CALLS.fetch_add(1, Relaxed);
    }
    Call(if *SYSTEM { &System } else { &SPANLOCK })
}

impl Drop for Call {
    fn drop(&mut self) {
        INSIDE.set(false);
    }
}

fn note_signal_mask() {
    if WATCH_SIGNALS.load(Relaxed) {
        // SAFETY: zeros are a valid signal set, and the mask is only read.
        let blocked = unsafe {
            let mut mask = std::mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut mask);
            libc::sigismember(&mask, libc::SIGPROF) == 1
        };
        CALLS_IN_HANDLER.fetch_add(blocked.into(), Relaxed);
    }
}

// SAFETY: every call goes to one real allocator, the same for the life of the process.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { enter().0.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { enter().0.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { enter().0.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { enter().0.dealloc(block, layout) };
    }
}

/// Watches the C library's allocator too.
#[cfg(all(target_env = "gnu", feature = "cpu"))]
mod c_library {
    use std::ffi::c_void;

    unsafe extern "C" {
        safe fn __libc_malloc(size: usize) -> *mut c_void;
        safe fn __libc_calloc(count: usize, size: usize) -> *mut c_void;
    }

    #[unsafe(no_mangle)]
    extern "C" fn malloc(size: usize) -> *mut c_void {
        super::note_signal_mask();
        __libc_malloc(size)
    }

    #[unsafe(no_mangle)]
    extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
        super::note_signal_mask();
        __libc_calloc(count, size)
    }
}
