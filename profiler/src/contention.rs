//! Records lock waits. Nothing here allocates, blocks or panics.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::clock::{self, Nanos};
use crate::tables::open::{OpenWaits, Ticket};
use crate::tables::table::Table;
use crate::thread::{self, Thread};
pub use crate::wait::{LockName, StackId, Weight};
use crate::{lifecycle, sampling, settings, unwind};

/// The upper bounds of a histogram's buckets. A last bucket holds the longer waits.
pub(crate) const BUCKET_BOUNDS: [Nanos; 8] = {
    let mut bounds = [Nanos(1_000); 8];
    let mut index = 1;
    while index < bounds.len() {
        bounds[index] = Nanos(bounds[index - 1].0 * 10);
        index += 1;
    }
    bounds
};

/// What an entry of the table counts. It is the first word of the key, before a stack's id and a name.
#[derive(Clone, Copy)]
pub(crate) enum Ledger {
    /// Waits, their delay and the longest, by the stack of the holder.
    Mutex,
    /// The same, by the stack of the waiter.
    Block,
    /// For one name, with no stack: the total delay, and then the waits in each bucket.
    Histogram,
}

type Counters = [AtomicU64; 3];
pub(crate) const HISTOGRAM_COUNTERS: usize = 1 + BUCKET_BOUNDS.len() + 1;

/// Stacks, which have no counters, and the entries of the three ledgers.
pub(crate) static TABLE: Table = Table::new();
/// For `Mutex` and `Block`, what the table had no room for.
static LOST: [Counters; 2] = [const { [const { AtomicU64::new(0) }; 3] }; 2];
/// Each is described by its stack, the two words of its name, and the forks before it began.
static OPEN: OpenWaits = OpenWaits::new();

/// Decides whether to record a wait, and with what weight. Every wait from the threshold up is kept;
/// shorter ones are sampled, with no bias in the count or the delay.
#[inline]
pub fn sample(delay: Nanos) -> Option<Weight> {
    if !is_recording() {
        return None;
    }
    sampling::weigh_wait(delay, settings::lock_threshold_nanos(), || {
        thread::with(Thread::random)
    })
}

/// Takes this thread's stack.
#[inline(never)]
pub fn capture() -> StackId {
    if thread::with(Thread::is_unrecorded) {
        return StackId::LOST;
    }
    unwind::intern_stack(&TABLE).map_or(StackId::LOST, |id| StackId(id.0.get()))
}

/// Charges waits to the stack that waited. They also count in the lock's histogram and among the
/// longest waits, as `weight.count` waits of equal length.
pub fn record_block(stack: StackId, lock: LockName, weight: Weight) {
    if !thread::with(Thread::is_unrecorded) {
        let counters = counters(Ledger::Block, stack, lock);
        add(counters, weight);
        note_finished(counters, lock, weight);
    }
}

/// Charges waits to the stack that ended the hold that they were waiting on.
pub fn record_mutex(stack: StackId, lock: LockName, weight: Weight) {
    if !thread::with(Thread::is_unrecorded) {
        add(counters(Ledger::Mutex, stack, lock), weight);
    }
}

/// A wait that is going on. Each snapshot of the `block` profile counts it as far as it has got.
#[derive(Debug)]
pub struct OpenWait(Option<Recorded>);

#[derive(Debug)]
struct Recorded {
    counters: &'static Counters,
    lock: LockName,
    started: Nanos,
    /// Without one, the wait is counted only when it ends.
    ticket: Option<Ticket>,
}

impl OpenWait {
    /// Opens a wait that began at `started`. If recording is off, none of it is ever counted.
    pub fn begin(stack: StackId, lock: LockName, started: Nanos) -> OpenWait {
        OpenWait(is_recording().then(|| {
            let counters = counters(Ledger::Block, stack, lock);
            add(
                counters,
                Weight {
                    count: 1,
                    delay: Nanos(0),
                },
            );
            let [name, length] = name_to_words(lock);
            let ticket = OPEN.open([stack.0.into(), name, length, lifecycle::forks()], started);
            Recorded {
                counters,
                lock,
                started,
                ticket,
            }
        }))
    }

    /// Records what no snapshot has counted. Dropping the wait ends it at the present moment.
    pub fn end(mut self, now: Nanos) {
        self.end_at(|| now);
    }

    fn end_at(&mut self, now: impl FnOnce() -> Nanos) {
        let Some(wait) = self.0.take() else { return };
        let now = now();
        let whole = now.since(wait.started);
        let delay = wait.ticket.map_or(whole, |ticket| OPEN.close(ticket, now));
        add(wait.counters, Weight { count: 0, delay });
        note_finished(
            wait.counters,
            wait.lock,
            Weight {
                count: 1,
                delay: whole,
            },
        );
    }
}

impl Drop for OpenWait {
    fn drop(&mut self) {
        self.end_at(clock::now);
    }
}

#[inline]
fn is_recording() -> bool {
    settings::lock_profile() && !thread::with(Thread::is_unrecorded)
}

fn add([count, delay, _]: &Counters, weight: Weight) {
    count.fetch_add(weight.count, Relaxed);
    delay.fetch_add(weight.delay.0, Relaxed);
}

fn note_finished([.., longest]: &Counters, lock: LockName, weight: Weight) {
    let each = Nanos(weight.delay.0 / weight.count.max(1));
    if each.0 > longest.load(Relaxed) {
        longest.fetch_max(each.0, Relaxed);
    }
    if lock.is_some()
        && let Some(entry) = TABLE.intern(
            &key(Ledger::Histogram, StackId::LOST, lock),
            HISTOGRAM_COUNTERS,
        )
        && let Some([sum, buckets @ ..]) = entry.counters.first_chunk::<HISTOGRAM_COUNTERS>()
    {
        sum.fetch_add(weight.delay.0, Relaxed);
        buckets[BUCKET_BOUNDS.partition_point(|&bound| bound < each)]
            .fetch_add(weight.count, Relaxed);
    }
}

/// The counters of a site of `Mutex` or `Block`.
fn counters(ledger: Ledger, stack: StackId, lock: LockName) -> &'static Counters {
    let lost = &LOST[ledger as usize];
    let entry = TABLE.intern(&key(ledger, stack, lock), lost.len());
    entry
        .and_then(|entry| entry.counters.first_chunk())
        .unwrap_or(lost)
}

fn key(ledger: Ledger, stack: StackId, lock: LockName) -> [u64; 4] {
    let [name, length] = name_to_words(lock);
    [ledger as u64, stack.0.into(), name, length]
}

fn name_to_words(lock: LockName) -> [u64; 2] {
    lock.map_or([0, 0], |name| {
        [name.as_ptr().expose_provenance() as u64, name.len() as u64]
    })
}

/// # Safety
/// The words came from `name_to_words`.
unsafe fn name_from_words(name: u64, length: u64) -> LockName {
    let start = std::ptr::with_exposed_provenance::<u8>(name as usize);
    // SAFETY: unless null, these are the parts of a `&'static str`.
    (!start.is_null()).then(|| unsafe {
        str::from_utf8_unchecked(std::slice::from_raw_parts(start, length as usize))
    })
}

/// An entry of a ledger. Equal names at different addresses have separate ones.
pub(crate) struct Site {
    pub(crate) stack: StackId,
    pub(crate) lock: LockName,
    counters: &'static [AtomicU64],
}

impl Site {
    /// The first `N` counters, in the order that [`Ledger`] gives.
    pub(crate) fn read<const N: usize>(&self) -> [u64; N] {
        std::array::from_fn(|index| self.counters[index].load(Relaxed))
    }
}

pub(crate) fn sites(ledger: Ledger) -> impl Iterator<Item = Site> {
    let kept = TABLE
        .entries()
        .filter(|entry| !entry.counters.is_empty())
        .filter_map(move |entry| {
            let mut key = entry.key();
            key.next().filter(|&word| word == ledger as u64)?;
            let stack = StackId(key.next()? as u32);
            // SAFETY: every entry with counters got its key from `key`.
            let lock = unsafe { name_from_words(key.next()?, key.next()?) };
            Some(Site {
                stack,
                lock,
                counters: entry.counters,
            })
        });
    kept.chain(LOST.get(ledger as usize).map(|counters| Site {
        stack: StackId::LOST,
        lock: None,
        counters,
    }))
}

/// Counts the open waits up to now in `Block`, and shows `visit` each one with its length so far.
pub(crate) fn advance_open_waits(mut visit: impl FnMut(StackId, LockName, Nanos)) {
    static READER: lifecycle::ProcessLock<()> = lifecycle::ProcessLock::new();
    let _turn = READER.lock();
    let now = clock::now();
    OPEN.advance(now, |seen| {
        let [stack, name, length, forks] = seen.description;
        // A wait from before a fork is the parent's: its thread does not exist here.
        if forks == lifecycle::forks() {
            // SAFETY: `OpenWait::begin` wrote the description.
            let (stack, lock) = (StackId(stack as u32), unsafe {
                name_from_words(name, length)
            });
            add(
                counters(Ledger::Block, stack, lock),
                Weight {
                    count: 0,
                    delay: seen.uncounted,
                },
            );
            visit(stack, lock, now.since(seen.started));
        }
    });
}
