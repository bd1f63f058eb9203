//! The start of the process, its forks and its exit.

use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{export, os, settings, thread};

static FORKS: AtomicU64 = AtomicU64::new(0);
/// A `Box`, which belongs to whoever swaps it out. A lock could be left held by a fork.
static PROFILE_DIR: AtomicPtr<PathBuf> = AtomicPtr::new(ptr::null_mut());

/// Runs before `main`, so that a program gets its files even if it never records anything.
/// Recording does not depend on it, and may well begin earlier.
pub(crate) extern "C" fn at_start() {
    let _errno = os::KeepErrno::new();
    settings::read_environment();
    os::on_fork_in_child(in_child);
    os::on_exit(at_exit);
    thread::unrecorded(|| {
        if let Some(directory) = settings::profile_dir_from_environment() {
            set_profile_dir(Some(&directory));
        }
    });
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Relaxed);
    #[cfg(all(native, feature = "cpu"))]
    // SAFETY: the child has only this thread.
    unsafe {
        export::forget_cpu_collections();
    }
}

extern "C" fn at_exit() {
    if let Some(directory) = swap_profile_dir(None) {
        os::on_a_large_stack(&|| export::write_files(&directory));
    }
}

/// How many forks lie between the first process and this one.
pub(crate) fn forks() -> u64 {
    FORKS.load(Relaxed)
}

pub(crate) fn set_profile_dir(directory: Option<&Path>) {
    // A daemon changes its working directory long before it exits.
    let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    thread::unrecorded(|| swap_profile_dir(directory.map(absolute)));
}

fn swap_profile_dir(directory: Option<PathBuf>) -> Option<PathBuf> {
    let new = directory.map_or(ptr::null_mut(), |path| Box::into_raw(Box::new(path)));
    // Pairs with the swap that put the old one in.
    let old = PROFILE_DIR.swap(new, AcqRel);
    // SAFETY: it came from `Box::into_raw`, and the swap made it ours alone.
    (!old.is_null()).then(|| *unsafe { Box::from_raw(old) })
}

/// A lock for the exporter. A forked child starts with a new one and a default value, because the
/// parent's may be held by a thread that the child does not have. For use in a `static`.
pub(crate) struct ProcessLock<T> {
    /// The forks before it was made, and the lock. Never freed.
    current: AtomicPtr<(u64, Mutex<T>)>,
}

impl<T: Default + Send> ProcessLock<T> {
    pub(crate) const fn new() -> Self {
        Self {
            current: AtomicPtr::new(ptr::null_mut()),
        }
    }

    pub(crate) fn lock(&'static self) -> MutexGuard<'static, T> {
        loop {
            // Pairs with the exchange below.
            let current = self.current.load(Acquire);
            // SAFETY: it is null, or a box that is never freed.
            let existing = unsafe { current.as_ref() };
            if let Some((_, lock)) = existing.filter(|(made, _)| *made == forks()) {
                return lock.lock().unwrap_or_else(PoisonError::into_inner);
            }
            let new = Box::into_raw(Box::new((forks(), Mutex::default())));
            if self
                .current
                .compare_exchange(current, new, AcqRel, Relaxed)
                .is_err()
            {
                // SAFETY: nobody else has seen it.
                drop(unsafe { Box::from_raw(new) });
            }
        }
    }
}
