//! The live view in words.
//!
//! Names are quoted as Rust quotes strings, so none can start a line or steer a terminal.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::time::Duration;

use spanlock_profiler::contention::StackId;
use spanlock_profiler::export::{self, Frame, LongWait};
use spanlock_sync::live::{Access, LockState, Party, Who};

use super::cycles::{Blocker, Cycle};
use super::waited;

/// Parties named for each place in the code. A service may have a task there for every request.
const NAMED_PER_PLACE: usize = 32;

/// Frames shown of a stack, from the leaf. The profiles have the rest.
const FRAMES: usize = 8;

/// A heading and the paragraphs under it, each made of whole lines.
pub(in crate::service) struct Section {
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

/// The frames of every stack in a view. They are looked up together, because each look-up
/// may have to load the debug information.
pub(super) struct Stacks(HashMap<StackId, Vec<Frame>>);

impl Stacks {
    pub fn of(locks: &[LockState], longest: &[LongWait]) -> Self {
        let waiters = locks.iter().flat_map(|lock| &lock.waiters);
        let ids: HashSet<StackId> = waiters
            .filter_map(|waiter| waiter.stack)
            .chain(longest.iter().map(|wait| wait.stack))
            .collect();
        let ids = Vec::from_iter(ids);
        let frames = export::frames_of(&ids);
        Self(ids.into_iter().zip(frames).collect())
    }

    fn lines(&self, id: StackId, indent: &str) -> String {
        first_lines(&self.0[&id], FRAMES, indent, |frame| {
            let line = match (&frame.file, frame.line) {
                (Some(file), Some(line)) => format!("{} at {file}:{line}", frame.function),
                _ => frame.function.clone(),
            };
            line.replace(char::is_control, "\u{fffd}")
        })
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

pub(super) fn waited_locks(locks: &[&LockState], stacks: &Stacks) -> Section {
    let describe = |lock: &&LockState| title(lock) + "\n" + &holders(lock) + &waiters(lock, stacks);
    Section::new(
        "Locks being waited for",
        locks.iter().map(describe).collect(),
    )
}

fn holders(lock: &LockState) -> String {
    if lock.holders.is_empty() {
        return "  no holder is known: it is changing hands, or its holder left no record\n".into();
    }
    let describe = |holder: &&Party| {
        let (who, place) = (who(&holder.who), place(holder));
        match holder.unpolled {
            true => format!(
                "granted to {who}{place}, but that future has not been polled for {}",
                time(waited(holder))
            ),
            false => format!("{} {who}{place}", held(holder.access)),
        }
    };
    by_place(lock.holders.iter())
        .iter()
        .map(|group| first_lines(group, NAMED_PER_PLACE, "  ", describe))
        .collect()
}

fn waiters(lock: &LockState, stacks: &Stacks) -> String {
    let mut waiters: Vec<&Party> = lock.waiters.iter().collect();
    waiters.sort_by_key(|waiter| Reverse(waiter.waited));
    let mut text = String::new();
    for group in by_place(waiters.into_iter()) {
        let (count, first) = (group.len(), group[0]);
        text += &format!(
            "  {count} waiting {}{}\n",
            wanted(lock, first.access),
            place(first)
        );
        text += &first_lines(&group, NAMED_PER_PLACE, "    ", |waiter| {
            let timeout = if waiter.timed { ", with a timeout" } else { "" };
            format!("{} for {}{timeout}", who(&waiter.who), time(waited(waiter)))
        });
        text.extend(first.stack.map(|id| stacks.lines(id, "      ")));
    }
    text
}

/// Parties that do the same thing at the same place, in the order in which they first appear.
fn by_place<'a>(parties: impl Iterator<Item = &'a Party>) -> Vec<Vec<&'a Party>> {
    let mut groups: Vec<Vec<&Party>> = Vec::new();
    let mut indices = HashMap::new();
    for party in parties {
        let key = (party.access, party.location, party.stack, party.unpolled);
        let index = *indices.entry(key).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[index].push(party);
    }
    groups
}

fn first_lines<T>(items: &[T], limit: usize, indent: &str, line: impl Fn(&T) -> String) -> String {
    let rest = (items.len() > limit).then(|| format!("and {} more", items.len() - limit));
    let lines = items.iter().take(limit).map(line).chain(rest);
    lines.map(|line| format!("{indent}{line}\n")).collect()
}

pub(super) fn longest_waits(waits: &[LongWait], stacks: &Stacks) -> Section {
    let describe = |wait: &LongWait| {
        let lock = wait
            .lock
            .map_or("an unnamed lock".into(), |name| format!("{name:?}"));
        format!(
            "{} for {lock}\n{}",
            time(wait.waited),
            stacks.lines(wait.stack, "  ")
        )
    };
    Section::new("Longest waits so far", waits.iter().map(describe).collect())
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
        Who::Task { id, thread } => {
            let task = id
                .as_ref()
                .map_or("a future".into(), |id| format!("task {id}"));
            match thread {
                Some(thread) => format!("{task} on thread {thread:?}"),
                None => task,
            }
        }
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
        Access::Exclusive if lock.kind.ends_with("RwLock") => "to write".into(),
        Access::Exclusive => "to lock".into(),
        Access::Shared => "to read".into(),
        Access::Upgradable => "to read upgradably".into(),
        Access::Upgrade => "to upgrade".into(),
        Access::Permits(count) => format!("to acquire {}", permits(count)),
    }
}

fn permits(count: u32) -> String {
    format!("{count} permit{}", if count == 1 { "" } else { "s" })
}

fn time(duration: Duration) -> String {
    format!("{duration:.1?}")
}
