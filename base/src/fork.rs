//! What happens around `fork`.
//!
//! libc gets one set of handlers from us, which calls those of each [`Part`]: before the fork in the
//! order in which they are declared, and after it in the reverse. In the child, [`generation`] has
//! changed before any of them runs.

#![cfg_attr(not(unix), allow(dead_code, reason = "nothing forks"))]

use std::cell::Cell;
use std::ptr::{self, null_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Who has something to do around a fork. A part may use the later ones in its handlers.
#[derive(Clone, Copy)]
pub enum Part {
    /// Holds all its locks across the fork, so no later part may allocate in a handler.
    Heap,
    /// Empties the wait queues in the child, before anything is unlocked there.
    Locks,
    /// Forgets who waits for other libraries' locks, in the child.
    ForeignLocks,
    /// Gives the forking thread its new id in the child's live view.
    Holds,
    /// Forgets the parent's CPU profiles in the child.
    Profiler,
}

const PARTS: usize = Part::Profiler as usize + 1;

/// One part's handlers. A thread that has called `before` calls one of the other two, exactly once.
pub struct Handlers {
    /// Other threads are still running.
    pub before: fn(),
    /// Also if the fork failed.
    pub in_parent: unsafe fn(),
    /// The calling thread is the only one.
    pub in_child: unsafe fn(),
}

impl Handlers {
    /// For a part that only forgets what the parent's other threads were doing.
    pub const fn in_child(in_child: unsafe fn()) -> Self {
        Self {
            before: || (),
            in_parent: || (),
            in_child,
        }
    }
}

static REGISTERED: [AtomicPtr<Handlers>; PARTS] = [const { AtomicPtr::new(null_mut()) }; _];
static GENERATION: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The parts whose `before` this thread has called. Another may be registered meanwhile.
    static PREPARED: Cell<[Option<&'static Handlers>; PARTS]> = const { Cell::new([None; _]) };
}

/// Gives a part its handlers. The first call may be libc's cue to allocate.
pub fn register(part: Part, handlers: &'static Handlers) {
    // Release: pairs with the Acquire in `before`.
    REGISTERED[part as usize].store(ptr::from_ref(handlers).cast_mut(), Release);
    install();
}

/// Nobody waits for this, since libc may come back into the allocator from it.
pub(crate) fn install() {
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    if !INSTALLED.swap(true, Relaxed) {
        #[cfg(unix)]
        // SAFETY: libc calls the three as their names say, and forgets them if the code is unloaded.
        crate::errno::keep(|| unsafe {
            libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child))
        });
    }
}

unsafe extern "C" fn before() {
    // SAFETY: each is null or came from a `&'static`. Acquire: pairs with the Release in `register`.
    let parts = (REGISTERED.each_ref()).map(|part| unsafe { part.load(Acquire).as_ref() });
    PREPARED.set(parts);
    parts.into_iter().flatten().for_each(|part| (part.before)());
}

unsafe extern "C" fn in_parent() {
    for part in PREPARED.take().into_iter().flatten().rev() {
        // SAFETY: this thread has called the part's `before`.
        unsafe { (part.in_parent)() };
    }
}

unsafe extern "C" fn in_child() {
    GENERATION.fetch_add(1, Relaxed);
    for part in PREPARED.take().into_iter().flatten().rev() {
        // SAFETY: this thread has called the part's `before`, and a new child has no other.
        unsafe { (part.in_child)() };
    }
}

/// How many forks lie between the first process and this one.
#[inline]
pub fn generation() -> u64 {
    GENERATION.load(Relaxed)
}

/// A lock for a `static`, in code that may allocate. A forked child starts with a new one and a default
/// value, because the parent's may be held by a thread that the child does not have.
#[derive(Default)]
pub struct ProcessLock<T> {
    /// The generation that made it, and the lock. Never freed.
    current: AtomicPtr<(u64, Mutex<T>)>,
}

impl<T: Default + Send> ProcessLock<T> {
    /// The value is made at the first use.
    pub const fn new() -> Self {
        Self {
            current: AtomicPtr::new(null_mut()),
        }
    }

    /// Takes the lock, poisoned or not.
    pub fn lock(&'static self) -> MutexGuard<'static, T> {
        loop {
            // Acquire: pairs with the exchange below.
            let current = self.current.load(Acquire);
            // SAFETY: it is null, or a box that is never freed.
            let existing = unsafe { current.as_ref() };
            if let Some((_, lock)) = existing.filter(|(made, _)| *made == generation()) {
                return lock.lock().unwrap_or_else(PoisonError::into_inner);
            }
            let new = Box::into_raw(Box::new((generation(), Mutex::default())));
            if (self.current.compare_exchange(current, new, AcqRel, Relaxed)).is_err() {
                // SAFETY: nobody else has seen it.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }
}
