//! For each lock that is waited for, the waiting that nobody has been blamed for yet.
//!
//! Our own locks keep this in their wait queues, under a bucket's lock and on the waiters' stacks. Here a
//! thread may be stopped or taken away at any instruction, so the table is static and takes no lock.
//!
//! An entry belongs to one address for as long as it has sleepers. It is the *account* of the lock at that
//! address, or a *signpost* from the futex at that address to the lock's account, or both. Sleepers that
//! arrive together may open two entries for one address, so a holder takes from all that match.

use crate::accounting::Charge;
use crate::parker::Parker;
use crate::shim::MODEL;
use crate::shim::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::shim::atomic::{AtomicBool, AtomicU8, AtomicU16, AtomicU64, AtomicUsize};
use spanlock_base::clock::Nanos;
use spanlock_base::fork::{self, Handlers, Part};
use spanlock_profiler::sleeps::ForeignLock;

/// An address has its entry in one set. With 1,000 sleepers, one in 500 finds that full.
const SETS: usize = if MODEL { 1 } else { 2048 };
const WAYS: usize = if MODEL { 2 } else { 4 };

global! {
    static TABLE: [[Entry; WAYS]; SETS] = array_of![array_of![Entry::new(); WAYS]; SETS];
}
global! {
    static SUMMARIES: [Summary; SETS] = array_of![Summary::new(); SETS];
}

/// All that an uncontended pthread call reads of a set.
struct Summary {
    /// Its entries that are in use.
    in_use: AtomicU8,
    /// A hold of a pthread lock has ended, and no other has been seen to begin.
    in_gap: AtomicBool,
}

impl Summary {
    const_fn! {
        fn new() -> Summary {
            Summary { in_use: AtomicU8::new(0), in_gap: AtomicBool::new(false) }
        }
    }

    #[inline(always)]
    fn of(address: usize) -> &'static Summary {
        &SUMMARIES[set_of(address)]
    }
}

/// The low bits of `Entry::key` and `Entry::owed`.
const SLEEPERS: u64 = 0xffff;
/// A waker is reading the lock's memory, which the last sleeper keeps alive by staying.
const PINNED: u64 = 1 << 16;
const NAME_SHIFT: u32 = 17;

/// `Entry::owed` counts in units of 64 ns, in which it holds a hundred days.
const TICK_SHIFT: u32 = 6;

/// What stands for an address in an entry. Never zero, as the first page holds no locks.
fn name(address: usize) -> u64 {
    (address as u64) << NAME_SHIFT
}

#[inline(always)]
fn set_of(address: usize) -> usize {
    // Fibonacci hashing: the high bits of the product depend on all the bits that vary.
    ((address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 53) as usize % SETS
}

/// What a waker has to check before a sleeper counts as a waiter for a lock. Only `layouts` reads the bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Doubt(pub(super) u8);

impl Doubt {
    pub(super) const NONE: Doubt = Doubt(0);
}

struct Entry {
    /// The address's name, `PINNED` and the sleepers. Zero if the entry is free. With a name and no
    /// sleepers, the last of them is clearing it.
    key: AtomicU64,
    /// The waiters `n`, below a number `b` that wraps. At time `t`, `n * t + b` is owed.
    owed: AtomicU64,
    /// The name, and the kind of lock once that is certain. The name makes a late store harmless.
    verdict: AtomicU64,
    /// Of a signpost: the account's address, or zero until the first sleeper has written it.
    target: AtomicUsize,
    doubt: AtomicU8,
    /// The waiters that want to read.
    readers: AtomicU16,
    /// Where the last sleeper waits for `PINNED` to clear.
    unpinned: Parker,
}

impl Entry {
    const_fn! {
        fn new() -> Entry {
            Entry {
                key: AtomicU64::new(0),
                owed: AtomicU64::new(0),
                verdict: AtomicU64::new(0),
                target: AtomicUsize::new(0),
                doubt: AtomicU8::new(0),
                readers: AtomicU16::new(0),
                unpinned: Parker::new(),
            }
        }
    }

    /// The entries that `address` has. Each may be another's by the time it is used, which at worst
    /// moves some blame.
    fn matching(address: usize) -> impl Iterator<Item = &'static Entry> {
        let set = TABLE[set_of(address)].iter();
        set.filter(move |entry| is_open(entry.key.load(Relaxed), address))
    }

    /// Becomes a sleeper of an entry for `address`. None if its set is full.
    fn enter(address: usize) -> Option<&'static Entry> {
        let entered = |may_open: bool| {
            let step = |key| match key {
                0 => may_open.then_some(name(address) + 1),
                _ => (is_open(key, address) && key & SLEEPERS != SLEEPERS).then(|| key + 1),
            };
            // Acquire: pairs with the Release in `clear`.
            let enter = |entry: &Entry| entry.key.fetch_update(Acquire, Relaxed, step).ok();
            (TABLE[set_of(address)].iter()).find_map(|entry| Some((entry, enter(entry)?)))
        };
        let (entry, before) = entered(false).or_else(|| entered(true))?;
        if before == 0 {
            Summary::of(address).in_use.fetch_add(1, Relaxed);
        }
        Some(entry)
    }

    /// Stops being a sleeper. The last one gets all that is still owed, once no waker reads the lock.
    fn exit(&self, address: usize, now: Nanos) -> Charge {
        // Release, Acquire: the last sleeper comes after the others, and after the unpinning in `pinned`.
        let before = self.key.fetch_sub(1, AcqRel);
        if before & SLEEPERS != 1 {
            return Charge::NONE;
        }
        if before & PINNED != 0 {
            self.unpinned.park(None);
        }
        let rest = self.take(now);
        Summary::of(address).in_use.fetch_sub(1, Relaxed);
        self.clear();
        rest
    }

    fn clear(&self) {
        self.owed.store(0, Relaxed);
        self.verdict.store(0, Relaxed);
        self.target.store(0, Relaxed);
        self.doubt.store(0, Relaxed);
        self.readers.store(0, Relaxed);
        // Release: pairs with the Acquire in `enter`.
        self.key.store(0, Release);
    }

    /// Runs `read` while some sleeper on `address` cannot return. None if there is none, or if another
    /// waker is doing the same.
    fn pinned<T>(&self, address: usize, read: impl FnOnce() -> Option<T>) -> Option<T> {
        let pin = |key| (is_open(key, address) && key & PINNED == 0).then_some(key | PINNED);
        // Acquire: pairs with the Release in `clear`, so that nothing of an earlier address is read.
        self.key.fetch_update(Acquire, Relaxed, pin).ok()?;
        let result = read();
        // Release: pairs with the Acquire in `exit`.
        if self.key.fetch_and(!PINNED, Release) & SLEEPERS == 0 {
            // SAFETY: the parker is static.
            unsafe { Parker::unpark(&self.unpinned) };
        }
        result
    }

    /// Takes all that is owed at `now`. That is nothing if another thread has come with a later time.
    fn take(&self, now: Nanos) -> Charge {
        let mut charge = Charge::NONE;
        let _ = self.owed.fetch_update(Relaxed, Relaxed, |word| {
            let waiters = word & SLEEPERS;
            let owed = word.wrapping_add(waiters.wrapping_mul(ticks(now))) & !SLEEPERS;
            let owed = if (owed as i64) < 0 { 0 } else { owed };
            let delay = owed >> (16 - TICK_SHIFT);
            charge = Charge {
                delay: Nanos(delay),
                span: Nanos(delay / waiters.max(1)),
                count: (delay != 0).into(),
            };
            (owed != 0).then(|| word.wrapping_sub(owed))
        });
        charge
    }

    fn verdict(&self, address: usize) -> Option<ForeignLock> {
        let bits = self.verdict.load(Relaxed) ^ name(address);
        ForeignLock::from_bits(bits.try_into().ok()?)
    }

    fn set_verdict(&self, address: usize, lock: ForeignLock) {
        (self.verdict).store(name(address) | u64::from(lock.to_bits()), Relaxed);
    }
}

fn is_open(key: u64, address: usize) -> bool {
    key & !(PINNED | SLEEPERS) == name(address) && key & SLEEPERS != 0
}

/// A moment, in the place that `b` has in `Entry::owed`.
fn ticks(moment: Nanos) -> u64 {
    moment.0 >> TICK_SHIFT << 16
}

/// False if nobody sleeps on `address`, and seldom true otherwise.
#[inline(always)]
pub(super) fn may_have_sleepers(address: usize) -> bool {
    Summary::of(address).in_use.load(Relaxed) != 0
}

/// A thread's place in the table. It has no destructor, for the reason that the waits have none.
#[must_use]
pub(super) struct Sleeper {
    address: usize,
    account: &'static Entry,
    /// With its address, if that is not the account's.
    signpost: Option<(&'static Entry, usize)>,
    is_reader: bool,
}

impl Sleeper {
    /// Joins the waiters for the lock at `address`, to be woken through `futex`. `lock` counts only if there
    /// is no `doubt`. None if there is no room.
    pub(super) fn join(
        (address, futex): (usize, usize),
        (lock, doubt): (ForeignLock, Doubt),
        now: Nanos,
    ) -> Option<Sleeper> {
        let account = Entry::enter(address)?;
        (account.owed).fetch_add(1u64.wrapping_sub(ticks(now)), Relaxed);
        if doubt == Doubt::NONE {
            account.set_verdict(address, lock);
        }
        let signpost = (futex != address).then(|| Entry::enter(futex)).flatten();
        if let Some(entry) = signpost.or((futex == address).then_some(account)) {
            entry.doubt.store(doubt.0, Relaxed);
            entry.target.store(address, Relaxed);
        }
        Some(Sleeper {
            address,
            account,
            signpost: signpost.map(|entry| (entry, futex)),
            is_reader: false,
        })
    }

    /// Has it counted by [`readers`].
    pub(super) fn count_as_reader(&mut self) {
        self.is_reader = true;
        self.account.readers.fetch_add(1, Relaxed);
    }

    /// The kind of lock, if this sleeper, another or a waker has been certain of it.
    pub(super) fn verdict(&self) -> Option<ForeignLock> {
        self.account.verdict(self.address)
    }

    pub(super) fn is_alone(&self) -> bool {
        self.account.key.load(Relaxed) & SLEEPERS == 1
    }

    /// Returns the waiting that no holder will be charged: all that is owed, if this is the last sleeper
    /// or `ends_gap`.
    pub(super) fn leave(self, now: Nanos, ends_gap: bool) -> Charge {
        if let Some((signpost, futex)) = self.signpost {
            signpost.exit(futex, now);
        }
        let account = self.account;
        if self.is_reader {
            account.readers.fetch_sub(1, Relaxed);
        }
        account.owed.fetch_add(ticks(now).wrapping_sub(1), Relaxed);
        let gap = if ends_gap {
            account.take(now)
        } else {
            Charge::NONE
        };
        gap + account.exit(self.address, now)
    }
}

/// For a thread that is about to wake `futex`: the kind and the address of the lock that it has just unlocked.
/// While that is in doubt `confirm` is asked, with the account's address, and may read the lock's memory.
pub(super) fn waking(
    futex: usize,
    confirm: impl FnOnce(Doubt, usize) -> Option<ForeignLock>,
) -> Option<(ForeignLock, usize)> {
    let signpost = Entry::matching(futex).next()?;
    let address = signpost.target.load(Relaxed);
    let lock = verdict(address).or_else(|| {
        signpost.pinned(futex, || {
            let is_current = address != 0 && signpost.target.load(Relaxed) == address;
            let doubt = is_current.then(|| Doubt(signpost.doubt.load(Relaxed)))?;
            let lock = confirm(doubt, address)?;
            Entry::matching(address).for_each(|account| account.set_verdict(address, lock));
            Some(lock)
        })
    })?;
    Some((lock, address))
}

/// The kind of the lock at `address`, if it has sleepers and anybody has been certain of it.
pub(super) fn verdict(address: usize) -> Option<ForeignLock> {
    Entry::matching(address).find_map(|account| account.verdict(address))
}

/// Returns what the hold of the lock at `address` owes.
pub(super) fn end_hold(address: usize, now: Nanos) -> Charge {
    Entry::matching(address).fold(Charge::NONE, |sum, account| sum + account.take(now))
}

/// For a lock whose holds are seen to begin too: what is owed from now until then is nobody's.
pub(super) fn begin_gap(address: usize) {
    Summary::of(address).in_gap.store(true, Relaxed);
}

/// False if no gap has begun at `address` since the last ended, and seldom true otherwise.
#[inline(always)]
pub(super) fn may_be_in_gap(address: usize) -> bool {
    Summary::of(address).in_gap.load(Relaxed)
}

/// Returns the waiting since the last hold ended, unless another has begun since.
pub(super) fn end_gap(address: usize, now: impl FnOnce() -> Nanos) -> Charge {
    let ends = may_be_in_gap(address) && Summary::of(address).in_gap.swap(false, Relaxed);
    match ends && may_have_sleepers(address) {
        true => end_hold(address, now()),
        false => Charge::NONE,
    }
}

/// The sleepers on `address` that want to read.
pub(super) fn readers(address: usize) -> u32 {
    let each = Entry::matching(address).map(|account| account.readers.load(Relaxed));
    each.map(u32::from).sum()
}

/// Has the table emptied in the child of a `fork`, where none of the sleepers exist.
pub(super) fn forget_at_fork() {
    static HANDLERS: Handlers = Handlers::in_child(|| {
        // Reading first spares the child a copy of every page, and a fault on most. An entry that was only
        // half opened or closed is found by a later sleeper, or wasted.
        for (set, Summary { in_use, .. }) in TABLE.iter().zip(SUMMARIES.iter()) {
            if in_use.load(Relaxed) != 0 {
                for entry in set {
                    entry.unpinned.forget_unpark();
                    entry.clear();
                }
                in_use.store(0, Relaxed);
            }
        }
    });
    fork::register(Part::ForeignLocks, &HANDLERS);
}

#[cfg(all(test, not(spanlock_loom)))]
mod tests {
    use super::*;

    const CERTAIN: (ForeignLock, Doubt) = (ForeignLock::PthreadMutex, Doubt::NONE);

    /// Whole ticks, from a moment at which the arithmetic wraps.
    fn at(time: u64) -> Nanos {
        Nanos(((1 << 48) - 3 + time) << TICK_SHIFT)
    }

    fn length(charge: Charge) -> u64 {
        charge.delay.0 >> TICK_SHIFT
    }

    #[test]
    fn holds_in_a_queue_are_charged_for_all_who_wait_through_them() {
        let lock = 0x10_000;
        let mut queue = Vec::from_iter((0..4).map(|_| Sleeper::join((lock, lock), CERTAIN, at(0))));
        let (mut time, mut charges) = (0, Vec::new());
        for hold in [1, 5, 2, 3, 4] {
            time += hold;
            charges.push(length(end_hold(lock, at(time))));
            let gap = queue.pop().flatten().map(|next| next.leave(at(time), true));
            assert_eq!(gap.map_or(0, length), 0);
        }
        assert_eq!(charges, [4, 15, 4, 3, 0]);
        assert_eq!(Entry::matching(lock).count(), 0);
    }

    #[test]
    fn a_gap_is_nobodys_and_only_the_first_hold_after_it_ends_it() {
        let lock = 0x20_000;
        let waiter = Sleeper::join((lock, lock), CERTAIN, at(0)).unwrap();
        assert_eq!(length(end_hold(lock, at(10))), 10);
        assert_eq!(length(end_hold(lock, at(9))), 0);
        begin_gap(lock);
        assert_eq!(length(end_gap(lock, || at(12))), 2);
        assert_eq!(length(end_gap(lock, || at(15))), 0);
        assert_eq!(length(end_hold(lock, at(20))), 8);
        assert_eq!(length(waiter.leave(at(21), false)), 1);
    }

    #[test]
    fn a_waker_is_charged_only_once_the_doubt_is_gone() {
        let (lock, futex, kind) = (0x30_000, 0x40_000, ForeignLock::ParkingLotMutex);
        let waiter = Sleeper::join((lock, futex), (kind, Doubt(7)), at(0)).unwrap();
        assert_eq!(waking(futex, |_, _| None), None);
        assert_eq!(waiter.verdict(), None);
        let confirm = |doubt, address| ((doubt, address) == (Doubt(7), lock)).then_some(kind);
        assert_eq!(waking(futex, confirm), Some((kind, lock)));
        assert_eq!(waking(futex, |_, _| None), Some((kind, lock)));
        assert_eq!(length(end_hold(lock, at(6))), 6);
        assert_eq!(length(waiter.leave(at(6), false)), 0);
    }
}
