//! Loom models of the allocator's two lock-free protocols, on their real source files.
//!
//! `RUSTFLAGS="--cfg spanlock_loom" cargo test -p spanlock-allocator --test loom`

#![cfg(spanlock_loom)]
#![allow(dead_code, clippy::undocumented_unsafe_blocks)]

#[path = "../src/heap/pages/doorbell.rs"]
mod doorbell;
#[path = "../src/heap/caches/magazine.rs"]
mod magazine;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use doorbell::{Doorbell, Reasons};
use loom::sync::atomic::AtomicUsize as Slot;
use loom::sync::{Arc, Mutex};
use loom::thread;
use magazine::Magazine;

fn pop(magazine: &Magazine) -> Option<usize> {
    unsafe { magazine.pop() }
}

fn push(magazine: &Magazine, block: usize) -> bool {
    unsafe { magazine.push(block) }.is_ok()
}

/// Runs `owner` on a magazine of blocks 1 and 2 while another thread empties it. It returns the blocks
/// that it ends up holding, and `all` is every block that there is.
fn race_with_a_taker(owner: fn(&Magazine) -> Vec<usize>, all: &'static [usize]) {
    loom::model(move || {
        let slots: Vec<Slot> = (0..5).map(|_| Slot::default()).collect();
        let magazine = Arc::new(Magazine::new(slots.leak()));
        magazine.open(4);
        assert!(push(&magazine, 1) && push(&magazine, 2));
        let taker = thread::spawn({
            let magazine = magazine.clone();
            move || {
                magazine.close();
                loom::sync::atomic::fence(SeqCst);
                magazine
                    .blocks()
                    .iter()
                    .map(|slot| slot.load(Relaxed))
                    .collect::<Vec<_>>()
            }
        });
        let mut blocks = owner(&magazine);
        let taken = taker.join().unwrap();
        magazine.forget_oldest(taken.len());
        magazine.open(4);
        blocks.extend(
            taken
                .into_iter()
                .chain(std::iter::from_fn(|| pop(&magazine))),
        );
        blocks.sort_unstable();
        assert_eq!(blocks, all);
    });
}

#[test]
fn a_block_is_popped_or_taken_and_never_both() {
    race_with_a_taker(
        |magazine| (0..3).filter_map(|_| pop(magazine)).collect(),
        &[1, 2],
    );
}

#[test]
fn a_slot_that_is_popped_and_pushed_again_loses_nothing() {
    let owner = |magazine: &Magazine| {
        let (first, refused) = (pop(magazine), (!push(magazine, 3)).then_some(3));
        [first, refused, pop(magazine)]
            .into_iter()
            .flatten()
            .collect()
    };
    race_with_a_taker(owner, &[1, 2, 3]);
}

#[test]
fn a_sleeping_listener_hears_of_all_work() {
    loom::model(|| {
        let shared = Arc::new((Doorbell::new(), Mutex::new(0)));
        assert!(shared.0.claim());
        let ringer = thread::spawn({
            let shared = shared.clone();
            move || {
                for _ in 0..2 {
                    *shared.1.lock().unwrap() += 1;
                    shared.0.ring(Reasons::FREED);
                }
            }
        });
        // A lost wake-up leaves this asleep, which loom reports as a deadlock.
        loop {
            shared.0.take();
            if *shared.1.lock().unwrap() == 2 {
                break;
            }
            shared.0.wait(Reasons::ALL, None);
        }
        ringer.join().unwrap();
    });
}

#[test]
fn a_listener_that_leaves_has_seen_the_work_or_left_the_ring_unanswered() {
    loom::model(|| {
        let shared = Arc::new((Doorbell::new(), Mutex::new(false)));
        assert!(shared.0.claim());
        let ringer = thread::spawn({
            let shared = shared.clone();
            move || {
                *shared.1.lock().unwrap() = true;
                shared.0.ring(Reasons::FREED);
            }
        });
        let seen = loop {
            shared.0.take();
            let seen = *shared.1.lock().unwrap();
            if shared.0.try_leave() {
                break seen;
            }
        };
        ringer.join().unwrap();
        assert!(seen || shared.0.is_unanswered());
    });
}

#[test]
fn only_one_caller_starts_a_listener() {
    loom::model(|| {
        let doorbell = Arc::new(Doorbell::new());
        let other = thread::spawn({
            let doorbell = doorbell.clone();
            move || doorbell.claim()
        });
        assert!(doorbell.claim() != other.join().unwrap());
        assert!(doorbell.has_listener());
    });
}

#[test]
fn a_caller_that_answers_sees_the_work_or_leaves_the_ring() {
    loom::model(|| {
        let shared = Arc::new((Doorbell::new(), Mutex::new(false)));
        shared.0.ring(Reasons::FREED);
        let ringer = thread::spawn({
            let shared = shared.clone();
            move || {
                *shared.1.lock().unwrap() = true;
                shared.0.ring(Reasons::FREED);
            }
        });
        shared.0.answer();
        let seen = *shared.1.lock().unwrap();
        ringer.join().unwrap();
        assert!(seen || shared.0.is_unanswered());
    });
}

#[test]
fn a_caller_that_answers_does_not_dismiss_a_new_listener() {
    loom::model(|| {
        let doorbell = Arc::new(Doorbell::new());
        doorbell.ring(Reasons::GROWTH);
        let starter = thread::spawn({
            let doorbell = doorbell.clone();
            move || doorbell.claim()
        });
        doorbell.answer();
        assert!(starter.join().unwrap() && doorbell.has_listener());
        assert!(doorbell.take().overlaps(Reasons::FREED));
    });
}
