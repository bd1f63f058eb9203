//! What a check of the heap reports.

#![forbid(unsafe_code)]

use std::fmt;

/// An invariant of the heap that does not hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Corruption {
    pub(crate) what: &'static str,
    address: usize,
}

#[allow(dead_code, reason = "the portable heap has nothing to check")]
pub(crate) fn require(holds: bool, what: &'static str, address: usize) -> Result<(), Corruption> {
    holds.then_some(()).ok_or(Corruption { what, address })
}

impl fmt::Display for Corruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {:#x}", self.what, self.address)
    }
}
