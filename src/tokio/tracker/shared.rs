//! What a lock's tracker shares with its waiters' wakers and with the live view.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError};

use spanlock_base::fork::{self, ProcessLock};

use super::super::recorder;
use super::super::request::LockType;
use super::super::shim::atomic::{AtomicBool, Ordering::Relaxed};
use super::super::shim::{Mutex, MutexGuard};
use super::account::Account;
use super::holders::Holders;
use super::lazy::Lazy;

/// A lock enters at its first wait and leaves when it is dropped, so later waits share nothing with
/// other locks.
static REGISTRY: ProcessLock<BTreeMap<usize, Arc<Shared>>> = ProcessLock::new();

#[derive(Default)]
pub struct Shared {
    pub holders: Holders,
    /// Mirrors [`Account::is_open`]. A release that reads a stale `false` is still correct, and the
    /// moments of waiting that it missed go to `[handoff]`.
    open: AtomicBool,
    /// Made at the first wait.
    contended: Lazy<Contended>,
}

/// What only a lock that has been waited for has.
///
/// It serves one process. In a forked child the account has the parent's waiters, and may be locked by
/// a thread that is not there, so the child's first wait makes another.
pub struct Contended {
    pub name: Option<&'static str>,
    generation: u64,
    /// Held for bookkeeping alone: never across a waker, a stack walk or a call into tokio.
    account: Mutex<Account>,
    in_child: Lazy<Contended>,
}

impl Contended {
    /// None if it is an ancestor's.
    pub fn account(&self) -> Option<MutexGuard<'_, Account>> {
        (self.generation == fork::generation())
            .then(|| self.account.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Shared {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.open.load(Relaxed)
    }

    /// This process's, if anyone has waited in it.
    pub fn contended(&self) -> Option<&Contended> {
        let mut contended = self.contended.get()?;
        while contended.generation != fork::generation() {
            contended = contended.in_child.get()?;
        }
        Some(contended)
    }

    /// For a waiter. The first puts the lock in the registry.
    pub fn contend(
        self: &Arc<Self>,
        lock_type: LockType,
        name: Option<&'static str>,
    ) -> &Contended {
        let make = || {
            (REGISTRY.lock()).insert(Arc::as_ptr(self).addr(), Arc::clone(self));
            Contended {
                name,
                generation: fork::generation(),
                account: Mutex::new(Account::new(lock_type)),
                in_child: Lazy::new(),
            }
        };
        let mut contended = self.contended.get_or_init(make);
        while contended.generation != fork::generation() {
            contended = contended.in_child.get_or_init(make);
        }
        contended
    }

    pub fn unregister(&self) {
        REGISTRY.lock().remove(&std::ptr::from_ref(self).addr());
    }

    /// The locks that have waiters or pending charges.
    pub fn all_open() -> Vec<Arc<Shared>> {
        let registry = REGISTRY.lock();
        registry
            .values()
            .filter(|lock| lock.is_open())
            .cloned()
            .collect()
    }

    /// Runs `change` on the account, if anyone has waited in this process.
    pub fn update<T>(&self, change: impl FnOnce(&mut Account) -> T) -> Option<T> {
        self.update_in(self.contended()?, change)
    }

    /// None for a wait that began before a fork.
    pub fn update_in<T>(
        &self,
        contended: &Contended,
        change: impl FnOnce(&mut Account) -> T,
    ) -> Option<T> {
        let mut account = contended.account()?;
        let result = change(&mut account);
        self.open.store(account.is_open(), Relaxed);
        Some(result)
    }

    /// See [`Account::excuse`].
    pub fn excuse(&self) {
        if self.is_open() {
            self.update(|account| {
                account.advance(recorder::now());
                account.excuse(&self.holders);
            });
        }
    }
}
