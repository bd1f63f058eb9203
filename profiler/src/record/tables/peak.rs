//! What counters were when a total was at its highest, with no copy made at that moment.
//!
//! The total shares one word with the *epoch*, which is the logarithm of its highest value. So every
//! change learns which peak it follows. Beside each counter is the sum of its changes since the latest
//! peak that any of them followed. The sums commute, so threads may add to them in any order.

use std::sync::atomic::Ordering::Relaxed;

use super::shim::atomic::AtomicU64;

/// Each word has an epoch above this many bits of value, which wraps.
const VALUE_BITS: u32 = 48;
const VALUE: u64 = (1 << VALUE_BITS) - 1;
/// A total that is higher by less than one part in 2 to this power may not count as a new peak.
const PRECISION: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Epoch(u64);

impl Epoch {
    fn of_total(total: u64) -> Self {
        let dropped = total.max(1).ilog2().saturating_sub(PRECISION);
        Self((u64::from(dropped) << PRECISION) + (total >> dropped))
    }

    fn in_word(word: u64) -> Self {
        Self(word >> VALUE_BITS)
    }

    fn with(self, value: u64) -> u64 {
        self.0 << VALUE_BITS | value & VALUE
    }
}

pub(crate) struct Total(AtomicU64);

impl Total {
    spanlock_base::const_fn! {
        pub(crate) fn new() -> Self { Self(AtomicU64::new(0)) }
    }

    /// Adds a number, which wraps. Returns the peak that this follows, or `None` if it makes a new one.
    pub(crate) fn add(&self, change: u64) -> Option<Epoch> {
        let next = |word: u64| {
            let total = word.wrapping_add(change) & VALUE;
            Epoch::in_word(word).max(Epoch::of_total(total)).with(total)
        };
        let before = self.0.update(Relaxed, Relaxed, next);
        Some(Epoch::in_word(before)).filter(|&epoch| epoch == Epoch::in_word(next(before)))
    }

    pub(crate) fn epoch(&self) -> Epoch {
        Epoch::in_word(self.0.load(Relaxed))
    }
}

/// A counter, and its changes since a peak. Both start as zero.
#[derive(Clone, Copy)]
pub(crate) struct Counter<'a>(pub(crate) &'a [AtomicU64; 2]);

impl Counter<'_> {
    /// Adds a number, which wraps. `follows` is what the total said of the same event.
    pub(crate) fn add(self, change: u64, follows: Option<Epoch>) {
        let [value, changes] = self.0;
        value.fetch_add(change, Relaxed);
        let Some(epoch) = follows else { return };
        _ = changes.try_update(Relaxed, Relaxed, |word| match Epoch::in_word(word) {
            known if known < epoch => Some(epoch.with(change)),
            known => (known == epoch).then(|| epoch.with(word.wrapping_add(change))),
        });
    }

    pub(crate) fn now(self) -> u64 {
        self.0[0].load(Relaxed)
    }

    /// Its value at a peak, or at a later one if there has been one meanwhile.
    pub(crate) fn at(self, peak: Epoch) -> u64 {
        let (value, word) = (self.now(), self.0[1].load(Relaxed));
        let changes = if Epoch::in_word(word) < peak { 0 } else { word };
        // A change that is halfway done can make it negative.
        let then = value.wrapping_sub(changes) & VALUE;
        if then > VALUE / 2 { 0 } else { then }
    }
}

#[cfg(all(test, not(spanlock_loom)))]
mod tests {
    use super::*;

    #[test]
    fn counters_are_as_they_were_when_their_total_was_nearly_at_its_highest() {
        let (total, words) = (
            Total::new(),
            [const { [const { AtomicU64::new(0) }; 2] }; 5],
        );
        let (mut values, mut at_peak, mut highest) = ([0u64; 5], [0; 5], 0);
        for step in 0..20_000 {
            let random = crate::hash::mix(step + 1);
            let (index, amount) = (random as usize % 5, random >> (34 + random % 29));
            let shrinks = random & 256 == 0;
            let change = if shrinks {
                amount.min(values[index]).wrapping_neg()
            } else {
                amount
            };
            values[index] = values[index].wrapping_add(change);
            let follows = total.add(change);
            Counter(&words[index]).add(change, follows);
            at_peak = if follows.is_none() { values } else { at_peak };
            highest = highest.max(values.iter().sum());
            assert_eq!(
                words.each_ref().map(|it| Counter(it).at(total.epoch())),
                at_peak
            );
            assert!(at_peak.iter().sum::<u64>() >= highest - highest / 256);
        }
        assert!(Epoch::of_total(VALUE).0 < 1 << (64 - VALUE_BITS));
    }
}
