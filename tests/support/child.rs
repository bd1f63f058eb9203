//! Forked children.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Forks, and fails unless `check` passes in the child.
///
/// A test whose child starts threads must be `isolated`. std holds a lock while any thread starts or
/// ends, such as another test's, and a child that inherits it held can start none.
#[track_caller]
pub fn in_a_child(check: impl FnOnce()) {
    let mut status = -1;
    // SAFETY: the child runs only `check`, ends by an alarm if that hangs, and runs no exit handlers.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(30);
            libc::_exit(catch_unwind(AssertUnwindSafe(check)).is_err().into());
        }
        assert_eq!(libc::waitpid(child, &raw mut status, 0), child);
    }
    assert_eq!(status, 0, "the child failed or hung");
}
