//! The word through which allocating threads call the background thread, and learn whether there is one.
//!
//! A caller first publishes its work under some lock, and then rings. The listener first takes the
//! rings, and then looks for work under the same locks. So a ring that finds its bit already set can be
//! skipped: the listener has yet to take that bit, and will look after it has. Where there is
//! no listener a ring stays unanswered, until a caller on its way out of the allocator sees to it.

#![forbid(unsafe_code)]

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::time::Duration;

spanlock_base::shim!();
use shim::{atomic::AtomicU32, futex};

/// A set of reasons to ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reasons(u32);

impl Reasons {
    /// Some memory may need releasing later.
    pub const FREED: Self = Self(1);
    /// The heap is growing.
    pub const GROWTH: Self = Self(2);
    /// The heap is growing, and pre-zeroed chunks are about to run out.
    pub const SHORTAGE: Self = Self(4);
    pub const ALL: Self = Self(7);

    pub const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub const fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// The low bits are the reasons rung. Shifted by this come the reasons for which a sleeper wants waking.
const LISTENING: u32 = 8;
/// There is a listener, or one is being started.
const PRESENT: u32 = 1 << 16;

pub struct Doorbell(AtomicU32);

impl Doorbell {
    spanlock_base::const_fn! {
        pub fn new() -> Self { Self(AtomicU32::new(0)) }
    }

    #[inline]
    pub fn ring(&self, reasons: Reasons) {
        if self.0.load(Relaxed) & reasons.0 != reasons.0 {
            // Pairs with the Acquire in `take` and `answer`.
            let word = self.0.fetch_or(reasons.0, AcqRel);
            if (word >> LISTENING) & reasons.0 & !word != 0 {
                futex::wake(&self.0);
            }
        }
    }

    #[inline]
    pub fn has_listener(&self) -> bool {
        self.0.load(Relaxed) & PRESENT != 0
    }

    /// Whether it was rung, and there is no listener.
    #[inline]
    pub fn is_unanswered(&self) -> bool {
        (1..PRESENT).contains(&self.0.load(Relaxed))
    }

    /// Takes the rings in place of a listener, unless there is one by now.
    pub fn answer(&self) {
        let clear = |word| (1..PRESENT).contains(&word).then_some(0);
        // Pairs with the Release in `ring`.
        _ = self.0.try_update(Acquire, Relaxed, clear);
    }

    /// Returns whether the caller is the one to start a listener, which will look for freed memory.
    pub fn claim(&self) -> bool {
        self.0.fetch_or(PRESENT | Reasons::FREED.0, AcqRel) & PRESENT == 0
    }

    /// Says that there is no listener, whatever was rung.
    pub fn abandon(&self) {
        self.0.store(0, Relaxed);
    }

    /// Gives up listening, unless somebody has rung. Returns whether it did.
    pub fn try_leave(&self) -> bool {
        self.0
            .compare_exchange(PRESENT, 0, Relaxed, Relaxed)
            .is_ok()
    }

    /// Returns what was rung since the last call.
    pub fn take(&self) -> Reasons {
        // Pairs with the Release in `ring`.
        Reasons(self.0.swap(PRESENT, Acquire) & Reasons::ALL.0)
    }

    /// Sleeps until one of `reasons` is rung or the time is up. It may return early.
    pub fn wait(&self, reasons: Reasons, timeout: Option<Duration>) {
        let listening = reasons.0 << LISTENING;
        let word = self.0.fetch_or(listening, Relaxed) | listening;
        if word & reasons.0 == 0 {
            futex::wait(&self.0, word, timeout);
        }
    }
}
