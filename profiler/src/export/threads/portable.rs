//! The threads, on the targets where another thread's stack cannot be taken.

use super::record::ThreadRecord;

pub(super) fn take(_: Option<&[u64]>) -> (Vec<ThreadRecord>, Vec<String>) {
    let comment = "Threads can be listed only on Linux, for x86-64 and aarch64.";
    (Vec::new(), vec![comment.to_owned()])
}
