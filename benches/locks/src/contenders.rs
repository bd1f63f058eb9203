//! One interface to every contender's locks. Each guards a counter, or a queue.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::time::Instant;

pub trait Mutex: Default + Sync {
    fn lock(&self) -> impl DerefMut<Target = u64>;
}

pub trait RwLock: Default + Sync {
    fn read(&self) -> impl Deref<Target = u64>;
    fn write(&self) -> impl DerefMut<Target = u64>;
}

/// Each job is the moment at which it was offered. `None` tells a consumer to stop.
pub type Jobs = VecDeque<Option<Instant>>;

/// The two events of a [`Monitor`].
#[derive(Clone, Copy)]
pub enum Event {
    Pushed,
    Popped,
}

/// A mutex around a queue, with a condition variable for each [`Event`].
pub trait Monitor: Default + Sync {
    /// Waits for `event` until the queue is `ready`, and then acts on it.
    fn when<T>(
        &self,
        event: Event,
        ready: impl Fn(&Jobs) -> bool,
        act: impl FnOnce(&mut Jobs) -> T,
    ) -> T;
    fn notify(&self, event: Event);
}

macro_rules! monitor {
    ($($library:ident)::+, |$condvar:ident, $guard:ident| $wait:expr $(, $unwrap:ident)?) => {
        impl Monitor for ($($library)::+::Mutex<Jobs>, [$($library)::+::Condvar; 2]) {
            fn when<T>(&self, event: Event, ready: impl Fn(&Jobs) -> bool, act: impl FnOnce(&mut Jobs) -> T) -> T {
                let ($condvar, mut $guard) = (&self.1[event as usize], self.0.lock()$(.$unwrap())?);
                while !ready(&$guard) {
                    $wait;
                }
                act(&mut $guard)
            }

            fn notify(&self, event: Event) {
                self.1[event as usize].notify_one();
            }
        }
    };
}

monitor!(spanlock, |condvar, guard| condvar.wait(&mut guard));
monitor!(parking_lot, |condvar, guard| condvar.wait(&mut guard));
monitor!(
    std::sync,
    |condvar, guard| guard = condvar.wait(guard).unwrap(),
    unwrap
);

macro_rules! contender {
    ($($library:ident)::+ $(, $unwrap:ident)?) => {
        impl Mutex for $($library)::+::Mutex<u64> {
            #[inline(always)]
            fn lock(&self) -> impl DerefMut<Target = u64> {
                self.lock()$(.$unwrap())?
            }
        }

        impl RwLock for $($library)::+::RwLock<u64> {
            #[inline(always)]
            fn read(&self) -> impl Deref<Target = u64> {
                self.read()$(.$unwrap())?
            }

            #[inline(always)]
            fn write(&self) -> impl DerefMut<Target = u64> {
                self.write()$(.$unwrap())?
            }
        }
    };
}

contender!(spanlock);
contender!(parking_lot);
contender!(parking_lot_12);
contender!(std::sync, unwrap);

/// Keeps a lock's cache line to itself.
#[derive(Default)]
#[repr(align(128))]
pub struct Alone<T>(pub T);
