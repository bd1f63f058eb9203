//! What each thread is doing now.

#[cfg_attr(not(native), path = "portable.rs")]
mod census;
mod record;

use std::collections::HashMap;

use super::samples::Stack;
use super::symbolized::Frame;
use super::symbolizer;
use crate::record::thread::unrecorded;
pub use record::{ThreadRecord, ThreadState};

/// Threads, each as it was at some moment during the call that gave this.
pub struct ThreadDump {
    /// In order of id.
    pub threads: Vec<ThreadRecord>,
    /// Sentences that say why threads, or many stacks, are missing.
    pub comments: Vec<String>,
}

/// Looks at every thread. A sleeping one is not woken, and a running one gets one `SIGPROF`.
pub fn all_threads() -> ThreadDump {
    dump(None)
}

/// The same for the threads with these kernel ids. An id that is no thread's is left out.
pub fn threads_by_id(ids: &[u64]) -> ThreadDump {
    dump(Some(ids))
}

fn dump(ids: Option<&[u64]>) -> ThreadDump {
    let (threads, comments) = unrecorded(|| census::take(ids));
    ThreadDump { threads, comments }
}

impl ThreadDump {
    /// The frames of each distinct stack, leaf first, with the threads that have it. Of each run of
    /// std's and spanlock's frames, only the function that the program called is there.
    pub fn stacks(&self) -> Vec<(Vec<Frame>, Vec<&ThreadRecord>)> {
        if self.threads.is_empty() {
            return Vec::new();
        }
        unrecorded(|| {
            let mut by_stack = HashMap::<Stack, Vec<&ThreadRecord>>::new();
            for thread in &self.threads {
                by_stack
                    .entry(thread.stack.clone())
                    .or_default()
                    .push(thread);
            }
            let (stacks, threads): (Vec<_>, Vec<_>) = by_stack.into_iter().unzip();
            let frames = symbolizer::outlines(&stacks);
            frames.into_iter().zip(threads).collect()
        })
    }
}
