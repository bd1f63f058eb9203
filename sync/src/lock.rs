//! An application's lock: a word with a name, whose holds are listed for the live view.

use crate::accounting::{Label, LockType};
use crate::holds::{self, Holder, Key, Line};
use crate::policy::Fairness;
use crate::queue::{Condition, NoUnwind, Outcome, Relock, Request};
use crate::raw::{Word, acquire, release};
use crate::shim::keep_frame;
use crate::state::{Mode, State};
use std::num::NonZeroUsize;
use std::panic::Location;
use std::ptr::NonNull;
use std::time::Instant;

/// `RW` says only what the live view calls it.
pub(crate) struct Lock<const RW: bool> {
    /// Its spare bits are the length of `name`.
    word: Word,
    name: Option<NonNull<u8>>,
}

// SAFETY: `name` stands for a `&'static str`.
unsafe impl<const RW: bool> Send for Lock<RW> {}
// SAFETY: as above.
unsafe impl<const RW: bool> Sync for Lock<RW> {}

impl<const RW: bool> Lock<RW> {
    const_fn! {
        pub(crate) fn new() -> Self {
            Lock { word: Word::new(0), name: None }
        }
    }

    const_fn! {
        #[track_caller]
        pub(crate) fn named(name: &'static str) -> Self {
            assert!(name.len() <= u16::MAX as usize, "a lock's name must be under 64 KiB");
            Lock { word: Word::new(name.len() as u16), name: NonNull::new(name.as_ptr().cast_mut()) }
        }
    }

    fn label(&self) -> Label {
        // SAFETY: `named` took this pointer and length from a `&'static str`.
        let name = self.name.map(|name| unsafe {
            str::from_utf8_unchecked(std::slice::from_raw_parts(
                name.as_ptr(),
                self.word.spare.into(),
            ))
        });
        Label {
            name,
            lock_type: if RW {
                LockType::RwLock
            } else {
                LockType::Mutex
            },
        }
    }

    #[inline]
    pub(crate) fn state(&self) -> State {
        self.word.state()
    }

    #[inline]
    fn key(&self, mode: Mode) -> Key {
        Key::new(self.word.address(), mode)
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn lock(&self, mode: Mode) {
        self.lock_at(mode, Some(Location::caller()));
    }

    #[inline(always)]
    fn lock_at(&self, mode: Mode, line: Line) {
        if !acquire::lock_fast(&self.word, mode) {
            self.lock_slow(mode, line);
            keep_frame();
        }
        holds::add(self.key(mode), line);
    }

    #[inline]
    #[track_caller]
    pub(crate) fn try_lock(&self, mode: Mode) -> bool {
        let locked = acquire::try_lock(&self.word, mode);
        if locked {
            holds::add(self.key(mode), Some(Location::caller()));
        }
        locked
    }

    /// `deadline` is called only if there is a wait. None is a deadline too far off to represent.
    #[inline]
    #[track_caller]
    pub(crate) fn lock_until(
        &self,
        mode: Mode,
        deadline: impl FnOnce() -> Option<Instant>,
    ) -> bool {
        let line = Some(Location::caller());
        let locked =
            acquire::lock_fast(&self.word, mode) || self.lock_slow_until(mode, deadline(), line);
        keep_frame();
        if locked {
            holds::add(self.key(mode), line);
        }
        locked
    }

    /// Keeps the inlined call short.
    #[cold]
    #[inline(never)]
    fn lock_slow(&self, mode: Mode, line: Line) {
        self.lock_slow_until(mode, None, line);
    }

    #[cold]
    fn lock_slow_until(&self, mode: Mode, deadline: Option<Instant>, line: Line) -> bool {
        acquire::lock_slow(&self.word, &self.request(mode, deadline, line))
    }

    #[inline]
    fn request(&self, mode: Mode, deadline: Option<Instant>, line: Line) -> Request {
        Request {
            mode,
            deadline,
            label: self.label(),
            line,
            thread: Holder::current(),
        }
    }

    /// # Safety
    /// The caller owns a hold in `mode`, which need not have begun on this thread.
    #[inline(always)]
    pub(crate) unsafe fn unlock(&self, mode: Mode) {
        holds::remove(self.key(mode));
        // SAFETY: the caller's promise.
        unsafe { self.release(mode) };
    }

    /// # Safety
    /// As for `unlock`.
    #[inline(always)]
    unsafe fn release(&self, mode: Mode) {
        // SAFETY: the caller's promise.
        if !unsafe { self.word.unlock_fast(mode) } {
            // SAFETY: the fast path has just failed.
            unsafe { self.unlock_slow(mode) };
            keep_frame();
        }
    }

    /// # Safety
    /// As for [`release::unlock_slow`].
    #[cold]
    #[inline(never)]
    unsafe fn unlock_slow(&self, mode: Mode) {
        // SAFETY: the caller's promise.
        unsafe { release::unlock_slow(&self.word, mode, self.label()) };
    }

    /// # Safety
    /// As for `unlock`.
    #[inline]
    pub(crate) unsafe fn unlock_fair(&self, mode: Mode) {
        holds::remove(self.key(mode));
        // SAFETY: the caller's promise.
        unsafe { self.release_fair(mode) };
    }

    /// # Safety
    /// As for `unlock`.
    #[inline]
    unsafe fn release_fair(&self, mode: Mode) {
        if mode.is_shared() {
            // Only a writer waits for readers, and its claim keeps everybody else out.
            // SAFETY: the caller's promise.
            unsafe { self.release(mode) };
        } else {
            // SAFETY: the caller's promise.
            unsafe { self.convert(mode, None, Fairness::Now) };
            keep_frame();
        }
    }

    /// # Safety
    /// As for [`release::convert`].
    #[inline]
    unsafe fn convert(&self, from: Mode, to: Option<Mode>, fairness: Fairness) {
        // SAFETY: the caller's promise.
        unsafe { release::convert(&self.word, from, to, fairness, self.label()) };
    }

    /// Lets in whoever is waiting, and takes the lock back.
    ///
    /// # Safety
    /// As for `unlock`.
    #[inline]
    pub(crate) unsafe fn bump(&self, mode: Mode) {
        let wanted = if mode.is_shared() {
            !self.state().changed(mode, None).admits(mode)
        } else {
            // A postponed wake-up shows only in the state.
            self.word.has_queue() || self.state().is_contended()
        };
        if wanted {
            let line = holds::take(self.key(mode));
            // SAFETY: the caller's promise.
            unsafe { self.release_fair(mode) };
            self.relock(mode, line);
        }
    }

    /// Takes back a lock for a guard that still exists, and so must not unwind without it.
    fn relock(&self, mode: Mode, line: Line) {
        let no_unwind = NoUnwind;
        self.lock_at(mode, line);
        no_unwind.dismiss();
    }

    /// # Safety
    /// The caller owns a hold in mode `from`, which allows all that `to` does.
    #[inline]
    pub(crate) unsafe fn downgrade(&self, from: Mode, to: Mode) {
        let line = holds::take(self.key(from));
        // SAFETY: the caller's promise.
        unsafe { self.convert(from, Some(to), Fairness::Eventual) };
        keep_frame();
        holds::add(self.key(to), line);
    }

    /// # Safety
    /// The caller owns an upgradable hold.
    #[inline]
    #[track_caller]
    pub(crate) unsafe fn try_upgrade(&self) -> bool {
        let upgraded = self.word.try_upgrade();
        if upgraded {
            self.list_upgrade(Some(Location::caller()));
        }
        upgraded
    }

    /// False if the deadline came first, in which case the hold is still upgradable.
    ///
    /// # Safety
    /// The caller owns an upgradable hold.
    #[inline]
    #[track_caller]
    pub(crate) unsafe fn upgrade_until(&self, deadline: impl FnOnce() -> Option<Instant>) -> bool {
        let line = Some(Location::caller());
        let upgraded = self.word.try_upgrade() || {
            let claim = Some(Mode::Exclusive);
            // SAFETY: the caller's promise.
            unsafe { self.convert(Mode::Upgradable, claim, Fairness::Eventual) };
            self.lock_slow_until(Mode::Drain, deadline(), line)
        };
        keep_frame();
        if upgraded {
            self.list_upgrade(line);
        }
        upgraded
    }

    #[inline]
    fn list_upgrade(&self, line: Line) {
        holds::remove(self.key(Mode::Upgradable));
        holds::add(self.key(Mode::Exclusive), line);
    }

    /// Unlocks, waits on `condition`, and locks again on behalf of the line that locked before.
    /// With `one_mutex`, refuses to join waiters that came with another lock.
    ///
    /// # Safety
    /// The caller owns an exclusive hold.
    #[inline(never)]
    pub(crate) unsafe fn wait_on(
        &self,
        condition: &Condition,
        deadline: Option<Instant>,
        one_mutex: bool,
    ) -> Outcome {
        let identity = NonZeroUsize::new(self.word.address()).filter(|_| one_mutex);
        let identity = identity.unwrap_or(NonZeroUsize::MAX);
        let line = holds::take(self.key(Mode::Exclusive));
        let relock = Relock {
            word: NonNull::from(&self.word).cast(),
            request: self.request(Mode::Exclusive, None, line),
        };
        // SAFETY: the caller's promise.
        let unlock = || unsafe { self.release(Mode::Exclusive) };
        let outcome = condition.wait(identity, relock, deadline, unlock);
        if outcome == Outcome::WrongMutex {
            holds::add(self.key(Mode::Exclusive), line);
        } else {
            self.relock(Mode::Exclusive, line);
        }
        outcome
    }
}
