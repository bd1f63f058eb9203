//! Copies samples out of the recorder's tables, while recording goes on.

use spanlock_base::fork::ProcessLock;
use spanlock_base::{clock, settings};

use super::samples::{INHERITED, Label, Row, SPINNING, Samples, signed};
use super::sleeps;
use super::stacks::{addresses, lock_stack};
use crate::record::contention::{self, LockName, SiteType, StackId};
use crate::record::heap::{self, Moment};
use crate::record::tables::table::Entry;

pub(super) const TABLE_FULL: &str =
    "the table of stacks is full or could not grow: new stacks count under [lost]";

/// Without an entry, the stack is `[lost]`.
pub(super) fn row(stack: Option<Entry>, label: Option<Label>, counters: [u64; 4]) -> Row {
    ((addresses(stack), label), counters.map(signed))
}

fn marked(((stack, label), values): Row, inherited: bool) -> Row {
    let stack = stack.into_iter().chain(inherited.then_some(INHERITED));
    ((stack.collect(), label), values)
}

pub(super) fn mutex() -> Samples {
    let spinning = |((stack, label), values): Row| {
        marked(
            (([SPINNING].into(), label), values),
            stack.ends_with(&[INHERITED]),
        )
    };
    let mut rows = sites(SiteType::Mutex);
    rows.extend(lock_yields().map(spinning));
    lock_samples(rows)
}

pub(super) fn block() -> Samples {
    advance_open_waits(|_, _| {});
    sleeps::foreign_waiters();
    let mut rows = sites(SiteType::Block);
    rows.extend(lock_yields());
    lock_samples(rows)
}

pub(super) fn wait() -> Samples {
    const UNFINISHED: &str =
        "waits that have not ended are missing: other threads' stacks cannot be read";
    let is_whole = sleeps::advance_events();
    let mut samples = lock_samples(sites(SiteType::Wait));
    samples
        .comments
        .extend((!is_whole).then_some(UNFINISHED.into()));
    samples
}

pub(super) fn waiting() -> Samples {
    let mut rows = Vec::new();
    advance_open_waits(|stack, lock| rows.push(lock_row(stack, lock, [1, 0])));
    let foreign = sleeps::foreign_waiters().into_iter();
    for waiter in foreign.filter(|waiter| waiter.request.certain) {
        rows.push(lock_row(
            waiter.stack,
            Some(waiter.request.lock.name()),
            [1, 0],
        ));
    }
    lock_samples(rows)
}

fn lock_yields() -> impl Iterator<Item = Row> {
    let yields = sleeps::lock_yields().into_iter();
    yields.map(|(stack, lock, counters, inherited)| {
        marked(lock_row(stack, Some(lock.name()), counters), inherited)
    })
}

/// Readers take turns, since each would pass over a wait that another is looking at.
fn advance_open_waits(visit: impl FnMut(StackId, LockName)) {
    static READER: ProcessLock<()> = ProcessLock::new();
    let _turn = READER.lock();
    contention::advance_open_waits(visit);
}

fn sites(site_type: SiteType) -> Vec<Row> {
    let mut rows = Vec::new();
    contention::for_each_site(site_type, |stack, lock, counters, inherited| {
        rows.push(marked(lock_row(stack, lock, counters), inherited));
    });
    rows
}

fn lock_row(stack: StackId, lock: LockName, [count, delay]: [u64; 2]) -> Row {
    let key = (lock_stack(stack), lock.map(Label::Lock));
    (key, [count, delay, 0, 0].map(signed))
}

fn lock_samples(rows: Vec<Row>) -> Samples {
    const OFF: &str = "lock sampling is off (SPANLOCK_LOCK_PROFILE)";
    let comments = [
        (!settings::lock_profile(), OFF),
        (contention::table_overflowed(), TABLE_FULL),
    ];
    Samples::new(rows, 1, &comments)
}

pub(super) fn heap() -> Samples {
    heap_at(Moment::Now)
}

/// Its time is the peak's.
pub(super) fn peak() -> Samples {
    let mut samples = heap_at(Moment::Peak);
    if let Some(time) = heap::peak_time() {
        let age = std::time::Duration::from(clock::now().since(time));
        samples.taken = samples.taken.checked_sub(age).unwrap_or(samples.taken);
        (samples.comments)
            .push(format!("the peak was {age:.1?} before this profile was taken").into());
    }
    samples
}

fn heap_at(moment: Moment) -> Samples {
    const OFF: &str = "heap sampling is off (SPANLOCK_HEAP_SAMPLE_INTERVAL)";
    const NOT_OURS: &str =
        "another allocator is in use: only spanlock's own allocator samples the heap";
    const BLOCKS_FULL: &str = "the table of sampled blocks was full, so the in-use columns are too \
                               low: raise SPANLOCK_HEAP_SAMPLE_INTERVAL";
    let mut rows = Vec::new();
    heap::for_each_site(moment, |stack, size, counters, inherited| {
        let label = (size != 0).then_some(Label::Bytes(size));
        rows.push(marked(row(stack, label, counters), inherited));
    });
    let interval = settings::heap_sample_interval();
    let comments = [
        (interval == 0, OFF),
        (!heap::allocator_in_use(), NOT_OURS),
        (heap::table_overflowed(), TABLE_FULL),
        (heap::blocks_overflowed(), BLOCKS_FULL),
    ];
    Samples::new(rows, interval as u64, &comments)
}
