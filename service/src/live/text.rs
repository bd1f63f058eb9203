//! The live view in words.
//!
//! Names are quoted as Rust quotes strings, so none can start a line or steer a terminal.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::hash::Hash;
use std::time::Duration;

use spanlock_profiler::export::LongWait;
use spanlock_sync::live::{Access, Blocker, Cycle, LockState, Party, Sight, Who};

use super::places::Places;
use super::stacks::Stacks;
use super::waited;

/// Parties named for each place in the code. A service may have a task there for every request.
const NAMED_PER_PLACE: usize = 32;

/// A heading and the paragraphs under it, each made of whole lines.
pub(crate) struct Section {
    pub heading: String,
    pub paragraphs: Vec<String>,
}

impl Section {
    fn new(subject: &str, paragraphs: Vec<String>) -> Self {
        let heading = match paragraphs.len() {
            0 => format!("{subject}: none"),
            count => format!("{subject}: {count}"),
        };
        Self {
            heading,
            paragraphs,
        }
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.heading)?;
        self.paragraphs
            .iter()
            .try_for_each(|text| write!(f, "\n{text}"))
    }
}

/// The word "deadlock" appears only if there is one, so that logs can be searched for it.
pub(super) fn deadlocks(locks: &[LockState], cycles: &[Cycle]) -> Section {
    let describe = |cycle: &Cycle| {
        let mut text = match cycle.len() {
            1 => "Deadlock: a thread waits for a lock that it holds itself\n".to_owned(),
            threads => format!("Deadlock: a cycle of {threads} threads\n"),
        };
        for link in cycle {
            let lock = &locks[link.lock];
            let waiter = &lock.waiters[link.waiter];
            let (relation, blocker) = match link.blocker {
                Blocker::Holder(index) => (held(lock.holders[index].access), &lock.holders[index]),
                Blocker::Writer(index) => {
                    ("behind the waiting writer".into(), &lock.waiters[index])
                }
            };
            text += &format!(
                "  {} has waited {} for {}\n    {}{}\n    {relation} {}{}\n",
                who(&waiter.who),
                time(waited(waiter)),
                title(lock),
                wanted(lock, waiter.access),
                place(waiter),
                who(&blocker.who),
                place(blocker),
            );
        }
        text
    };
    Section::new("Cycles", cycles.iter().map(describe).collect())
}

pub(super) fn waited_locks(locks: &[&LockState], stacks: &Stacks, places: &Places) -> Section {
    let describe =
        |lock: &&LockState| title(lock) + "\n" + &holders(lock, places) + &waiters(lock, stacks);
    Section::new(
        "Locks being waited for",
        locks.iter().map(describe).collect(),
    )
}

fn holders(lock: &LockState, places: &Places) -> String {
    if lock.holders.is_empty() && lock.waiters.iter().all(|waiter| waiter.waited.is_none()) {
        return "  no permit is held: these wait for a signal, which is not counted\n".into();
    }
    if lock.holders.is_empty() {
        let why = match lock.sight {
            Sight::Full => "it is changing hands, or its holder left no record",
            Sight::Owner => "libc has noted none, as with readers; look among the threads",
            Sight::Waiters => "this kind of lock keeps no record; look among the threads",
            Sight::Probable => "this is probably a lock, but without names it could be a Condvar",
        };
        return format!("  no holder is known: {why}\n");
    }
    let describe = |holder: &Party| {
        let (who, place) = (who(&holder.who), place(holder));
        match holder.unpolled {
            true => format!(
                "granted to {who}{place}, but that future has not been polled for {}",
                time(waited(holder))
            ),
            false => {
                let now = places.lines(lock, holder).iter();
                let now = String::from_iter(now.map(|line| format!("\n    {line}")));
                format!("{} {who}{place}{now}", held(holder.access))
            }
        }
    };
    let place = |holder: &Party| (holder.access, holder.location, holder.unpolled);
    grouped(&lock.holders, place)
        .iter()
        .map(|group| first_parties(group, "  ", describe))
        .collect()
}

fn waiters(lock: &LockState, stacks: &Stacks) -> String {
    let mut waiters: Vec<&Party> = lock.waiters.iter().collect();
    waiters.sort_by_key(|waiter| Reverse(waiter.waited));
    let mut text = String::new();
    let stack = |waiter: &Party| waiter.stack.map_or(&[][..], |id| stacks.lines(id));
    for group in grouped(waiters, |waiter| {
        (waiter.access, waiter.location, stack(waiter))
    }) {
        let (count, first) = (group.len(), group[0]);
        text += &format!(
            "  {count} waiting {}{}\n",
            wanted(lock, first.access),
            place(first)
        );
        text += &first_parties(&group, "    ", |waiter| {
            let timeout = if waiter.timed { ", with a timeout" } else { "" };
            match waiter.waited {
                Some(waited) => format!("{} for {}{timeout}", who(&waiter.who), time(waited)),
                None => who(&waiter.who),
            }
        });
        text += &indented(stack(first), "      ");
    }
    text
}

/// Parties with the same key, in the order in which the keys first appear.
fn grouped<'a, K: Eq + Hash>(
    parties: impl IntoIterator<Item = &'a Party>,
    key: impl Fn(&Party) -> K,
) -> Vec<Vec<&'a Party>> {
    let mut groups: Vec<Vec<&Party>> = Vec::new();
    let mut indices = HashMap::new();
    for party in parties {
        let index = *indices.entry(key(party)).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[index].push(party);
    }
    groups
}

fn first_parties(group: &[&Party], indent: &str, line: impl Fn(&Party) -> String) -> String {
    let (named, rest) = group.split_at(group.len().min(NAMED_PER_PLACE));
    let mut lines: Vec<String> = named.iter().map(|party| line(party)).collect();
    lines.extend((!rest.is_empty()).then(|| format!("and {} more", rest.len())));
    indented(&lines, indent)
}

fn indented(lines: &[String], indent: &str) -> String {
    lines
        .iter()
        .map(|line| format!("{indent}{line}\n"))
        .collect()
}

/// `waits` has the longest first. Of those that read the same, only that one is shown.
pub(super) fn longest_waits(waits: &[LongWait], stacks: &Stacks) -> Section {
    let mut seen = HashSet::new();
    let distinct = waits
        .iter()
        .filter(|wait| seen.insert((wait.lock, stacks.lines(wait.stack))));
    let describe = |wait: &LongWait| {
        let lock = wait
            .lock
            .map_or("an unnamed lock".into(), |name| format!("{name:?}"));
        let stack = indented(stacks.lines(wait.stack), "  ");
        format!("{} for {lock}\n{stack}", time(wait.waited))
    };
    Section::new("Longest waits so far", distinct.map(describe).collect())
}

fn title(lock: &LockState) -> String {
    match lock.name {
        Some(name) => format!("{} {name:?} ({:#x})", lock.kind, lock.address),
        None => format!("{} {:#x}", lock.kind, lock.address),
    }
}

fn who(who: &Who) -> String {
    match who {
        Who::Thread {
            id,
            name: Some(name),
        } => format!("thread {name:?} ({id})"),
        Who::Thread { id, name: None } => format!("thread {id}"),
        Who::Task(Some(id)) => format!("task {id}"),
        Who::Task(None) => "a future".into(),
    }
}

fn place(party: &Party) -> String {
    party
        .location
        .map_or(String::new(), |at| format!(" at {at}"))
}

fn held(access: Access) -> String {
    match access {
        Access::Exclusive => "held by".into(),
        Access::Shared => "held for reading by".into(),
        Access::Upgradable | Access::Upgrade => "held for upgradable reading by".into(),
        Access::Permits(count) => format!("{} held by", permits(count)),
    }
}

fn wanted(lock: &LockState, access: Access) -> String {
    match access {
        Access::Exclusive if has_readers(lock) => "to write".into(),
        Access::Exclusive => "to lock".into(),
        Access::Shared => "to read".into(),
        Access::Upgradable => "to read upgradably".into(),
        Access::Upgrade => "to upgrade".into(),
        Access::Permits(count) => format!("to acquire {}", permits(count)),
    }
}

fn has_readers(lock: &LockState) -> bool {
    ["RwLock", "rwlock", "dashmap"]
        .iter()
        .any(|end| lock.kind.ends_with(end))
}

fn permits(count: u32) -> String {
    format!("{count} permit{}", if count == 1 { "" } else { "s" })
}

fn time(duration: Duration) -> String {
    format!("{duration:.1?}")
}
