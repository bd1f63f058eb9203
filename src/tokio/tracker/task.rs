//! Which task is running.
//!
//! tokio keeps that in a thread-local with a destructor, so a thread's first look takes the loader's lock.
//! Waiting for one of tokio's locks looks there anyway. Trying one does not, and so neither may we.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::num::NonZeroU64;

/// tokio's number for a task, in a form that fits an atomic.
pub type Task = Option<NonZeroU64>;

spanlock_base::local! {
    static HAS_LOOKED: Cell<bool> = Cell::new(false);
}

/// For a call that may wait.
#[inline]
pub fn current_task() -> Task {
    HAS_LOOKED.with(|has| has.set(true));
    look()
}

/// For any other call. None on a thread that has made none that may wait.
#[inline]
pub fn known_task() -> Task {
    HAS_LOOKED.with(Cell::get).then(look)?
}

#[inline]
fn look() -> Task {
    /// tokio's task id shows its number only to a formatter or a hasher.
    struct Number(u64);

    impl Hasher for Number {
        #[inline]
        fn write_u64(&mut self, number: u64) {
            self.0 = number;
        }

        fn write(&mut self, _: &[u8]) {}

        #[inline]
        fn finish(&self) -> u64 {
            self.0
        }
    }

    let mut number = Number(0);
    tokio::task::try_id()?.hash(&mut number);
    NonZeroU64::new(number.finish())
}
