//! loom models of the recorder's lock-free tables: the crate's own source, over loom's atomics.
//!
//! `RUSTFLAGS="--cfg spanlock_loom" cargo test --release -p spanlock-profiler --test models`

#![cfg(spanlock_loom)]

#[allow(dead_code)]
#[path = "../src/record/tables/mod.rs"]
mod tables;

#[path = "../src/hash.rs"]
mod hash;

/// Stands in for the crate's `os::words`.
mod os {
    pub(crate) use super::words;
}

pub(crate) mod words {
    use std::ptr::{self, NonNull};

    use loom::sync::atomic::AtomicU64;

    pub(crate) fn map_words(count: usize) -> Option<NonNull<AtomicU64>> {
        NonNull::new(
            Box::into_raw((0..count).map(|_| AtomicU64::new(0)).collect::<Box<[_]>>()).cast(),
        )
    }

    pub(crate) unsafe fn unmap_words(words: NonNull<AtomicU64>, count: usize) {
        // SAFETY: the caller got it from `map_words(count)`.
        drop(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(words.as_ptr(), count)) });
    }
}

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::cell::UnsafeCell;
use loom::thread::{self, JoinHandle};
use spanlock_base::clock::Nanos;
use tables::blocks::Blocks;
use tables::open::{Description, Handle, OpenWaits};
use tables::rcu::RcuSlot;
use tables::table::Table;

fn model(test: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(test);
}

fn spawn<S: 'static, T: 'static>(shared: &Arc<S>, work: fn(&S) -> T) -> JoinHandle<T> {
    let shared = Arc::clone(shared);
    thread::spawn(move || work(&shared))
}

fn count(table: &Table, key: u64) {
    table.intern(&[key], 1).unwrap().counters[0].fetch_add(1, Relaxed);
}

fn contents(table: &Table) -> Vec<(Vec<u64>, u64)> {
    let mut all = Vec::new();
    table.for_each(|entry| all.push((entry.key().collect(), entry.counters[0].load(Relaxed))));
    all.sort();
    all
}

#[test]
fn racing_threads_share_one_entry_for_a_key_and_lose_no_other() {
    model(|| {
        let table = Arc::new(Table::new());
        let other = spawn(&table, |table| count(table, 7));
        count(&table, 8);
        count(&table, 7);
        other.join().unwrap();
        assert_eq!(contents(&table), [(vec![7], 2), (vec![8], 1)]);
    });
}

#[test]
fn a_reader_sees_an_entry_whole_or_not_at_all() {
    model(|| {
        let table = Arc::new(Table::new());
        // With the roles the other way round, loom never runs the writer first.
        let reader = spawn(&table, contents);
        count(&table, 7);
        assert!(reader.join().unwrap().iter().all(|(key, _)| key == &[7]));
    });
}

#[test]
fn a_block_keeps_its_value_while_its_slot_is_fought_over_and_reused() {
    model(|| {
        let blocks = Arc::new(Blocks::new());
        assert!(blocks.insert(8, [1, 2, 3]));
        let other = spawn(&blocks, |blocks| blocks.insert(16, [4, 5, 6]));
        assert_eq!(blocks.remove(8), Some([1, 2, 3]));
        assert!(blocks.insert(24, [7, 8, 9]));
        assert!(other.join().unwrap());
        assert_eq!(
            [8, 16, 24].map(|address| blocks.remove(address)),
            [None, Some([4, 5, 6]), Some([7, 8, 9])]
        );
    });
}

impl OpenWaits {
    /// A thread's first wait.
    fn open(&self, description: Description, started: Nanos) -> Option<Handle<'_>> {
        self.reopen((None, drop), description, started)
    }
}

#[test]
fn open_waits_are_counted_once_while_a_reader_races_their_ends() {
    model(|| {
        let waits = Arc::new(OpenWaits::new());
        let mut last = None;
        let first = waits.reopen((None, |slot| last = Some(slot)), [0; 4], Nanos(10));
        let first = first.unwrap();
        let reader = spawn(&waits, |waits| {
            let mut counted = [0; 2];
            waits.for_each(|seen| {
                let wait = seen.description[0];
                assert_eq!(seen.description, [wait; 4]);
                let before = seen.advance(Nanos(25));
                counted[wait as usize] += before.map_or(0, |before| Nanos(25).since(before).0);
            });
            counted
        });
        let first = Nanos(30).since(waits.close(first));
        let second = waits.reopen((last, drop), [1; 4], Nanos(20)).unwrap();
        let second = Nanos(50).since(waits.close(second));
        let by_reader = reader.join().unwrap();
        assert_eq!([first.0 + by_reader[0], second.0 + by_reader[1]], [20, 30]);
        // Each slot was freed exactly once.
        assert_eq!(
            [(); 3].map(|()| waits.open([0; 4], Nanos(0)).is_some()),
            [true, true, false]
        );
    });
}

/// Threads return their handles, which borrow it.
fn lasting_waits() -> &'static OpenWaits {
    Box::leak(Box::new(OpenWaits::new()))
}

#[test]
fn two_waits_never_share_a_slot() {
    model(|| {
        let waits = lasting_waits();
        for handle in [(); 2].map(|()| waits.open([0; 4], Nanos(0)).unwrap()) {
            waits.close(handle);
        }
        let other = thread::spawn(|| waits.open([1; 4], Nanos(1)));
        // Takes both slots and puts the first back, which is what fools a stack without a count.
        let [first, second] = [2, 3].map(|wait| waits.open([wait; 4], Nanos(wait)));
        assert_eq!(waits.close(first.unwrap()), Nanos(2));
        let other = other.join().unwrap();
        let last = waits.open([4; 4], Nanos(4));
        let open = [(other, 1), (second, 3), (last, 4)].into_iter();
        let closed =
            open.filter_map(|(handle, start)| Some(assert_eq!(waits.close(handle?), Nanos(start))));
        assert_eq!(closed.count(), 2);
    });
}

#[test]
fn a_slot_that_is_reused_while_listed_is_neither_shared_nor_lost() {
    model(|| {
        let (waits, mut last) = (lasting_waits(), None);
        let first = waits.reopen((None, |slot| last = Some(slot)), [0; 4], Nanos(0));
        waits.close(first.unwrap());
        let wait = move |last, start| {
            if let Some(handle) = waits.reopen((last, drop), [start; 4], Nanos(start)) {
                assert_eq!(waits.close(handle), Nanos(start));
            }
        };
        let others = [(last, 1), (None, 2)].map(|it| thread::spawn(move || wait(it.0, it.1)));
        wait(last, 3);
        others.into_iter().for_each(|other| other.join().unwrap());
        assert_eq!(
            [(); 3].map(|()| waits.open([0; 4], Nanos(0)).is_some()),
            [true, true, false]
        );
    });
}

#[test]
fn no_reader_is_left_inside_when_a_value_is_withdrawn() {
    struct Shared(UnsafeCell<u32>);
    // SAFETY: loom checks every access to the cell for races.
    unsafe impl Sync for Shared {}

    model(|| {
        let slot = Arc::new(RcuSlot::<Shared>::new());
        let reader = spawn(&slot, |slot| {
            // SAFETY: as above.
            slot.read(|shared| shared.0.with(|value| assert_eq!(unsafe { *value }, 1)));
        });
        let shared = Shared(UnsafeCell::new(1));
        let refused = slot.publish(&shared, thread::yield_now, || {
            slot.publish(&shared, thread::yield_now, || ())
        });
        assert_eq!(refused, Some(None));
        // SAFETY: as above.
        shared.0.with_mut(|value| unsafe { *value = 2 });
        reader.join().unwrap();
    });
}

/// Whichever way a free and an allocation race, the counters are as they were at the higher of the totals.
#[test]
fn the_peak_has_what_was_in_use_then_however_late_the_counters_hear_of_it() {
    use tables::peak::{Counter, Total};
    type Heap = (Total, [[loom::sync::atomic::AtomicU64; 2]; 2]);
    fn add((total, sites): &Heap, site: usize, change: i64) -> bool {
        let follows = total.add(change as u64);
        Counter(&sites[site]).add(change as u64, follows);
        follows.is_none()
    }
    model(|| {
        let heap: Arc<Heap> = Arc::new((Total::new(), Default::default()));
        add(&heap, 0, 100);
        let freer = spawn(&heap, |heap| add(heap, 0, -100));
        let raised = [add(&heap, 1, 30), add(&heap, 0, 20)];
        add(&heap, 1, -30);
        freer.join().unwrap();
        let expected = match raised {
            [_, true] => [120, 30],
            [true, false] => [100, 30],
            [false, false] => [100, 0],
        };
        assert_eq!(
            heap.1
                .each_ref()
                .map(|site| Counter(site).at(heap.0.epoch())),
            expected
        );
    });
}
