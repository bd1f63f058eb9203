//! What a lock's tracker shares with its waiters' wakers and with the live view.

use std::collections::BTreeMap;
use std::sync::{self, Arc, PoisonError};

use super::super::request::LockType;
use super::super::shim::atomic::{AtomicBool, Ordering::Relaxed};
use super::super::shim::{Mutex, MutexGuard, OnceLock};
use super::account::Account;
use super::holders::Holders;

#[derive(Default)]
pub struct Shared {
    pub holders: Holders,
    /// Mirrors [`Account::is_open`]. A release that reads a stale `false` is still correct, and the
    /// moments of waiting that it missed go to `[handoff]`.
    open: AtomicBool,
    /// Made at the first wait.
    pub contended: OnceLock<Box<Contended>>,
}

/// What only a lock that has been waited for has.
pub struct Contended {
    pub name: Option<&'static str>,
    /// Held for bookkeeping alone: never across a waker, a stack walk or a call into tokio.
    account: Mutex<Account>,
}

impl Contended {
    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shared {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.open.load(Relaxed)
    }

    /// For a waiter. The first puts the lock in the registry.
    pub fn contend(
        self: &Arc<Self>,
        lock_type: LockType,
        name: Option<&'static str>,
    ) -> &Contended {
        self.contended.get_or_init(|| {
            registry().insert(Arc::as_ptr(self).addr(), Arc::clone(self));
            let account = Mutex::new(Account::new(lock_type));
            Box::new(Contended { name, account })
        })
    }

    pub fn unregister(self: &Arc<Self>) {
        registry().remove(&Arc::as_ptr(self).addr());
    }

    /// The locks that have waiters or pending charges.
    pub fn all_open() -> Vec<Arc<Shared>> {
        let registry = registry();
        registry
            .values()
            .filter(|lock| lock.is_open())
            .cloned()
            .collect()
    }

    /// Runs `change` on the account, if anyone has ever waited.
    pub fn update<T>(&self, change: impl FnOnce(&mut Account) -> T) -> Option<T> {
        Some(self.update_in(self.contended.get()?, change))
    }

    pub fn update_in<T>(&self, contended: &Contended, change: impl FnOnce(&mut Account) -> T) -> T {
        let mut account = contended.account();
        let result = change(&mut account);
        self.open.store(account.is_open(), Relaxed);
        result
    }
}

/// A lock enters at its first wait and leaves when it is dropped, so later waits share nothing with
/// other locks.
fn registry() -> sync::MutexGuard<'static, BTreeMap<usize, Arc<Shared>>> {
    static REGISTRY: sync::Mutex<BTreeMap<usize, Arc<Shared>>> = sync::Mutex::new(BTreeMap::new());
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}
