//! Stacks from the system's unwinder, on the targets that spanlock's own does not cover.

const MAX_DEPTH: usize = 128;
/// Stands for the frames beyond that depth. No code can be at this address.
pub(crate) const TRUNCATED: u64 = 0x30;

/// Shows `visit` this thread's stack. The system's unwinder may allocate.
#[inline(never)]
pub(crate) fn with_stack<R>(visit: impl FnOnce(&[u64]) -> R) -> R {
    let mut frames = [0; MAX_DEPTH + 1];
    let mut depth = 0;
    let push = |frame: &backtrace::Frame| {
        // One byte back from a return address is inside the call.
        if let Some(call) = frame.ip().addr().checked_sub(1) {
            frames[depth] = if depth < MAX_DEPTH {
                call as u64
            } else {
                TRUNCATED
            };
            depth += 1;
        }
        depth <= MAX_DEPTH
    };
    spanlock_base::errno::keep(|| {
        if cfg!(all(windows, target_pointer_width = "32")) {
            backtrace::trace(push);
        } else {
            // SAFETY: only dbghelp, which 32-bit Windows unwinds with, needs the crate's lock. Going
            // without it keeps this thread from waiting for one that is naming frames.
            unsafe { backtrace::trace_unsynchronized(push) };
        }
    });
    visit(&frames[..depth])
}

/// Where a thread went to sleep, which is of no use here.
#[derive(Clone, Copy)]
pub(crate) struct Position(pub(crate) [u64; 3]);

impl Position {
    pub(crate) fn here() -> Self {
        Self([0; 3])
    }
}
