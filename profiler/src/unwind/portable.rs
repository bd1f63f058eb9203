//! Stacks from the system's unwinder, on the targets that spanlock's own does not cover.

use crate::tables::table::{EntryId, Table};
use crate::thread;

const MAX_DEPTH: usize = 128;

/// Takes this thread's stack and puts it in `table`.
#[inline(never)]
pub(crate) fn intern_stack(table: &Table) -> Option<EntryId> {
    let mut frames = [0; MAX_DEPTH];
    let mut depth = 0;
    let push = |frame: &backtrace::Frame| {
        // One byte back from a return address is inside the call.
        if let Some(call) = frame.ip().addr().checked_sub(1) {
            frames[depth] = call as u64;
            depth += 1;
        }
        depth < MAX_DEPTH
    };
    // The system's unwinder may allocate, and that must not be sampled in turn.
    let trace = || {
        if cfg!(all(windows, target_pointer_width = "32")) {
            backtrace::trace(push);
        } else {
            // SAFETY: only dbghelp, which 32-bit Windows unwinds with, needs the crate's lock. Going
            // without it keeps this thread from waiting for one that is naming frames.
            unsafe { backtrace::trace_unsynchronized(push) };
        }
    };
    spanlock_base::errno::keep(|| thread::unrecorded(trace));
    (depth > 0)
        .then(|| table.intern(&frames[..depth], 0))?
        .map(|entry| entry.id)
}
