//! What a call asks of an async lock.

use std::panic::Location;

/// Which public type a lock is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockType {
    Mutex,
    RwLock,
    Semaphore,
}

/// What a hold's permits stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// All of a lock's permits: nobody else holds it meanwhile.
    Exclusive,
    Shared,
    Permits(usize),
}

/// One call that asks for a lock.
#[derive(Clone, Copy)]
pub struct Request {
    pub permits: u32,
    pub mode: Mode,
    pub location: &'static Location<'static>,
}

impl Request {
    #[inline]
    #[track_caller]
    pub fn new(mode: Mode, permits: u32) -> Self {
        let location = Location::caller();
        Self {
            permits,
            mode,
            location,
        }
    }
}
