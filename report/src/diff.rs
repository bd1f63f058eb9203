//! What grew and shrank between two profiles, which may be of different builds.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::profile::{Profile, Source};
use crate::rank::{self, Grouping};

/// A function's flat value in two profiles.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Change<'a> {
    /// Its name, without what differs from build to build.
    pub function: &'a str,
    /// In the later profile, if it is there.
    pub source: Option<&'a Source>,
    /// Zero if it is new.
    pub before: i64,
    /// Zero if it is gone.
    pub after: i64,
}

impl Change<'_> {
    /// Negative if it shrank.
    pub fn growth(&self) -> i64 {
        self.after.saturating_sub(self.before)
    }
}

/// The functions whose flat value changed, the largest change first.
pub fn diff<'a>(before: &'a Profile, after: &'a Profile) -> Vec<Change<'a>> {
    let mut changes = BTreeMap::<&str, Change>::new();
    for (profile, is_after) in [(after, true), (before, false)] {
        for row in rank::functions(profile, Grouping::Function)
            .iter()
            .filter(|row| row.flat != 0)
        {
            let function = lasting_name(row.site.function);
            let change = changes.entry(function).or_default();
            (change.function, change.source) = (function, change.source.or(row.site.source));
            let sum = if is_after {
                &mut change.after
            } else {
                &mut change.before
            };
            *sum = sum.saturating_add(row.flat);
        }
    }
    let mut changes = Vec::from_iter(changes.into_values().filter(|it| it.growth() != 0));
    changes.sort_by_key(|change| Reverse(change.growth().unsigned_abs()));
    changes
}

/// Without the offset of a frame that has no name, or the suffix of a copy that a compiler made.
fn lasting_name(name: &str) -> &str {
    let numbered = [
        "+0x",
        ".llvm.",
        ".isra.",
        ".constprop.",
        ".part.",
        ".lto_priv.",
        " [clone .",
    ];
    let end = numbered.iter().filter_map(|mark| name.find(mark)).min();
    let name = &name[..end.unwrap_or(name.len())];
    name.strip_suffix(".cold").unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::example::{MS, mutex};

    #[test]
    fn functions_are_matched_whatever_their_lines_offsets_and_copies() {
        let before = mutex(&[
            ("", "app::a", 10),
            ("", "app::same", 5),
            ("", "xz+0x10", 7),
            ("", "grow.isra.0", 2),
        ]);
        let after = mutex(&[
            ("", "app::same;app::a", 5),
            ("", "xz+0x20", 7),
            ("", "grow.cold", 3),
            ("", "app::b", 40),
        ]);
        let changes = diff(&before, &after);
        let figures = changes
            .iter()
            .map(|it| (it.function, it.before / MS, it.after / MS));
        assert_eq!(
            Vec::from_iter(figures),
            [("app::b", 0, 40), ("app::a", 10, 0), ("grow", 2, 3)]
        );
    }
}
