//! What was seen of one thread.

use crate::export::samples::Stack;

/// A thread, at one moment.
pub struct ThreadRecord {
    /// The kernel's number for it.
    pub id: u64,
    /// The kernel's name for it, which has at most 15 bytes. It may be any text.
    pub name: Option<String>,
    /// Whether it runs.
    pub state: ThreadState,
    /// The system call that it is blocked in.
    pub call: Option<String>,
    /// Why it has no stack, as a clause.
    pub no_stack: Option<&'static str>,
    pub(super) stack: Stack,
}

/// What the kernel is doing with a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ThreadState {
    /// On a processor, or waiting for one.
    Running,
    /// Waiting for an event.
    Asleep,
    /// In a wait that no signal ends, such as for a disk.
    Uninterruptible,
    /// Held by a debugger or a signal.
    Stopped,
    /// The first thread stays listed after it has exited.
    Exited,
    /// `/proc` did not say.
    Unknown,
}
