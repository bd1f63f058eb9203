//! The async locks that exist and have ever been waited for.
//!
//! A lock enters at its first wait and leaves when it is dropped, so later waits share nothing
//! with other locks.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::recorder::{self, Nanos, StackId};
use super::{Caller, Kind, Shared};

type Registry = BTreeMap<usize, Arc<Shared>>;

static REGISTRY: Mutex<Registry> = Mutex::new(Registry::new());

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn insert(shared: &Arc<Shared>) {
    registry().insert(Arc::as_ptr(shared).addr(), Arc::clone(shared));
}

pub(super) fn remove(shared: &Arc<Shared>) {
    registry().remove(&Arc::as_ptr(shared).addr());
}

/// A lock that is being waited for.
pub(in super::super) struct Waited {
    pub address: usize,
    pub kind: Kind,
    pub name: Option<&'static str>,
    pub holders: Vec<Sighting>,
    pub waiters: Vec<Sighting>,
}

/// A holder or a waiter.
pub(in super::super) struct Sighting {
    pub caller: Caller,
    /// Since a waiter arrived, or since an unpolled future was granted the lock.
    pub waited: Option<Nanos>,
    pub stack: Option<StackId>,
    pub unpolled: bool,
}

/// Every async lock with a future that waits for it, or that was granted it and not polled since.
pub(in super::super) fn waited() -> Vec<Waited> {
    let open: Vec<_> = registry()
        .values()
        .filter(|lock| lock.open.load(Relaxed))
        .cloned()
        .collect();
    open.iter().filter_map(|shared| describe(shared)).collect()
}

fn describe(shared: &Shared) -> Option<Waited> {
    let book = shared.book.get()?;
    let ledger = book.ledger();
    let now = recorder::now();
    let address = ledger.waiters().next()?.party.address;
    let sightings = ledger.waiters().map(|waiter| {
        let since = waiter
            .admitted
            .map_or(waiter.started, |admission| admission.at);
        Sighting {
            caller: waiter.party.caller,
            waited: Some(Nanos(now.0.saturating_sub(since.0))),
            stack: waiter.party.stack,
            unpolled: waiter.admitted.is_some(),
        }
    });
    let (mut holders, waiters): (Vec<_>, _) = sightings.partition(|sighting| sighting.unpolled);
    drop(ledger);
    let listed = shared.holders.read();
    holders.extend(listed.map(|(caller, unpolled)| Sighting {
        caller,
        waited: None,
        stack: None,
        unpolled,
    }));
    Some(Waited {
        address,
        kind: book.kind,
        name: book.name,
        holders,
        waiters,
    })
}
