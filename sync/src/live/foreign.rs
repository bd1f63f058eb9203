//! The waits for other libraries' locks, with the holders that libc has noted.

use super::view::{Access, LockState, Party, Sight, Who};
use crate::foreign::layouts::{pthread, rust};
use crate::recorder;
use spanlock_base::clock::Nanos;
use spanlock_profiler::export::{self, ForeignWaiter};
use spanlock_profiler::sleeps::ForeignLock;
use std::collections::{HashMap, HashSet};

/// The first half of a look, which is ended once our own locks have been looked at too. Each waiter that is
/// listed then was waiting while all the holders were read.
pub(super) struct Look {
    waiters: HashSet<(u64, Nanos)>,
    /// By the lock's address.
    owners: HashMap<usize, u64>,
}

impl Look {
    pub(super) fn begin() -> Look {
        let waiters = export::foreign_waiters().into_iter();
        Look {
            waiters: waiters.map(|it| (it.thread, it.started)).collect(),
            owners: HashMap::new(),
        }
    }

    pub(super) fn read_holders(&mut self) {
        if self.waiters.is_empty() {
            return;
        }
        let requests = export::foreign_waiters().into_iter().map(|it| it.request);
        let locks = HashMap::<_, _>::from_iter(requests.map(|it| (it.address, it.lock)));
        let (addresses, kinds): (Vec<_>, Vec<_>) = locks.into_iter().unzip();
        let copies = export::copies_of(&addresses);
        for ((address, kind), copy) in addresses.into_iter().zip(kinds).zip(copies) {
            let owner = copy.and_then(|copy| pthread::owner(kind, &copy));
            self.owners.extend(owner.map(|id| (address, id.into())));
        }
    }

    pub(super) fn end(self) -> Vec<LockState> {
        let mut waiters = export::foreign_waiters();
        let now = recorder::now();
        waiters.retain(|it| self.waiters.contains(&(it.thread, it.started)));
        waiters.sort_by_key(|it| (it.request.address, it.started));
        let lock = |waiters: &[ForeignWaiter]| {
            let certain = waiters.iter().find(|waiter| waiter.request.certain);
            let request = certain.unwrap_or(&waiters[0]).request;
            let owner = self.owners.get(&request.address).copied();
            // A thread that has just got the lock is its owner before its wait is over.
            let has_got_it =
                |it: &&ForeignWaiter| Some(it.thread) == owner && !is_asleep(it.thread);
            let waiters = waiters.iter().filter(|it| !has_got_it(it));
            let waiters = Vec::from_iter(waiters.map(|it| waiter(it, now)));
            (!waiters.is_empty()).then(|| LockState {
                address: rust::start_of(request.lock, request.address),
                name: None,
                kind: request.lock.name(),
                sight: match request.lock {
                    _ if !request.certain => Sight::Probable,
                    ForeignLock::PthreadMutex | ForeignLock::PthreadRwLock => Sight::Owner,
                    _ => Sight::Waiters,
                },
                holders: Vec::from_iter(owner.map(|id| party(id, Access::Exclusive))),
                waiters,
            })
        };
        let locks = waiters.chunk_by(|a, b| a.request.address == b.request.address);
        locks.filter_map(lock).collect()
    }
}

fn waiter(waiter: &ForeignWaiter, now: Nanos) -> Party {
    let access = match waiter.request.shared {
        true => Access::Shared,
        false => Access::Exclusive,
    };
    Party {
        waited: Some(now.since(waiter.started).into()),
        stack: Some(waiter.stack),
        timed: waiter.request.timed,
        ..party(waiter.thread, access)
    }
}

fn party(id: u64, access: Access) -> Party {
    let name = export::name_and_sleep(id).map(|(name, _)| name);
    Party::new(Who::Thread { id, name }, access, None)
}

fn is_asleep(thread: u64) -> bool {
    export::name_and_sleep(thread).is_some_and(|(_, is_asleep)| is_asleep)
}
