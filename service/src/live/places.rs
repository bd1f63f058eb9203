//! Where the holders of locks are now.

use std::collections::{HashMap, HashSet};

use spanlock_profiler::export::{self, ThreadDump};
use spanlock_sync::live::{LockState, Party, Who};

use super::stacks::line;
use super::threads::doing;

/// Frames shown, from the leaf. The first few are the C library's. `/debug/threads` has them all.
const FRAMES: usize = 16;

/// The lines that say where a thread is, by the lock's address and the thread's id.
#[derive(Default)]
pub(super) struct Places(HashMap<(usize, u64), Vec<String>>);

impl Places {
    /// Looks at every thread that holds one of `locks`. Then `list_again` gives the locks anew, and a
    /// thread that has let go is left out: where it has gone since explains no wait.
    pub fn of_holders(locks: &[LockState], list_again: fn() -> Vec<LockState>) -> Self {
        let ids = Vec::from_iter(holds(locks).map(|(_, thread)| thread));
        if ids.is_empty() {
            return Self::default();
        }
        let mut dump = export::threads_by_id(&ids);
        let lasting = Vec::from_iter(holds(&list_again()));
        let holders: HashSet<u64> = lasting.iter().map(|&(_, thread)| thread).collect();
        dump.threads.retain(|thread| holders.contains(&thread.id));
        let places = now_at(&dump);
        let place = |hold: (usize, u64)| Some((hold, places.get(&hold.1)?.clone()));
        Self(lasting.into_iter().filter_map(place).collect())
    }

    pub fn lines(&self, lock: &LockState, holder: &Party) -> &[String] {
        let lines = hold(lock, holder).and_then(|hold| self.0.get(&hold));
        lines.map_or(&[], Vec::as_slice)
    }
}

fn hold(lock: &LockState, holder: &Party) -> Option<(usize, u64)> {
    match holder.who {
        Who::Thread { id, .. } => Some((lock.address, id)),
        Who::Task(_) => None,
    }
}

fn holds(locks: &[LockState]) -> impl Iterator<Item = (usize, u64)> {
    (locks.iter()).flat_map(|lock| lock.holders.iter().filter_map(|it| hold(lock, it)))
}

/// The lines for each thread, by its id.
fn now_at(dump: &ThreadDump) -> HashMap<u64, Vec<String>> {
    let mut places = HashMap::new();
    for (frames, threads) in dump.stacks() {
        for thread in threads {
            let mut lines = vec![match frames.is_empty() {
                true => format!("now {}", doing(thread)),
                false => format!("now at ({})", doing(thread)),
            }];
            let shown = frames.iter().take(FRAMES);
            lines.extend(shown.map(|frame| format!("  {}", line(frame))));
            lines.extend((frames.len() > FRAMES).then(|| "  ...".to_owned()));
            places.insert(thread.id, lines);
        }
    }
    places
}
