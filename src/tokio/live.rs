//! The async locks' part of the live view.

use std::time::Duration;

use spanlock_sync::live::{Access, LockState, Party, Who};

use super::gate::{Claim, Kind};
use super::watch::{self, Sighting};

/// Every async lock that is being waited for now.
///
/// A future that was granted the lock and has not been polled since is among the holders, with
/// `unpolled` set and `waited` counting from the grant.
pub(crate) fn waited_locks() -> Vec<LockState> {
    let state = |lock: watch::Waited| LockState {
        address: lock.address,
        name: lock.name,
        kind: match lock.kind {
            Kind::Mutex => "tokio::Mutex",
            Kind::RwLock => "tokio::RwLock",
            Kind::Semaphore => "tokio::Semaphore",
        },
        holders: lock.holders.into_iter().map(party).collect(),
        waiters: lock.waiters.into_iter().map(party).collect(),
    };
    watch::waited().into_iter().map(state).collect()
}

fn party(
    Sighting {
        caller,
        waited,
        stack,
        unpolled,
    }: Sighting,
) -> Party {
    Party {
        who: Who::Task {
            id: caller.task.map(|task| task.to_string()),
            thread: None,
        },
        access: match caller.claim {
            Claim::Exclusive => Access::Exclusive,
            Claim::Shared => Access::Shared,
            Claim::Permits(permits) => Access::Permits(permits.try_into().unwrap_or(u32::MAX)),
        },
        location: Some(caller.location),
        waited: waited.map(|waited| Duration::from_nanos(waited.0)),
        #[cfg(not(test))]
        stack,
        #[cfg(test)]
        stack: stack.and(None),
        unpolled,
        timed: false,
    }
}
