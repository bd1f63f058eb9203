//! Records lock waits. Nothing here allocates, blocks or panics.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use spanlock_base::clock::{self, Nanos};
use spanlock_base::{fork, settings};

use super::tables::open::{Handle, OpenWaits, Slot};
use super::tables::table::{Entry, Table};
use super::{sampling, thread};
pub use crate::wait::{LockName, StackId, Weight};

/// From one power of ten to the next, in hundredths: each about a quarter more than the last.
pub(crate) const DECADE: [u64; 10] = [100, 125, 160, 200, 250, 320, 400, 500, 630, 800];

/// The upper bounds of a histogram's buckets, from 1 µs to 10 s. A last bucket holds the longer waits.
pub(crate) const BUCKET_BOUNDS: [Nanos; 7 * DECADE.len() + 1] = {
    let (mut bounds, mut index) = ([Nanos(0); _], 0);
    while index < bounds.len() {
        let decades = (index / DECADE.len()) as u32;
        bounds[index] = Nanos(DECADE[index % DECADE.len()] * 10u64.pow(1 + decades));
        index += 1;
    }
    bounds
};

/// What an entry of the table counts. With the number of forks so far, it is the first word of the key,
/// before a stack's id and a name.
#[derive(Clone, Copy)]
pub(crate) enum SiteType {
    /// Waits, their delay and the longest, by the stack of the holder.
    Mutex,
    /// The same, by the stack of the waiter.
    Block,
    /// Waits for an event, by the stack of the waiter.
    Wait,
    /// Time given away by yielding, which is contention only if a lock's code did it.
    Yield,
    /// For one name, or for all locks without one, with no stack: the total delay, and then the waits in each bucket.
    Histogram,
}

type Counters = [AtomicU64; 3];
pub(crate) const HISTOGRAM_COUNTERS: usize = 1 + BUCKET_BOUNDS.len() + 1;

/// Stacks, which have no counters, and the sites of every type.
static TABLE: Table = Table::new();
/// For each type but histograms, what the table had no room for.
static LOST: [Counters; SiteType::Histogram as usize] =
    [const { [const { AtomicU64::new(0) }; 3] }; _];
/// Each is described by its stack, the two words of its name, and the forks before it began.
static OPEN: OpenWaits = OpenWaits::new();

spanlock_base::local! {
    static LAST_SLOT: Cell<Option<Slot<'static>>> = Cell::new(None);
}

/// Decides whether to record a wait, and with what weight. Every wait from the threshold up is kept;
/// shorter ones are sampled, with no bias in the count or the delay.
#[inline]
pub fn sample(delay: Nanos) -> Option<Weight> {
    if !is_recording() {
        return None;
    }
    sampling::weigh_wait(delay, settings::lock_threshold_nanos(), thread::random)
}

/// Takes this thread's stack.
#[inline(never)]
pub fn capture() -> StackId {
    if thread::is_unrecorded() {
        return StackId::LOST;
    }
    thread::intern_stack(&TABLE).map_or(StackId::LOST, |id| StackId(id.0.get()))
}

/// Keeps a stack that was read from another thread.
pub(crate) fn intern(stack: &[u64]) -> StackId {
    (TABLE.intern(stack, 0)).map_or(StackId::LOST, |entry| StackId(entry.id.0.get()))
}

/// Charges waits to the stack that waited. They also count in the lock's histogram and among the
/// longest waits, as `weight.count` waits of equal length.
pub fn record_block(stack: StackId, lock: LockName, weight: Weight) {
    if !thread::is_unrecorded() {
        let counters = counters(SiteType::Block, stack, lock);
        add(counters, weight.count, weight.delay);
        note_finished(counters, lock, weight.count, weight.delay);
    }
}

/// Charges waits to the stack that ended the hold that they were waiting on.
pub fn record_mutex(stack: StackId, lock: LockName, weight: Weight) {
    if !thread::is_unrecorded() {
        let counters = counters(SiteType::Mutex, stack, lock);
        add(counters, weight.count, weight.delay);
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
    handle: Option<Handle<'static>>,
}

impl OpenWait {
    /// Opens a wait that began at `started`. If recording is off, none of it is ever counted.
    pub fn begin(stack: StackId, lock: LockName, started: Nanos) -> OpenWait {
        OpenWait(is_recording().then(|| {
            let counters = counters(SiteType::Block, stack, lock);
            add(counters, 1, Nanos(0));
            let [name, length] = name_to_words(lock);
            let moved = |slot| LAST_SLOT.with(|last| last.set(Some(slot)));
            let description = [stack.0.into(), name, length, fork::generation()];
            let handle = OPEN.reopen((LAST_SLOT.with(Cell::get), moved), description, started);
            Recorded {
                counters,
                lock,
                started,
                handle,
            }
        }))
    }

    /// Records what no snapshot has counted. Dropping the wait ends it at the present moment.
    pub fn end(mut self, now: Nanos) {
        self.end_at(|| now);
    }

    /// Has this thread's next wait take this one's slot, once it has ended. That is for a task's wait: its
    /// thread has begun others since, and would otherwise get a new slot from the list that all share.
    pub fn pass_slot_on(&self) {
        if let Some(handle) = self.0.as_ref().and_then(|wait| wait.handle.as_ref()) {
            LAST_SLOT.with(|last| last.set(Some(handle.slot())));
        }
    }

    fn end_at(&mut self, now: impl FnOnce() -> Nanos) {
        let Some(wait) = self.0.take() else { return };
        let now = now();
        let whole = now.since(wait.started);
        let delay = now.since(
            wait.handle
                .map_or(wait.started, |handle| OPEN.close(handle)),
        );
        add(wait.counters, 0, delay);
        note_finished(wait.counters, wait.lock, 1, whole);
    }
}

impl Drop for OpenWait {
    fn drop(&mut self) {
        self.end_at(clock::now);
    }
}

/// Whether a wait that this thread begins now belongs in the profiles.
#[inline]
pub fn is_recording() -> bool {
    settings::lock_profile() && !thread::is_unrecorded()
}

pub(super) fn add([waits, total, _]: &Counters, count: u64, delay: Nanos) {
    waits.fetch_add(count, Relaxed);
    total.fetch_add(delay.0, Relaxed);
}

pub(super) fn note_finished([.., longest]: &Counters, lock: LockName, count: u64, delay: Nanos) {
    let each = Nanos(delay.0 / count.max(1));
    if each.0 > longest.load(Relaxed) {
        longest.fetch_max(each.0, Relaxed);
    }
    let histogram = key(SiteType::Histogram, StackId::LOST, lock);
    if let Some(entry) = TABLE.intern(&histogram, HISTOGRAM_COUNTERS)
        && let Some([sum, buckets @ ..]) = entry.counters.first_chunk::<HISTOGRAM_COUNTERS>()
    {
        sum.fetch_add(delay.0, Relaxed);
        buckets[BUCKET_BOUNDS.partition_point(|&bound| bound < each)].fetch_add(count, Relaxed);
    }
}

/// The counters of a site of any type but `Histogram`.
pub(super) fn counters(site_type: SiteType, stack: StackId, lock: LockName) -> &'static Counters {
    let lost = &LOST[site_type as usize];
    let entry = TABLE.intern(&key(site_type, stack, lock), lost.len());
    entry
        .and_then(|entry| entry.counters.first_chunk())
        .unwrap_or(lost)
}

fn key(site_type: SiteType, stack: StackId, lock: LockName) -> [u64; 4] {
    let [name, length] = name_to_words(lock);
    [
        fork::generation() << 8 | site_type as u64,
        stack.0.into(),
        name,
        length,
    ]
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

/// The stack with this id. `None` for [`StackId::LOST`].
pub(crate) fn stack(id: StackId) -> Option<Entry<'static>> {
    TABLE.get(id.0.into())
}

/// Whether some stack has been counted as lost.
pub(crate) fn table_overflowed() -> bool {
    TABLE.overflowed()
}

/// Shows `visit` each site with its first `N` counters, in the order that [`SiteType`] gives, and whether
/// it is inherited from before a fork. Equal names at different addresses have separate sites.
pub(crate) fn for_each_site<const N: usize>(
    site_type: SiteType,
    mut visit: impl FnMut(StackId, LockName, [u64; N], bool),
) {
    let read = |counters: &[AtomicU64]| std::array::from_fn(|index| counters[index].load(Relaxed));
    TABLE.for_each(|entry| {
        let mut key = entry.key();
        let [entry_type, stack, name, length] = [(); 4].map(|()| key.next().unwrap_or(0));
        if !entry.counters.is_empty() && entry_type & 0xff == site_type as u64 {
            // SAFETY: every entry with counters got its key from `key`.
            let lock = unsafe { name_from_words(name, length) };
            visit(
                StackId(stack as u32),
                lock,
                read(entry.counters),
                entry_type >> 8 != fork::generation(),
            );
        }
    });
    if let Some(lost) = LOST.get(site_type as usize) {
        visit(StackId::LOST, None, read(lost), false);
    }
}

/// Counts the open waits up to now in `Block`, and shows `visit` each one that no other caller has pinned.
pub(crate) fn advance_open_waits(mut visit: impl FnMut(StackId, LockName)) {
    let now = clock::now();
    OPEN.for_each(|wait| {
        let [stack, name, length, generation] = wait.description;
        // A wait from before a fork is the parent's: its thread does not exist here.
        if generation == fork::generation()
            && let Some(counted) = wait.advance(now)
        {
            // SAFETY: `OpenWait::begin` wrote the description.
            let lock = unsafe { name_from_words(name, length) };
            let stack = StackId(stack as u32);
            add(
                counters(SiteType::Block, stack, lock),
                0,
                now.since(counted),
            );
            visit(stack, lock);
        }
    });
}
