//! Reads the wait queues and each thread's list of holds, and joins them.

use super::view::{Access, LockState, Party, Sight, Who};
use crate::accounting::LockType;
use crate::holds::{Holder, Line};
use crate::queue::{self, Request};
use crate::recorder;
use crate::shim::atomic::Ordering::Relaxed;
use crate::state::Mode;
use spanlock_base::clock::Nanos;
use spanlock_profiler::contention::StackId;
use std::collections::{BTreeMap, HashSet};

/// Every thread lock that is being waited for now: ours and then the others, in order of address.
///
/// It takes none of the application's locks. Each waiter that it lists was waiting for the whole
/// time in which the holders were read, so a cycle among them is one that really exists.
pub fn waited_locks() -> Vec<LockState> {
    cfg_select! {
        foreign => {
            let mut look = super::foreign::Look::begin();
            let mut locks = own_locks(|| look.read_holders());
            locks.extend(look.end());
            locks
        }
        _ => own_locks(|| ()),
    }
}

/// Calls `meanwhile` while all the waiters that it lists are waiting.
fn own_locks(meanwhile: impl FnOnce()) -> Vec<LockState> {
    let before: HashSet<_> = waiters().iter().map(Waiter::identity).collect();
    meanwhile();
    if before.is_empty() {
        return Vec::new();
    }
    let addresses: HashSet<usize> = before.iter().map(|&(address, ..)| address).collect();
    let mut holders = holders(&addresses);
    let mut waiters = waiters();
    let now = recorder::now();
    waiters.retain(|waiter| before.contains(&waiter.identity()));
    // The sort is stable, so the rest stay in queue order.
    waiters.sort_by_key(|waiter| (waiter.address, !waiter.draining));
    let lock = |waiters: &[Waiter]| {
        let (address, label) = (waiters[0].address, waiters[0].request.label);
        LockState {
            address,
            name: label.name,
            kind: match label.lock_type {
                LockType::RwLock => "RwLock",
                _ => "Mutex",
            },
            sight: Sight::Full,
            holders: holders.remove(&address).unwrap_or_default(),
            waiters: waiters.iter().map(|waiter| waiter.party(now)).collect(),
        }
    };
    waiters
        .chunk_by(|a, b| a.address == b.address)
        .map(lock)
        .collect()
}

/// A copy of a queue's waiter.
#[derive(Clone, Copy)]
struct Waiter {
    address: usize,
    request: Request,
    started: Nanos,
    draining: bool,
    stack: Option<StackId>,
}

impl Waiter {
    /// Tells one wait from all others.
    fn identity(&self) -> (usize, Option<*const Holder>, Nanos) {
        let thread = self.request.thread.map(std::ptr::from_ref);
        (self.address, thread, self.started)
    }

    fn party(&self, now: Nanos) -> Party {
        let request = &self.request;
        Party {
            waited: Some(now.since(self.started).into()),
            stack: self.stack,
            timed: request.deadline.is_some(),
            ..party(request.thread, request.mode, request.line)
        }
    }
}

fn waiters() -> Vec<Waiter> {
    // Nothing may allocate inside a bucket, so room is made first, and more if it runs out.
    let mut room = 64;
    loop {
        let mut waiters = Vec::with_capacity(room);
        queue::for_each_waiter(|waiter| {
            if let Some((address, request, started)) = waiter.lock_wait()
                && !request.label.is_inner()
                && !waiter.handed_off.load(Relaxed)
                && waiters.len() < room
            {
                waiters.push(Waiter {
                    address,
                    request,
                    started,
                    draining: waiter.mode.get() == Mode::Drain,
                    stack: waiter.stack.get(),
                });
            }
        });
        if waiters.len() < room {
            return waiters;
        }
        room *= 4;
    }
}

/// The holders of the locks at `addresses`.
fn holders(addresses: &HashSet<usize>) -> BTreeMap<usize, Vec<Party>> {
    let mut holders = BTreeMap::<usize, Vec<Party>>::new();
    let mut threads: Vec<_> = Holder::all()
        .filter(|holder| (holder.holds()).any(|(key, _)| addresses.contains(&key.address())))
        .map(|holder| (holder, holder.is_running()))
        .collect();
    threads.sort_by_key(|&(_, is_running)| !is_running);
    for (holder, is_running) in threads {
        let holds = holder.holds();
        for (key, line) in holds.filter(|(key, _)| addresses.contains(&key.address())) {
            let parties = holders.entry(key.address()).or_default();
            let excluded =
                |other: &Party| key.mode() == Mode::Exclusive || other.access == Access::Exclusive;
            // What an exited thread leaked may have been an earlier lock at the same address.
            if is_running || !parties.iter().any(excluded) {
                parties.push(party(Some(holder), key.mode(), line));
            }
        }
    }
    holders
}

fn party(thread: Option<&Holder>, mode: Mode, line: Line) -> Party {
    let name = match thread {
        Some(thread) if thread.is_running() => thread.name(),
        Some(thread) => {
            let name = thread.name();
            Some(format!("{} (exited)", name.as_deref().unwrap_or("unnamed")))
        }
        None => Some("(exiting)".to_owned()),
    };
    let id = thread.map_or(0, Holder::id);
    let access = match mode {
        Mode::Exclusive => Access::Exclusive,
        Mode::Drain => Access::Upgrade,
        Mode::Shared | Mode::Recursive => Access::Shared,
        Mode::Upgradable => Access::Upgradable,
    };
    // Where lock_api does not pass its caller's line on, its own is of no use to anybody.
    let location = line.filter(|line| !line.file().contains("lock_api"));
    Party {
        thread_id: thread.and_then(Holder::thread_id),
        ..Party::new(Who::Thread { id, name }, access, location)
    }
}
