//! Tells the futex calls of std's and parking_lot_core's locks from those of idle threads.
//!
//! The sleeper *guesses* from its arguments and the words around the futex. Where a condition variable or a
//! park could look the same, it has a *doubt*, which is settled by what the wake has done to the words.
//!
//! | Lock | At the wait | Could also be | At the wake |
//! |---|---|---|---|
//! | std's `Mutex` | The value is 2 | A `Condvar` that was notified twice | The word is not 3 or more |
//! | std's reader | The state has readers waiting | A park | All are woken, and the mark is gone |
//! | std's writer | The word before has writers waiting | A `Condvar` behind a negative number | Only that mark is gone |
//! | parking_lot's `Mutex` | The byte is marked as parked | The low byte of a `Condvar`'s pointer | The byte has changed, or the lock was handed over |
//! | parking_lot's `RwLock` | The park has a token | | |
//! | dashmap | The word is locked and marked | | |

use super::super::accounts::{self, Doubt};
use spanlock_base::clock::Nanos;
use spanlock_profiler::Peek;
use spanlock_profiler::sleeps::{ForeignLock, ForeignRequest};
use std::cell::Cell;

/// The flags of a [`Doubt`].
const STD_MUTEX: u8 = 1;
const STD_READER: u8 = 2;
const STD_WRITER: u8 = 4;
const READERS_WAITED: u8 = 8;
const LOT_MUTEX: u8 = 16;
const WAS_LOCKED: u8 = 32;
const IS_THREAD_LOCAL: u8 = 64;

/// std's `Mutex`.
const CONTENDED: u32 = 2;

/// std's `RwLock` is this state, and then the counter that writers sleep on, by whose address it is known.
const HOLDS: u32 = (1 << 30) - 1;
const READERS_WAITING: u32 = 1 << 30;
const WRITERS_WAITING: u32 = 1 << 31;
const STATE_TO_COUNTER: usize = 4;

/// More than any lock is likely to have at once. Other words seldom look like fewer.
const MOST_READERS: u32 = 4096;

/// std's parker.
const PARKED: u32 = u32::MAX;
const NOTIFIED: u32 = 1;

local! {
    /// The futex of `thread::park`, once it is known, which spares a channel's receiver the guessing.
    static PARKER: Cell<usize> = Cell::new(0);
}

local! {
    /// What this thread last slept on that was no lock, and until when that is believed.
    static EVENT: Cell<(usize, Nanos)> = Cell::new((0, Nanos(0)));
}

/// A lock that takes such an object's place within this time may lose a wait. A thread that sleeps often
/// guesses only this often.
const BELIEVED_FOR: Nanos = Nanos(1_000_000);

#[derive(Clone, Copy, PartialEq)]
pub(in crate::foreign) enum Library {
    /// It waits for a lock with an untimed `FUTEX_WAIT_BITSET`.
    Std,
    /// parking_lot_core parks with a `FUTEX_WAIT` on 1.
    ParkingLot,
}

/// The address of what a thread sleeps on, where that is known without a question to the kernel.
#[inline(always)]
fn object(library: Library, futex: usize) -> Option<usize> {
    match library {
        Library::Std => Some(futex),
        Library::ParkingLot => Some(Parked::fields(Peek::thread_locals(futex)?).key),
    }
}

/// Whether [`guess`] has just found that this is no lock.
#[inline(always)]
pub(in crate::foreign) fn is_known_event(library: Library, futex: usize, now: Nanos) -> bool {
    let (known, until) = EVENT.with(Cell::get);
    now < until && object(library, futex) == Some(known)
}

pub(in crate::foreign) fn guess(
    peek: &mut Peek,
    library: Library,
    futex: usize,
    value: u32,
    now: Nanos,
) -> Option<Guess> {
    let guess = match library {
        _ if !futex.is_multiple_of(4) => None,
        Library::Std => guess_std(peek, futex, value),
        Library::ParkingLot => guess_parked(peek, futex),
    };
    // An unlock may just have changed the words, and left this thread to sleep on behind others.
    let object = object(library, futex);
    let guess = guess.or_else(|| like_other_sleepers(object?));
    let object = object.filter(|_| guess.is_none()).unwrap_or(0);
    // For the same reason it takes two looks in a row to be sure.
    let is_sure = object != 0 && EVENT.with(Cell::get).0 == object;
    let until = Nanos(if is_sure { now.0 + BELIEVED_FOR.0 } else { 0 });
    EVENT.with(|event| event.set((object, until)));
    guess
}

fn like_other_sleepers(object: usize) -> Option<Guess> {
    let is_second = |lock: &ForeignLock| *lock == ForeignLock::DashMap;
    match accounts::verdict(object) {
        Some(lock) => Some(Guess::new(lock, object, false, 0)),
        None => (accounts::verdict(object & !1).filter(is_second))
            .map(|lock| Guess::new(lock, object & !1, true, 0)),
    }
}

#[derive(Clone, Copy)]
pub(in crate::foreign) struct Guess {
    pub(in crate::foreign) request: ForeignRequest,
    pub(in crate::foreign) doubt: Doubt,
}

impl Guess {
    fn new(lock: ForeignLock, address: usize, shared: bool, doubt: u8) -> Guess {
        Guess {
            request: ForeignRequest {
                lock,
                address,
                shared,
                timed: false,
                certain: doubt == 0,
            },
            doubt: Doubt(doubt),
        }
    }
}

fn is_state(state: u32) -> bool {
    state & HOLDS == HOLDS || state & HOLDS < MOST_READERS
}

fn guess_std(peek: &mut Peek, futex: usize, value: u32) -> Option<Guess> {
    if value & READERS_WAITING != 0 && is_state(value) {
        let address = futex.wrapping_add(STATE_TO_COUNTER);
        let is_parker = value == PARKED && PARKER.with(Cell::get) == futex;
        return (!is_parker).then(|| Guess::new(ForeignLock::StdRwLock, address, true, STD_READER));
    }
    let mutex = if value == CONTENDED { STD_MUTEX } else { 0 };
    let state = peek.at(futex.wrapping_sub(STATE_TO_COUNTER)).unwrap_or(0) as u32;
    if state & WRITERS_WAITING != 0 && state & HOLDS != 0 && is_state(state) {
        let readers = if state & READERS_WAITING == 0 {
            0
        } else {
            READERS_WAITED
        };
        let doubt = mutex | STD_WRITER | readers;
        return Some(Guess::new(ForeignLock::StdRwLock, futex, false, doubt));
    }
    (mutex != 0).then(|| Guess::new(ForeignLock::StdMutex, futex, false, mutex))
}

/// What parking_lot_core keeps for a thread, in the four words before its futex.
struct Parked {
    /// The address that it is parked on.
    key: usize,
    /// What the thread that parks tells its waker, and what the waker answers.
    park_token: u64,
    unpark_token: u64,
}

/// parking_lot's waker has passed the lock on without unlocking it.
const HANDED_OFF: u64 = 1;
/// The park tokens of its `RwLock`.
const EXCLUSIVE: u64 = 8;
const SHARED: u64 = 16;
const UPGRADABLE: u64 = 20;
/// No object lies below this.
const FIRST_PAGE: u64 = 4096;

impl Parked {
    #[inline(always)]
    fn fields(words: [u64; 4]) -> Parked {
        let (key, park_token, unpark_token) = match words {
            // 0.9: the key, a link and the tokens.
            [key, _, unpark_token, token @ ..FIRST_PAGE] => (key, token, unpark_token),
            // 0.10: a link, the tokens and the key.
            [_, unpark_token, token, key] => (key, token, unpark_token),
        };
        Parked {
            key: key as usize,
            park_token,
            unpark_token,
        }
    }

    fn at(peek: &mut Peek, futex: usize) -> Option<Parked> {
        let start = futex.checked_sub(32).filter(|start| start % 8 == 0)?;
        let mut word = |index: usize| peek.at(start + 8 * index);
        let words = Peek::thread_locals(futex);
        let parked =
            Parked::fields(words.or_else(|| Some([word(0)?, word(1)?, word(2)?, word(3)?]))?);
        let is_token = matches!(parked.park_token, 0 | EXCLUSIVE | SHARED | UPGRADABLE);
        if !is_token || parked.unpark_token > HANDED_OFF || (parked.key as u64) < FIRST_PAGE {
            return None;
        }
        if words.is_some() {
            // SAFETY: a thread-local of this shape is taken for parking_lot_core's, whose thread has borrowed
            // what it parks on. That is an assumption, which docs/all-locks.md states. Elsewhere the key
            // could be any pointer that lies beside some futex.
            unsafe { peek.vouch_for(parked.key) };
        }
        Some(parked)
    }
}

/// The byte of parking_lot's `Mutex`.
const LOCKED: u8 = 1;
const HAS_PARKED: u8 = 2;
/// The marks in dashmap's word. Above them are the readers, or all ones for a writer.
const DASHMAP_MARKS: u64 = 3;
const DASHMAP_WRITERS_PARKED: u64 = 2;

fn guess_parked(peek: &mut Peek, futex: usize) -> Option<Guess> {
    let Parked {
        key, park_token, ..
    } = Parked::at(peek, futex)?;
    // Both kinds of `RwLock` have a second queue, at the next address.
    let (first, is_second) = (key & !1, key & 1 != 0);
    let word = peek.at(key & !7)?;
    if park_token != 0 {
        let shared = park_token != EXCLUSIVE;
        return (first % 8 == 0)
            .then(|| Guess::new(ForeignLock::ParkingLotRwLock, first, shared, 0));
    }
    let byte = (word >> (key % 8 * 8)) as u8;
    if byte & !LOCKED == HAS_PARKED {
        // The padding after a mutex may hold the rest of any old pointer.
        let could_be_pointer = key % 8 == 0 && word >= FIRST_PAGE;
        let was_locked = if byte & LOCKED == 0 { 0 } else { WAS_LOCKED };
        let place = Peek::thread_locals::<4>(futex).map_or(0, |_| IS_THREAD_LOCAL);
        let doubt = if could_be_pointer {
            LOT_MUTEX | was_locked | place
        } else {
            0
        };
        return Some(Guess::new(ForeignLock::ParkingLotMutex, key, false, doubt));
    }
    let is_written = word | DASHMAP_MARKS == u64::MAX;
    let is_read = word < FIRST_PAGE && word & DASHMAP_WRITERS_PARKED != 0;
    (first % 8 == 0 && (is_written || is_read))
        .then(|| Guess::new(ForeignLock::DashMap, first, is_second, 0))
}

/// Who looks at the words after a wait.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::foreign) enum Witness {
    WakerOfOne,
    WakerOfAll,
    /// A sleeper that no waker has seen, because the unlock came just before it slept. It expected this value.
    Sleeper(u32),
}

/// The kind of lock that is known by `address`, if its words have changed as that kind's do at an unlock.
pub(in crate::foreign) fn confirm(
    peek: &mut Peek,
    Doubt(doubt): Doubt,
    (address, futex): (usize, usize),
    witness: Witness,
) -> Option<ForeignLock> {
    let has = |flag| doubt & flag != 0;
    if has(IS_THREAD_LOCAL) {
        // SAFETY: as in `Parked::at`, on the thread that still sleeps or is the witness.
        unsafe { peek.vouch_for(address) };
    }
    if has(LOT_MUTEX) {
        // A condition variable keeps its pointer or clears all of it, and hands nothing over.
        let word = peek.at(address)?;
        let before = HAS_PARKED | if has(WAS_LOCKED) { LOCKED } else { 0 };
        let is_mutex = word != 0 && word as u8 != before && word as u8 <= LOCKED | HAS_PARKED;
        let is_handed_off = Parked::at(peek, futex).is_some_and(|it| it.unpark_token == HANDED_OFF);
        return (is_mutex || is_handed_off).then_some(ForeignLock::ParkingLotMutex);
    }
    // The counter of a condition variable or of writers has gone up by now.
    if has(STD_MUTEX) && witness != Witness::WakerOfAll && peek.at(address)? as u32 <= CONTENDED {
        return Some(ForeignLock::StdMutex);
    }
    let is_rwlock = |state: u32| match witness {
        _ if !is_state(state) => false,
        Witness::WakerOfOne | Witness::Sleeper(_) if has(STD_WRITER) => {
            state & WRITERS_WAITING == 0 && (state & READERS_WAITING != 0 || !has(READERS_WAITED))
        }
        Witness::WakerOfOne | Witness::Sleeper(PARKED) => false,
        // Readers may have begun to wait for the next writer already.
        _ => has(STD_READER) && (state & READERS_WAITING == 0 || state & HOLDS == HOLDS),
    };
    let state =
        has(STD_READER | STD_WRITER).then(|| peek.at(address.wrapping_sub(STATE_TO_COUNTER)))??;
    is_rwlock(state as u32).then_some(ForeignLock::StdRwLock)
}

/// For a sleeper that was woken, and whose guess nobody has confirmed.
pub(in crate::foreign) fn note_wrong_guess(peek: &mut Peek, futex: usize, value: u32) {
    if value == PARKED && peek.at(futex).is_some_and(|word| word as u32 == NOTIFIED) {
        PARKER.with(|parker| parker.set(futex));
    }
}

/// For a sleeper that was woken: whether nobody else has held the lock since, as far as can be seen.
pub(in crate::foreign) fn is_free_for(
    peek: &mut Peek,
    lock: ForeignLock,
    address: usize,
    futex: usize,
) -> Option<bool> {
    // A writer that parks on the second queue has the lock already, and waited for its readers to leave.
    let mut is_given = || {
        let parked = Parked::at(peek, futex);
        parked.is_some_and(|parked| parked.unpark_token == HANDED_OFF || parked.key != address)
    };
    Some(match lock {
        ForeignLock::ParkingLotMutex => is_given() || peek.at(address)? as u8 & LOCKED == 0,
        ForeignLock::ParkingLotRwLock => is_given() || peek.at(address)? < EXCLUSIVE,
        ForeignLock::DashMap => {
            // This vouches for the lock's page.
            Parked::at(peek, futex);
            peek.at(address)? & !DASHMAP_MARKS == 0
        }
        ForeignLock::StdRwLock => peek.at(start_of(lock, address))? as u32 & HOLDS == 0,
        _ => peek.at(address)? as u32 == 0,
    })
}

/// Where the lock is that its waiters know by `address`.
pub(crate) fn start_of(lock: ForeignLock, address: usize) -> usize {
    match lock {
        ForeignLock::StdRwLock => address.wrapping_sub(STATE_TO_COUNTER),
        _ => address,
    }
}
