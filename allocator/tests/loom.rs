//! Loom models of the allocator's two lock-free protocols, on their real source files.
//!
//! `RUSTFLAGS="--cfg spanlock_loom" cargo test -p spanlock-allocator --test loom`

#![cfg(spanlock_loom)]
#![allow(dead_code, clippy::undocumented_unsafe_blocks)]

#[path = "../src/heap/doorbell.rs"]
mod doorbell;
#[path = "../src/heap/magazine.rs"]
mod magazine;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use doorbell::{Doorbell, Reasons};
use loom::sync::{Arc, Mutex};
use loom::thread;
use magazine::{Magazine, Slot};

mod shim {
    use std::sync::atomic::Ordering::{Relaxed, SeqCst};
    use std::time::Duration;

    pub use loom::sync::atomic::{AtomicPtr, AtomicUsize};
    use loom::sync::atomic::{AtomicU32, fence};
    use loom::sync::{Condvar, Mutex};

    /// `membarrier` promises that a compiler fence on the other side acts as a full one.
    pub fn light_fence() {
        fence(SeqCst);
    }

    #[derive(Default)]
    pub struct Futex {
        word: AtomicU32,
        kernel: Mutex<()>,
        queue: Condvar,
    }

    impl std::ops::Deref for Futex {
        type Target = AtomicU32;

        fn deref(&self) -> &AtomicU32 {
            &self.word
        }
    }

    pub fn futex_wait(futex: &Futex, expected: u32, _: Option<Duration>) {
        let kernel = futex.kernel.lock().unwrap();
        if futex.load(Relaxed) == expected {
            drop(futex.queue.wait(kernel));
        }
    }

    pub fn futex_wake(futex: &Futex) {
        let _kernel = futex.kernel.lock().unwrap();
        futex.queue.notify_one();
    }
}

/// Runs `owner` on a magazine of blocks 1 and 2 while another thread empties it. It returns the blocks
/// that it ends up holding, and `all` is every block that there is.
fn race_with_a_taker(owner: fn(&Magazine) -> Vec<usize>, all: &'static [usize]) {
    loom::model(move || {
        let slots: Vec<Slot> = (0..5).map(|_| Slot::default()).collect();
        let magazine = Arc::new(unsafe { Magazine::new(slots.as_ptr().cast_mut()) });
        magazine.open(4);
        assert_eq!((magazine.push(1), magazine.push(2)), (Ok(()), Ok(())));
        let taker = thread::spawn({
            let magazine = magazine.clone();
            move || {
                magazine.close();
                loom::sync::atomic::fence(SeqCst);
                magazine.blocks().iter().map(Slot::get).collect::<Vec<_>>()
            }
        });
        let mut blocks = owner(&magazine);
        let taken = taker.join().unwrap();
        magazine.forget_oldest(taken.len());
        magazine.open(4);
        blocks.extend(
            taken
                .into_iter()
                .chain(std::iter::from_fn(|| magazine.pop())),
        );
        blocks.sort_unstable();
        assert_eq!(blocks, all);
    });
}

#[test]
fn a_block_is_popped_or_taken_and_never_both() {
    race_with_a_taker(
        |magazine| (0..3).filter_map(|_| magazine.pop()).collect(),
        &[1, 2],
    );
}

#[test]
fn a_slot_that_is_popped_and_pushed_again_loses_nothing() {
    let owner = |magazine: &Magazine| {
        let (first, refused) = (magazine.pop(), magazine.push(3).err().map(|_| 3));
        [first, refused, magazine.pop()]
            .into_iter()
            .flatten()
            .collect()
    };
    race_with_a_taker(owner, &[1, 2, 3]);
}

#[test]
fn a_sleeping_listener_hears_of_all_work() {
    loom::model(|| {
        let shared = Arc::new((Doorbell::default(), Mutex::new(0)));
        assert!(shared.0.claim());
        let ringer = thread::spawn({
            let shared = shared.clone();
            move || {
                for _ in 0..2 {
                    *shared.1.lock().unwrap() += 1;
                    assert!(shared.0.ring(Reasons::CHORES));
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
fn a_listener_does_not_leave_work_that_it_was_told_of() {
    loom::model(|| {
        let shared = Arc::new((Doorbell::default(), Mutex::new(false)));
        assert!(shared.0.claim());
        let ringer = thread::spawn({
            let shared = shared.clone();
            move || {
                *shared.1.lock().unwrap() = true;
                shared.0.ring(Reasons::CHORES)
            }
        });
        let seen = loop {
            shared.0.take();
            let seen = *shared.1.lock().unwrap();
            if shared.0.try_leave() {
                break seen;
            }
        };
        let heard = ringer.join().unwrap();
        assert!(seen || !heard);
    });
}

#[test]
fn only_one_caller_starts_a_listener() {
    loom::model(|| {
        let doorbell = Arc::new(Doorbell::default());
        let other = thread::spawn({
            let doorbell = doorbell.clone();
            move || doorbell.claim()
        });
        assert!(doorbell.claim() != other.join().unwrap());
        assert_ne!(doorbell.0.load(Relaxed), 0);
    });
}
