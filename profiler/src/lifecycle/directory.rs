//! Where the files go. A lock could be left held by a fork, so every choice is kept for good.

use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

struct Choice {
    path: Option<PathBuf>,
    /// So that leak checkers find them all.
    previous: AtomicPtr<Choice>,
}

/// Null, or a box that is never freed.
static LATEST: AtomicPtr<Choice> = AtomicPtr::new(ptr::null_mut());

#[inline]
pub(super) fn get() -> Option<&'static Path> {
    // SAFETY: it is null, or a box that is never freed. Acquire: pairs with the swap in `set`.
    unsafe { LATEST.load(Acquire).as_ref() }?.path.as_deref()
}

pub(super) fn set(path: Option<&Path>) {
    // A daemon changes its working directory long before it exits.
    let path = path.map(|path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned()));
    if path.as_deref() != get() {
        let previous = AtomicPtr::default();
        let choice: &Choice = Box::leak(Box::new(Choice { path, previous }));
        (choice.previous).store(
            LATEST.swap(ptr::from_ref(choice).cast_mut(), AcqRel),
            Relaxed,
        );
    }
}
