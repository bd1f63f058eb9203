//! Reads the sleeps that are going on, and settles by the names on a stack what the recorder could not tell.

use std::collections::HashMap;

use spanlock_base::clock::{self, Nanos};
use spanlock_base::fork::ProcessLock;

use super::inspect::Sleepers;
use super::origin::Origin;
use super::samples::Stack;
use super::stacks::{functions, lock_stack, resolve};
use crate::record::contention::{self, SiteType};
use crate::record::sleeps::{self, Sleeper};
use crate::record::thread::unrecorded;
use crate::wait::{ForeignLock, ForeignRequest, StackId};

/// A wait in doubt that is younger than this will probably be settled by its end, which spares reading names.
const WORTH_NAMING: Nanos = Nanos(20_000_000);

/// What the names on a stack say that it sleeps in.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Lock(ForeignLock),
    Event,
    Nameless,
}

/// The verdicts so far. Readers take turns by it, since each would pass over a wait that another looks at.
static READER: ProcessLock<HashMap<StackId, Verdict>> = ProcessLock::new();

/// A thread that waits for a lock that is not ours. Unless the request is certain, its stack has no names.
#[derive(Clone, Copy, Debug)]
pub struct ForeignWaiter {
    /// What it asks for.
    pub request: ForeignRequest,
    /// The kernel's id.
    pub thread: u64,
    /// When it last went to sleep.
    pub started: Nanos,
    /// Where.
    pub stack: StackId,
}

/// The threads that wait for other libraries' locks now. Their waits are counted as far as they have got.
pub fn foreign_waiters() -> Vec<ForeignWaiter> {
    unrecorded(|| {
        let (mut verdicts, mut waiters) = (READER.lock(), Vec::new());
        let mut doubtful = Vec::new();
        let now = clock::now();
        sleeps::for_each(|asleep| {
            if let Sleeper::Lock { request, stack, .. } = asleep.sleeper {
                let is_old = now.since(asleep.started()) >= WORTH_NAMING;
                doubtful.extend((is_old && !request.certain).then_some(stack));
            }
        });
        judge(&mut verdicts, doubtful);
        let now = clock::now();
        sleeps::for_each(|asleep| {
            let Sleeper::Lock {
                mut request,
                stack,
                thread,
            } = asleep.sleeper
            else {
                return;
            };
            let known = request.certain.then_some(Verdict::Lock(request.lock));
            let is_waiter = match known.or_else(|| verdicts.get(&stack).copied()) {
                Some(Verdict::Lock(lock)) => {
                    (request.lock, request.certain) = (lock, true);
                    asleep.count(now, Some(lock), || stack)
                }
                Some(Verdict::Event) => {
                    asleep.count(now, None, || stack);
                    false
                }
                Some(Verdict::Nameless) => true,
                None => false,
            };
            waiters.extend(is_waiter.then_some(ForeignWaiter {
                request,
                thread: thread.into(),
                started: asleep.started(),
                stack,
            }));
        });
        waiters
    })
}

/// Counts the waits for events as far as they have got. False if the stack of one could not be read.
pub(super) fn advance_events() -> bool {
    foreign_waiters();
    let _turn = READER.lock();
    let (mut sleepers, mut is_whole) = (Sleepers::default(), true);
    let now = clock::now();
    sleeps::for_each(|asleep| {
        if let Sleeper::Event(position) = asleep.sleeper {
            match sleepers.stack(position) {
                Some(stack) => _ = asleep.count(now, None, || contention::intern(&stack)),
                None => is_whole = false,
            }
        }
    });
    is_whole
}

/// The count and the delay of the yields that were a lock's, by stack, and whether they are inherited.
pub(super) fn lock_yields() -> Vec<(StackId, ForeignLock, [u64; 2], bool)> {
    let mut sites = Vec::new();
    contention::for_each_site(SiteType::Yield, |stack, _, counters, inherited| {
        sites.extend((counters != [0; 2]).then_some((stack, counters, inherited)));
    });
    let mut verdicts = READER.lock();
    judge(&mut verdicts, sites.iter().map(|site| site.0).collect());
    let of_lock = |(stack, counters, inherited)| match verdicts.get(&stack)? {
        Verdict::Lock(lock) => Some((stack, *lock, counters, inherited)),
        _ => None,
    };
    sites.into_iter().filter_map(of_lock).collect()
}

/// Gives each of `ids` a verdict.
fn judge(verdicts: &mut HashMap<StackId, Verdict>, mut ids: Vec<StackId>) {
    ids.retain(|id| !verdicts.contains_key(id));
    if !ids.is_empty() {
        let stacks = Vec::from_iter(ids.iter().copied().map(lock_stack));
        let symbols = resolve(stacks.iter(), &HashMap::new());
        let verdict = |stack: &Stack| verdict(functions(&symbols, stack));
        verdicts.extend(ids.into_iter().zip(stacks.iter().map(verdict)));
    }
}

fn verdict<'a>(functions: impl Iterator<Item = (&'a str, Origin)>) -> Verdict {
    /// Parts of the names of the functions in which each lock waits.
    const WAITS: [(&str, &str, ForeignLock); 6] = [
        ("std::", "::lock_contended", ForeignLock::StdMutex),
        ("std::", "::read_contended", ForeignLock::StdRwLock),
        ("std::", "::write_contended", ForeignLock::StdRwLock),
        ("parking_lot::raw_mutex::", "", ForeignLock::ParkingLotMutex),
        (
            "parking_lot::raw_rwlock::",
            "",
            ForeignLock::ParkingLotRwLock,
        ),
        ("dashmap::lock::", "", ForeignLock::DashMap),
    ];
    for (name, origin) in functions {
        let name = name.trim_start_matches('<');
        let waits_here = |(start, end, _): &&(&str, &str, _)| {
            name.starts_with(start) && name.ends_with(end) && !name.contains("::unlock")
        };
        match (WAITS.iter().find(waits_here), origin) {
            (Some(&(.., lock)), _) => return Verdict::Lock(lock),
            (None, Origin::Unknown) => return Verdict::Nameless,
            (None, Origin::User | Origin::Entry) => break,
            (None, Origin::Ours | Origin::Std) => {}
        }
    }
    Verdict::Event
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_is_a_locks_only_if_it_waits_in_one_before_the_users_code() {
        let of = |names: &[&str]| {
            let origin = |name: &str| match name {
                "" => Origin::Unknown,
                _ => Origin::of_name(name),
            };
            verdict(names.iter().map(|&name| (name, origin(name))))
        };
        let slow = "<parking_lot::raw_mutex::RawMutex>::lock_slow";
        let lock = Verdict::Lock(ForeignLock::ParkingLotMutex);
        assert_eq!(of(&["std::thread::yield_now", slow, "app::f"]), lock);
        assert_eq!(
            of(&["rayon_core::sleep::Sleep::idle", slow]),
            Verdict::Event
        );
        assert_eq!(
            of(&["parking_lot::raw_mutex::RawMutex::unlock_slow"]),
            Verdict::Event
        );
        assert_eq!(
            of(&["spanlock_sync::foreign::futex", "", ""]),
            Verdict::Nameless
        );
    }
}
