//! How much free memory may stay while the heap grows, and when the memory limit is read.

use std::time::Duration;

use spanlock_base::clock::Nanos;
use spanlock_base::limit::Room;

use super::room::is_near;
use super::size::ON_SMALL_PAGES;
use crate::heap::layout::CHUNK;
use crate::heap::os::MIB;

/// Releasing this much a second costs about a twentieth of a processor, with the faults that follow.
const CHEAP_RELEASES: usize = 128 * MIB;
/// The most that is kept beyond the usual, for a program that would otherwise release faster than that.
const MOST_EXTRA: usize = 64 * MIB;
/// Slices come back one small page at a time, which is this many times dearer.
const SLICES_COST: usize = 4;

/// Free resident memory, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Free {
    /// Freed mappings, and empty chunks other than those to be kept pre-zeroed.
    pub spare: usize,
    /// In the sparse pool's chunks that are in use.
    pub sparse_slices: usize,
    /// In the dense pool's, where releasing splits huge pages.
    pub dense_slices: usize,
}

/// Has the free memory that could not serve a request pay for the growth, so that a change in the
/// program's sizes does not raise its peak.
pub struct Budget {
    unpaid: usize,
    /// What spare memory could not pay. Finding slices walks the heap, so this is left to add up.
    owed_by_slices: usize,
    /// The spare memory and the slices that were released lately. Each drains at the rate that is cheap.
    churn: [usize; 2],
    drained: Nanos,
}

impl Budget {
    pub const NEW: Self = Self {
        unpaid: 0,
        owed_by_slices: 0,
        churn: [0; 2],
        drained: Nanos(0),
    };

    /// Returns whether it is time to ask for the [`payment`](Self::payment).
    pub fn note_growth(&mut self, bytes: usize) -> bool {
        self.unpaid += bytes;
        self.unpaid >= CHUNK
    }

    /// What to release now.
    pub fn payment(&mut self, time: Nanos, held: usize, free: Free, room: Room) -> Free {
        let growth = std::mem::take(&mut self.unpaid);
        let left = room.left.saturating_sub(growth);
        let extra = self.extra(time, held);
        let allowance = ((held / 32).max(CHUNK) + extra).min(left / 4);
        let mut payment = Free {
            spare: growth.min(free.spare.saturating_sub(allowance)),
            ..Free::default()
        };
        self.owed_by_slices += growth - payment.spare;
        if self.owed_by_slices >= (left / 8).clamp(held / 512, held / 64) {
            let owed = std::mem::take(&mut self.owed_by_slices);
            let unused = allowance.saturating_sub(free.spare);
            payment.sparse_slices = owed.min(free.sparse_slices.saturating_sub(unused));
            let on_huge_pages = (held / 16 + CHUNK + extra).min(left / 2);
            let excess = free.dense_slices.saturating_sub(on_huge_pages);
            payment.dense_slices = excess.min(owed - payment.sparse_slices);
        }
        payment
    }

    pub fn note_released(&mut self, bytes: Free) {
        self.churn[0] += bytes.spare;
        self.churn[1] += bytes.sparse_slices + bytes.dense_slices;
    }

    /// A change of phase releases the heap once. A program that gets through more than that in a moment
    /// goes to and fro, and had better keep both kinds of memory.
    fn extra(&mut self, time: Nanos, held: usize) -> usize {
        let seconds = Duration::from(time.since(self.drained)).as_secs_f64();
        let cheap = (seconds * CHEAP_RELEASES as f64) as usize;
        for (churn, cost) in self.churn.iter_mut().zip([1, SLICES_COST]) {
            *churn = churn
                .saturating_sub(cheap / cost)
                .min(held + 2 * MOST_EXTRA);
        }
        self.drained = time;
        (self.churn[0] + self.churn[1])
            .saturating_sub(held)
            .min(MOST_EXTRA)
    }
}

/// For each pass over a pool, the fewest free slices for which a huge page is split to pay for growth.
pub fn splitting_passes(room: Room) -> [u32; 2] {
    [32, if is_near(room) { 1 } else { 8 }]
}

/// When the limit is read. That opens several files, which a short command is spared.
pub struct Surveys {
    last: Option<Nanos>,
    grown: usize,
}

impl Surveys {
    pub const NEW: Self = Self {
        last: None,
        grown: 0,
    };

    pub fn note_growth(&mut self, bytes: usize) {
        self.grown = self.grown.saturating_add(bytes);
    }

    /// Returns whether it is the first.
    pub fn note_survey(&mut self, time: Nanos) -> bool {
        self.grown = 0;
        self.last.replace(time).is_none()
    }

    /// When the next is due, unless the heap grows first.
    pub fn next(&self, room: Room) -> Option<Nanos> {
        let Some(last) = self.last else {
            return (self.grown >= ON_SMALL_PAGES).then_some(Nanos(0));
        };
        if self.grown >= (room.left / 2).max(room.limit / 64).max(CHUNK) {
            return Some(Nanos(0));
        }
        let period = Duration::from_millis(match room.is_limited() {
            true if room.left < room.limit / 2 => 100,
            // A limit may yet be set, while the heap keeps free memory.
            false if self.grown == 0 => 10_000,
            _ => 1000,
        });
        Some(Nanos(last.0 + Nanos::from(period).0))
    }
}
