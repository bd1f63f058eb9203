//! Every thread, in words.
//!
//! Names are quoted as Rust quotes strings, so none can start a line or steer a terminal.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use spanlock_profiler::export::{self, ThreadDump, ThreadRecord, ThreadState};

use super::stacks::line;

/// The work of `spanlock::threads`.
#[must_use]
pub fn threads() -> Threads {
    Threads(export::all_threads())
}

/// What `threads` saw.
///
/// It displays as the text of `/debug/threads`: the threads that have the same state and stack,
/// by name and id, and then that stack. That text is for people, and may change. Displaying it
/// looks up symbols, which takes a while and 512 KiB of stack.
pub struct Threads(ThreadDump);

impl Threads {
    pub(crate) fn heading(&self) -> String {
        format!("Threads: {}", self.0.threads.len())
    }

    /// The comments, and then each group, with the oldest thread's first. Each is made of whole lines.
    pub(crate) fn paragraphs(&self) -> Vec<String> {
        let mut groups = HashMap::<(String, String), Vec<&ThreadRecord>>::new();
        for (frames, threads) in self.0.stacks() {
            let stack = String::from_iter(frames.iter().map(|it| format!("    {}\n", line(it))));
            for thread in threads {
                let group = groups.entry((doing(thread), stack.clone())).or_default();
                group.push(thread);
            }
        }
        let paragraph = |((doing, stack), mut threads): (_, Vec<&ThreadRecord>)| {
            threads.sort_unstable_by_key(|thread| thread.id);
            let (count, names) = (threads.len(), names(&threads));
            (threads[0].id, format!("{count} {doing}\n{names}{stack}"))
        };
        let groups = BTreeMap::from_iter(groups.into_iter().map(paragraph));
        let comments = self.0.comments.iter().map(|text| format!("{text}\n"));
        comments.chain(groups.into_values()).collect()
    }
}

/// A thread's state, and why it has no stack if it has none.
pub(super) fn doing(thread: &ThreadRecord) -> String {
    let mut text = String::from(match thread.state {
        ThreadState::Running => "running",
        ThreadState::Asleep => "asleep",
        ThreadState::Uninterruptible => "uninterruptibly asleep",
        ThreadState::Stopped => "stopped",
        ThreadState::Exited => return "exited".into(),
        ThreadState::Unknown => "in an unknown state",
    });
    text.extend(thread.call.as_ref().map(|call| format!(" in {call}")));
    text.extend((thread.no_stack).map(|reason| format!(", with no stack: {reason}")));
    text
}

/// One line for each name, with the ids of the threads that have it.
fn names(threads: &[&ThreadRecord]) -> String {
    let mut ids = BTreeMap::<Option<&str>, Vec<String>>::new();
    for thread in threads {
        let namesakes = ids.entry(thread.name.as_deref()).or_default();
        namesakes.push(thread.id.to_string());
    }
    let line = |(name, ids): (Option<&str>, Vec<String>)| {
        let (plural, ids) = (if ids.len() == 1 { "" } else { "s" }, ids.join(", "));
        match name {
            Some(name) => format!("  thread{plural} {name:?} ({ids})\n"),
            None => format!("  thread{plural} {ids}\n"),
        }
    };
    ids.into_iter().map(line).collect()
}

impl fmt::Display for Threads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (heading, paragraphs) = export::unrecorded(|| (self.heading(), self.paragraphs()));
        writeln!(f, "{heading}")?;
        paragraphs.iter().try_for_each(|text| write!(f, "\n{text}"))
    }
}

impl fmt::Debug for Threads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Threads")
            .field("count", &self.0.threads.len())
            .finish_non_exhaustive()
    }
}
