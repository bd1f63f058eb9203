//! What a program can ask of a profile: its total, its samples, and a part of them.

use std::time::Duration;

use super::kinds::{Descriptor, Subject};
use super::samples::{Label, Samples, add};
use super::stacks::{functions, resolve};
use super::symbolized::Symbolized;

/// What people see for the lock of a sample that has none, and may filter by.
pub const UNNAMED_LOCK: &str = "(unnamed)";

/// What a profile, or one of its samples, adds up to. Figures that its kind does not have are zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Total {
    /// The waits, or the blocks that were allocated.
    pub count: u64,
    /// The time waited.
    pub time: Duration,
    /// The bytes that were allocated, freed since or not.
    pub bytes_allocated: u64,
    /// The bytes in use. It is negative if they fell between two snapshots.
    pub bytes_in_use: i64,
}

/// One stack of a profile.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// The names of its functions, leaf first.
    pub functions: Vec<String>,
    /// The lock's name, or for another library's lock, its kind.
    pub lock: Option<String>,
    /// What is charged to it.
    pub total: Total,
}

impl Total {
    fn of(kind: &Descriptor, values: &[i64]) -> Self {
        let value = |index| values.get(index).copied().unwrap_or(0);
        let [count, amount] = [0, 1].map(|index| value(index).max(0).unsigned_abs());
        let is_memory = kind.subject == Subject::Memory;
        Self {
            count,
            time: Duration::from_nanos(if is_memory { 0 } else { amount }),
            bytes_allocated: if is_memory { amount } else { 0 },
            bytes_in_use: value(3),
        }
    }
}

pub(super) fn total(kind: &Descriptor, samples: &Samples) -> Total {
    let mut sums = [0; 4];
    (samples.rows.iter()).for_each(|(_, values)| add(&mut sums, values));
    Total::of(kind, &sums)
}

pub(super) fn samples(kind: &Descriptor, profile: &Symbolized) -> Vec<Sample> {
    Vec::from_iter(profile.samples().map(|sample| Sample {
        functions: sample.frames().map(|frame| frame.function).collect(),
        lock: sample.label("lock").map(str::to_owned),
        total: Total::of(kind, sample.values()),
    }))
}

pub(super) fn of_lock(samples: &Samples, name: &str) -> Samples {
    samples.only(|_, label| match label {
        Some(Label::Lock(lock)) => lock == name,
        _ => name == UNNAMED_LOCK,
    })
}

pub(super) fn of_function(samples: &Samples, text: &str) -> Samples {
    let symbols = resolve(
        samples.rows.iter().map(|((stack, _), _)| stack),
        &samples.names,
    );
    samples.only(|stack, _| functions(&symbols, stack).any(|(name, _)| name.contains(text)))
}
