//! The files that the process leaves when it exits.

use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::AcqRel};

use spanlock_base::thread::{Options, spawn};
use spanlock_base::{process, settings};

use crate::export;
use crate::record::thread;

/// A `Box`, which belongs to whoever swaps it out. A lock could be left held by a fork.
static PROFILE_DIR: AtomicPtr<PathBuf> = AtomicPtr::new(ptr::null_mut());

// A program gets its files even if it never records anything.
spanlock_base::at_load!(Parts, {
    process::on_exit(at_exit);
    thread::unrecorded(|| {
        if let Some(directory) = settings::profile_dir_from_environment() {
            set_profile_dir(Some(&directory));
        }
    });
});

/// Set by the thread that exits.
static WRITTEN: OnceLock<export::Written> = OnceLock::new();

/// The files are written before the destructors of libraries run, since one of those may end the process.
extern "C" fn at_exit() {
    if let Some(directory) = swap_profile_dir(None) {
        on_a_large_stack(move || _ = WRITTEN.set(export::write_files(&directory)));
    }
}

// And again afterwards, so that what they free is not shown as a leak.
spanlock_base::after_destructors!({
    if let Some(written) = WRITTEN.get() {
        on_a_large_stack(|| written.update());
    }
});

/// `exit` may be called on a stack too small for reading debug info, so the work goes to a new thread if
/// there can be one. Windows may hold the loader's lock now, which a new thread would wait for.
fn on_a_large_stack(work: impl FnOnce() + Clone + Send + 'static) {
    let options = Options {
        stack: 2 << 20,
        profiled: false,
    };
    match thread::unrecorded(|| cfg!(unix).then(|| spawn(options, work.clone()))) {
        Some(Ok(thread)) => thread.join(),
        _ => work(),
    }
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
