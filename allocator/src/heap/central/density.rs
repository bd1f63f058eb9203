//! Keeps the [`Credit`] for huge pages, and asks the kernel about its probes.

#![forbid(unsafe_code)]

use crate::heap::os::locks::{self, InnerLock};
use crate::heap::os::{Address, Fork, Guess, Residency};
use crate::heap::pages::DENSE;
use crate::heap::policy::{self, Credit};

static CREDIT: InnerLock<Credit> = InnerLock::new(Credit::NEW);

pub fn credit() -> impl std::ops::DerefMut<Target = Credit> {
    CREDIT.lock(&locks::DENSITY)
}

/// Whether a new block should have fresh huge pages. If not, offer it as a probe.
pub fn expects_filling(size: usize) -> bool {
    let Err(probe) = credit().spend(size) else {
        return true;
    };
    let filled = probe.filter(|&(start, len)| is_filled(start, len));
    (filled.inspect(|_| credit().renew(DENSE.held_bytes(), size))).is_some()
}

fn is_filled(start: Address, len: usize) -> bool {
    policy::is_filled(Residency::open().bytes(start, len, Guess::Untouched), len)
}

pub fn pass_lock(fork: &Fork) {
    fork.pass(&CREDIT);
}
