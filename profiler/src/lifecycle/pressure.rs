//! Writes the heap profile as the memory limit comes near, since nothing can be written after the kill.
//!
//! Threads that race here can cost a needless file or a shorter wait, and no more.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use spanlock_base::clock::{self, Nanos};
use spanlock_base::limit::Room;
use spanlock_base::{fork, futex};

use super::writer;
use crate::export::Kind;

/// A program that keeps coming near and going away again is written no more often than this.
const QUIET: Nanos = Nanos(10_000_000_000);
/// The longest that allocations are held back for one file.
const PATIENCE: Nanos = Nanos(5_000_000_000);

/// The [`nearness`] that the last file was written for, and when that began.
static WRITTEN_FOR: AtomicU32 = AtomicU32::new(0);
static BEGUN: AtomicU64 = AtomicU64::new(0);
/// The time in `BEGUN` of the last that was finished.
static FINISHED: AtomicU64 = AtomicU64::new(0);
/// The generation of the process that these are of.
static BEGUN_IN: AtomicU64 = AtomicU64::new(0);

/// One once under a quarter is left, and one more with each of the next three halvings.
fn nearness(room: Room) -> u32 {
    (2..6)
        .filter(|halvings| room.left < room.limit >> halvings)
        .count() as u32
}

pub(super) fn attend(room: Room, may_start_thread: &dyn Fn() -> bool) {
    // A forked child has no file yet.
    if BEGUN_IN.load(Relaxed) != fork::generation() {
        WRITTEN_FOR.store(0, Relaxed);
        FINISHED.store(BEGUN.load(Relaxed), Relaxed);
        BEGUN_IN.store(fork::generation(), Relaxed);
    }
    let (nearness, written_for) = (nearness(room), WRITTEN_FOR.load(Relaxed));
    let age = || clock::now().since(Nanos(BEGUN.load(Relaxed)));
    if nearness < written_for && age() >= QUIET {
        WRITTEN_FOR.store(nearness, Relaxed);
    } else if nearness > written_for
        && may_start_thread()
        && WRITTEN_FOR.fetch_max(nearness, Relaxed) < nearness
    {
        BEGUN.store(clock::now().0, Relaxed);
        if writer::start(write).is_none() {
            FINISHED.store(BEGUN.load(Relaxed), Relaxed);
            writer::note_refusal();
        }
    }
    // A quick leak would take the rest before the file is whole.
    let is_writing = || FINISHED.load(Relaxed) < BEGUN.load(Relaxed) && age() < PATIENCE;
    if nearness > 1 && is_writing() && may_start_thread() {
        while is_writing() {
            futex::wait(&AtomicU32::new(0), 0, Some(Duration::from_millis(2)));
        }
    }
}

fn write() {
    let begun = BEGUN.load(Relaxed);
    writer::write([Kind::Heap].into_iter());
    FINISHED.fetch_max(begun, Relaxed);
}

#[test]
fn each_halving_of_what_is_left_is_nearer() {
    let at = |left| nearness(Room { limit: 128, left });
    assert_eq!(
        [128, 32, 31, 16, 15, 7, 3, 0].map(at),
        [0, 0, 1, 1, 2, 3, 4, 4]
    );
    assert_eq!(nearness(Room::UNLIMITED), 0);
}
