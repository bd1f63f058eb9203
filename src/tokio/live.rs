//! The async locks' part of the live view.

use std::time::Duration;

use spanlock_sync::live::{Access, LockState, Party, Sight, Who};

use super::recorder;
use super::request::{LockType, Mode};
use super::tracker::{Caller, Shared};

/// Every async lock that is being waited for now.
///
/// A future that was granted the lock and has not been polled since is among the holders, with
/// `unpolled` set and `waited` counting from the grant.
pub(crate) fn waited_locks() -> Vec<LockState> {
    let open = Shared::all_open();
    open.iter().filter_map(|lock| describe(lock)).collect()
}

fn describe(shared: &Shared) -> Option<LockState> {
    let contended = shared.contended()?;
    let account = contended.account()?;
    let now = recorder::now();
    let address = account.waiters().next()?.address;
    let is_semaphore = account.lock_type == LockType::Semaphore;
    let parties = account.waiters().map(|waiter| {
        let since =
            (waiter.admitted).map_or(account.contended_since(waiter), |admitted| admitted.at);
        Party {
            waited: Some(Duration::from(now.since(since))),
            // The tests' recorder has stacks of another type.
            #[cfg(not(test))]
            stack: waiter.stack,
            ..party((waiter.caller, waiter.admitted.is_some()))
        }
    });
    let (mut holders, mut waiters): (Vec<_>, Vec<_>) = parties.partition(|party| party.unpolled);
    let kind = match account.lock_type {
        LockType::Mutex => "tokio::Mutex",
        LockType::RwLock => "tokio::RwLock",
        LockType::Semaphore => "tokio::Semaphore",
    };
    drop(account);
    holders.extend(shared.holders.read().map(party));
    if is_semaphore && holders.is_empty() {
        waiters.iter_mut().for_each(|waiter| waiter.waited = None);
    }
    Some(LockState {
        address,
        name: contended.name,
        kind,
        sight: Sight::Full,
        holders,
        waiters,
    })
}

fn party((caller, unpolled): (Caller, bool)) -> Party {
    let id = caller.task.map(|task| task.to_string());
    let access = match caller.mode {
        Mode::Exclusive => Access::Exclusive,
        Mode::Shared => Access::Shared,
        Mode::Permits(permits) => Access::Permits(permits.try_into().unwrap_or(u32::MAX)),
    };
    Party {
        unpolled,
        ..Party::new(Who::Task(id), access, Some(caller.location))
    }
}
