//! A profile added up by function, by line, by lock or by stack, the heaviest first.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::profile::{FrameId, FunctionId, Profile, Sample, Source};
use crate::role::Role;

/// A function, and a line in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site<'a> {
    /// Its name.
    pub function: &'a str,
    /// If there is debug info.
    pub source: Option<&'a Source>,
}

/// A function or a line, and what is charged to it.
#[derive(Debug)]
pub struct Row<'a> {
    /// For a whole function, with the line of its heaviest stack.
    pub site: Site<'a>,
    /// The value of the stacks whose leaf it is.
    pub flat: i64,
    /// The value of all the stacks that it is on.
    pub cumulative: i64,
    /// The waits, blocks or samples in `flat`.
    pub count: i64,
    /// The lock of its heaviest stack.
    pub lock: Option<&'a str>,
    /// On that stack, the program's own code that led to it, if it is not the program's own.
    pub caller: Option<Site<'a>>,
}

/// The locks of one name, and what is charged to them.
#[derive(Debug)]
pub struct LockRow<'a> {
    /// The name.
    pub lock: &'a str,
    /// The sum of their values.
    pub total: i64,
    /// The waits in that.
    pub count: i64,
    /// The function with the largest flat value. It is a frame in brackets only if there is no other.
    pub top: Option<Row<'a>>,
}

/// A stack without its plumbing, leaf first.
#[derive(Debug)]
pub struct Stack<'a> {
    /// Its frames.
    pub sites: Vec<Site<'a>>,
    /// The name of its lock.
    pub lock: Option<&'a str>,
    /// What is charged to it.
    pub value: i64,
}

/// What a row is of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grouping {
    /// All of a function's lines together.
    Function,
    /// Each line apart.
    Line,
}

#[derive(Clone, Copy, Default)]
struct Sums<'a> {
    flat: i64,
    cumulative: i64,
    count: i64,
    /// One more than the index of the last sample that it was on, so that recursion counts once.
    seen: usize,
    /// A stack of which it is the leaf outweighs any other.
    heaviest: Option<((bool, u64), &'a Sample, FrameId)>,
}

fn site(profile: &Profile, frame: FrameId) -> Site<'_> {
    let frame = &profile[frame];
    Site {
        function: &profile[frame.function],
        source: frame.source.as_ref(),
    }
}

fn row<'a>(profile: &'a Profile, sums: &Sums<'a>) -> Option<Row<'a>> {
    let (_, sample, frame) = sums.heaviest?;
    let mut callers = profile.frames_of(sample).skip_while(|&it| it != frame);
    let own = callers.find(|&it| profile.role(profile[it].function) == Role::Own);
    Some(Row {
        site: site(profile, frame),
        flat: sums.flat,
        cumulative: sums.cumulative,
        count: sums.count,
        lock: sample.lock.map(|lock| profile.lock_name(Some(lock))),
        caller: own
            .filter(|&own| own != frame)
            .map(|own| site(profile, own)),
    })
}

impl<'a> Sums<'a> {
    fn add(&mut self, sample: &'a Sample, frame: FrameId, is_leaf: bool) {
        self.cumulative = self.cumulative.saturating_add(sample.value);
        if is_leaf {
            self.flat = self.flat.saturating_add(sample.value);
            self.count = self.count.saturating_add(sample.count);
        }
        let weight = (is_leaf, sample.value.unsigned_abs());
        if self.heaviest.is_none_or(|(most, ..)| weight > most) {
            self.heaviest = Some((weight, sample, frame));
        }
    }
}

/// Every function or line that is on a stack, by its flat value and then by its cumulative one.
pub fn functions(profile: &Profile, grouping: Grouping) -> Vec<Row<'_>> {
    let mut all = vec![Sums::default(); profile.frames.items.len()];
    for (number, sample) in (1..).zip(&profile.samples) {
        for (depth, frame) in profile.frames_of(sample).enumerate() {
            let sums = match grouping {
                Grouping::Function => &mut all[profile[frame].function.0 as usize],
                Grouping::Line => &mut all[frame.0 as usize],
            };
            if std::mem::replace(&mut sums.seen, number) != number {
                sums.add(sample, frame, depth == 0);
            }
        }
    }
    let mut rows = Vec::from_iter(all.iter().filter_map(|sums| row(profile, sums)));
    rows.sort_by_key(|row| {
        (
            Reverse([row.flat, row.cumulative].map(i64::unsigned_abs)),
            row.site.function,
        )
    });
    rows
}

/// The locks, by their names.
pub fn locks(profile: &Profile) -> Vec<LockRow<'_>> {
    let mut by_lock = HashMap::<_, (i64, i64, HashMap<FunctionId, Sums>)>::new();
    for sample in &profile.samples {
        let (total, count, leaves) = by_lock.entry(sample.lock).or_default();
        (*total, *count) = (
            total.saturating_add(sample.value),
            count.saturating_add(sample.count),
        );
        if let Some(leaf) = profile.frames_of(sample).next() {
            (leaves.entry(profile[leaf].function).or_default()).add(sample, leaf, true);
        }
    }
    let mut rows = Vec::from_iter(by_lock.into_iter().map(|(lock, (total, count, leaves))| {
        let top = leaves
            .iter()
            .max_by_key(|&(&id, sums)| (profile.role(id) != Role::Synthetic, sums.flat, id));
        let (lock, top) = (
            profile.lock_name(lock),
            top.and_then(|(_, sums)| row(profile, sums)),
        );
        LockRow {
            lock,
            total,
            count,
            top,
        }
    }));
    rows.sort_by_key(|row| (Reverse(row.total), row.lock));
    rows
}

/// The `most` heaviest stacks.
pub fn stacks(profile: &Profile, most: usize) -> Vec<Stack<'_>> {
    let mut sums = HashMap::new();
    for (index, sample) in profile.samples.iter().enumerate() {
        let (sum, _) = sums
            .entry((sample.lock, profile.stack_of(sample)))
            .or_insert((0i64, index));
        *sum = sum.saturating_add(sample.value);
    }
    let mut sums = Vec::from_iter(sums.into_values());
    sums.sort_unstable_by_key(|&(sum, index)| (Reverse(sum), index));
    Vec::from_iter(sums.into_iter().take(most).map(|(value, index)| {
        let sample = &profile.samples[index];
        Stack {
            sites: profile
                .folded(sample)
                .map(|frame| site(profile, frame))
                .collect(),
            lock: sample.lock.map(|lock| profile.lock_name(Some(lock))),
            value,
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::example::{MS, mutex, shop};
    use crate::profile::Filter;

    #[test]
    fn a_function_counts_once_on_a_stack_and_a_dependency_has_its_caller() {
        let profile = shop();
        let rows = functions(&profile, Grouping::Function);
        let figures = rows
            .iter()
            .map(|it| (it.site.function, it.flat / MS, it.cumulative / MS));
        let expected = [
            ("[handoff]", 600, 600),
            ("app::sort", 600, 600),
            ("logger::print", 300, 300),
            ("app::main", 0, 900),
        ];
        assert_eq!(Vec::from_iter(figures.take(4)), expected);
        assert_eq!(
            (rows[1].lock, rows[1].count, rows[1].caller),
            (Some("prices"), 2, None)
        );
        assert_eq!(rows[2].caller.unwrap().function, "app::audit");
        let lines = functions(&profile, Grouping::Line);
        assert_eq!(
            lines
                .iter()
                .filter(|it| it.site.function == "app::sort")
                .count(),
            2
        );
    }

    #[test]
    fn a_locks_top_holder_is_no_frame_in_brackets() {
        let profile = shop();
        let rows = locks(&profile);
        let figures = rows.iter().map(|it| {
            (
                it.lock,
                it.total / MS,
                it.top.as_ref().unwrap().site.function,
            )
        });
        let expected = [
            ("prices", 1100, "app::sort"),
            ("log", 300, "logger::print"),
            ("(unnamed)", 100, "app::sort"),
        ];
        assert_eq!(Vec::from_iter(figures), expected);
    }

    #[test]
    fn a_filter_takes_a_whole_lock_and_a_part_of_any_function() {
        let total = |lock: Option<&str>, function: Option<&str>| {
            let mut profile = shop();
            profile.apply(&Filter {
                lock: lock.map(Into::into),
                function: function.map(Into::into),
            });
            profile.total() / MS
        };
        assert_eq!(
            [total(Some("price"), None), total(Some("(unnamed)"), None)],
            [0, 100]
        );
        assert_eq!(
            [
                total(None, Some("main")),
                total(Some("prices"), Some("main"))
            ],
            [900, 500]
        );
    }

    #[test]
    fn plumbing_is_folded_apart_from_the_ends_of_a_run_at_the_leaf() {
        let profile = mutex(&[
            (
                "",
                "std::a::leaf;std::b::inner;tokio::c::called;app::f;tokio::d::poll;app::g;std::e::start",
                3,
            ),
            ("", "std::a::a;std::a::b;std::a::c;std::a::d;std::a::e", 2),
            ("", "", 1),
        ]);
        let names =
            |stack: &Stack| Vec::from_iter(stack.sites.iter().map(|it| it.function)).join(";");
        let expected = [
            "std::a::leaf;tokio::c::called;app::f;app::g",
            "std::a::a;std::a::b;std::a::c;std::a::d",
            "",
        ];
        assert_eq!(
            Vec::from_iter(stacks(&profile, 9).iter().map(names)),
            expected
        );
    }
}
