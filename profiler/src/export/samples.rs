//! A copy of the recorder's counters, by stacks of addresses that have no names yet.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, SystemTime};

use spanlock_base::clock::{self, Nanos};

/// Addresses, leaf first.
pub(super) type Stack = Box<[u64]>;

/// Scrapers tell stacks apart by address, so each synthetic frame has one, where no code can be.
pub(super) const LOST: u64 = 0x10;
pub(super) const HANDOFF: u64 = 0x20;
pub(super) const UNSAMPLED: u64 = 0x40;
pub(super) const SPINNING: u64 = 0x50;
pub(super) const TIMED_OUT: u64 = 0x60;
pub(super) const FOLDED: u64 = 0x70;
pub(super) const INHERITED: u64 = 0x80;
pub(super) const SYNTHETIC_FRAMES: [(u64, &str); 8] = [
    (INHERITED, INHERITED_FRAME),
    (FOLDED, "[smaller stacks]"),
    (LOST, "[lost]"),
    (HANDOFF, "[handoff]"),
    (crate::unwind::TRUNCATED, TRUNCATED_FRAME),
    (UNSAMPLED, "[unsampled]"),
    (SPINNING, "[spinning]"),
    (TIMED_OUT, "[timed out]"),
];

/// In a forked child's files, the outermost frame of what its parent's have too.
pub const INHERITED_FRAME: &str = "[before the fork]";

/// The outermost frame of a stack that was too deep to keep whole.
pub const TRUNCATED_FRAME: &str = "[truncated]";

/// The address of a synthetic frame whose name is made at run time. It is above all code.
#[cfg(all(native, feature = "cpu"))]
pub(super) fn address_of_name(name: &str) -> u64 {
    let mix = |hash, byte| crate::hash::mix(hash ^ u64::from(byte));
    1 << 62 | name.bytes().fold(1, mix) >> 2
}

/// One value for each sample type, and zeros after them.
pub(super) type Values = [i64; 4];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Label {
    Lock(&'static str),
    Bytes(u64),
}

pub(super) type Row = ((Stack, Option<Label>), Values);

#[derive(Clone)]
pub(super) struct Samples {
    /// No two have the same stack and label, and none is all zeros.
    pub(super) rows: Vec<Row>,
    /// The synthetic frames that only this profile has.
    pub(super) names: HashMap<u64, String>,
    /// What a reader should know about the recording.
    pub(super) comments: Vec<Cow<'static, str>>,
    /// The distance between samples, in the unit of the kind's period type.
    pub(super) period: u64,
    pub(super) taken: SystemTime,
    taken_at: Nanos,
    /// The time covered, unless that is the whole life of the process.
    pub(super) duration: Option<Duration>,
}

impl Samples {
    /// Each of `comments` is given with whether it applies.
    pub(super) fn new(rows: Vec<Row>, period: u64, comments: &[(bool, &'static str)]) -> Samples {
        let comments = comments.iter().filter(|(applies, _)| *applies);
        Samples {
            rows: merged(rows).collect(),
            names: HashMap::new(),
            comments: comments.map(|&(_, comment)| comment.into()).collect(),
            period,
            taken: SystemTime::now(),
            taken_at: clock::now(),
            duration: None,
        }
    }

    /// Only files tell what is inherited. In the process, a snapshot may be compared with one from before the fork.
    pub(super) fn without_marks(mut self) -> Samples {
        if self
            .rows
            .iter()
            .any(|((stack, _), _)| stack.ends_with(&[INHERITED]))
        {
            let plain = |((stack, label), values): Row| {
                (
                    (
                        stack.strip_suffix(&[INHERITED]).unwrap_or(&stack).into(),
                        label,
                    ),
                    values,
                )
            };
            self.rows = merged(self.rows.into_iter().map(plain)).collect();
        }
        self
    }

    pub(super) fn only(&self, keep: impl Fn(&Stack, Option<Label>) -> bool) -> Samples {
        let rows = self
            .rows
            .iter()
            .filter(|((stack, label), _)| keep(stack, *label));
        Samples {
            rows: rows.cloned().collect(),
            names: self.names.clone(),
            comments: self.comments.clone(),
            ..*self
        }
    }

    pub(super) fn since(&self, earlier: &Samples) -> Samples {
        let negated = |values: &Values| values.map(i64::saturating_neg);
        let now = self.rows.iter().map(|(key, values)| (key, *values));
        let then = earlier.rows.iter().map(|(key, old)| (key, negated(old)));
        let changes = merged(now.chain(then)).map(|(key, values)| (key.clone(), values));
        Samples {
            rows: changes.collect(),
            names: (self.names.clone().into_iter().chain(earlier.names.clone())).collect(),
            comments: self.comments.clone(),
            duration: Some(self.taken_at.since(earlier.taken_at).into()),
            ..*self
        }
    }
}

pub(super) fn add(sums: &mut [i64], values: &[i64]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum = sum.saturating_add(*value);
    }
}

/// Adds up the values that have the same key, and drops the sums that are all zeros.
pub(super) fn merged<K: Eq + Hash>(
    rows: impl IntoIterator<Item = (K, Values)>,
) -> impl Iterator<Item = (K, Values)> {
    let mut sums = HashMap::<K, Values>::new();
    for (key, values) in rows {
        add(sums.entry(key).or_default(), &values);
    }
    sums.into_iter().filter(|(_, values)| *values != [0; 4])
}

/// pprof's numbers are signed. This saturates.
pub(super) fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
