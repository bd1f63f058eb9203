//! Every thread lock works inside a global allocator and inside `malloc`, where allocating would
//! deadlock. Both take them from the first allocation of the process, before any constructor.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use spanlock::{Condvar, FairMutex, Mutex, Once, RawMutex, ReentrantMutex, RwLock, poison};

static CALLS: Mutex<usize> = Mutex::from_raw(RawMutex::named("calls"), 0);
/// Makes holds long enough that others park.
static SLOW: AtomicBool = AtomicBool::new(false);

fn take_every_lock() {
    static FAIR: FairMutex<()> = FairMutex::new(());
    static REENTRANT: ReentrantMutex<()> = ReentrantMutex::new(());
    static SHARED: RwLock<()> = RwLock::new(());
    static POISONING: poison::Mutex<()> = poison::Mutex::new(());
    static CHANGED: Condvar = Condvar::new();
    static ONCE: Once = Once::new();
    static TURN: AtomicUsize = AtomicUsize::new(0);

    let hold = || {
        if SLOW.load(Relaxed) {
            thread::sleep(Duration::from_micros(200));
        }
    };
    let mut calls = CALLS.lock();
    *calls += 1;
    hold();
    ONCE.call_once(hold);
    CHANGED.notify_one();
    if SLOW.load(Relaxed) {
        CHANGED.wait_for(&mut calls, Duration::from_micros(100));
    }
    drop(calls);
    match TURN.fetch_add(1, Relaxed) / 8 % 4 {
        0 => drop((FAIR.lock(), hold())),
        1 => drop((REENTRANT.lock(), REENTRANT.lock(), hold())),
        2 => drop((POISONING.lock(), hold())),
        _ => {
            drop((SHARED.read(), hold()));
            drop((SHARED.write(), hold()));
        }
    }
}

struct Locking;

// SAFETY: the memory is the system allocator's.
unsafe impl GlobalAlloc for Locking {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        take_every_lock();
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        take_every_lock();
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Locking = Locking;

unsafe extern "C" {
    safe fn __libc_malloc(size: usize) -> *mut c_void;
    safe fn __libc_calloc(count: usize, size: usize) -> *mut c_void;
    safe fn __libc_memalign(align: usize, size: usize) -> *mut c_void;
}

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut c_void {
    take_every_lock();
    __libc_malloc(size)
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    take_every_lock();
    __libc_calloc(count, size)
}

#[unsafe(no_mangle)]
extern "C" fn posix_memalign(block: &mut *mut c_void, align: usize, size: usize) -> c_int {
    take_every_lock();
    *block = __libc_memalign(align, size);
    if block.is_null() { libc::ENOMEM } else { 0 }
}

#[test]
fn threads_contend_for_locks_inside_the_allocators() {
    spanlock::settings::set_lock_threshold(Duration::ZERO);
    let before = *CALLS.lock();
    SLOW.store(true, Relaxed);
    let allocate = || (0..20).for_each(|_| drop(std::hint::black_box(Box::new(0))));
    thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(allocate)));
    SLOW.store(false, Relaxed);
    let after = *CALLS.lock();
    assert!(after - before >= 8 * 20 * 3);
    #[cfg(feature = "profile")]
    {
        let block = spanlock::profile::snapshot(spanlock::profile::Kind::Block);
        assert!(block.for_lock("calls").total().count > 0);
        let view = spanlock::live_locks().to_string();
        let (_, longest) = view.split_once("Longest waits so far: ").unwrap();
        assert!(!longest.starts_with("none"), "{view}");
    }
}
