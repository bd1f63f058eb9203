//! Merges stacks into the boxes of a flame graph.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::profile::{FunctionId, LockId, Profile};

/// They bound a large profile's page. The widest boxes are made first.
const MOST_BOXES: usize = 2500;
const NARROWEST: f64 = 0.0002;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Label {
    All,
    Lock(Option<LockId>),
    Function(FunctionId),
}

pub(super) struct Node {
    pub(super) label: Label,
    pub(super) depth: usize,
    /// The sum of the values to its left.
    pub(super) start: i64,
    pub(super) value: i64,
}

struct Path<'a> {
    lock: Option<LockId>,
    /// Leaf first.
    functions: &'a [FunctionId],
    value: i64,
}

/// The boxes with the callers first, and those with the leaves first. Values below one have none.
pub(super) fn both_ways(profile: &Profile, all_frames: bool) -> [Vec<Node>; 2] {
    let samples = || profile.samples.iter().filter(|sample| sample.value > 0);
    let mut functions = Vec::new();
    let ranges = Vec::from_iter(samples().map(|sample| {
        let start = functions.len();
        match all_frames {
            true => functions.extend(profile.functions_of(sample)),
            false => functions.extend(profile.folded(sample).map(|it| profile[it].function)),
        }
        start..functions.len()
    }));
    let paths = samples().zip(ranges).map(|(sample, range)| Path {
        lock: sample.lock,
        functions: &functions[range],
        value: sample.value,
    });
    let (mut paths, by_lock) = (Vec::from_iter(paths), profile.has_locks());
    [false, true].map(|leaf_first| {
        lay_out(&mut paths, |path, depth| {
            let Some(index) = depth.checked_sub(by_lock.into()) else {
                return Some(Label::Lock(path.lock));
            };
            let mut functions = path.functions.iter().copied();
            if leaf_first {
                functions.nth(index)
            } else {
                functions.nth_back(index)
            }
            .map(Label::Function)
        })
    })
}

fn sum(paths: &[Path]) -> i64 {
    paths
        .iter()
        .fold(0, |sum, path| sum.saturating_add(path.value))
}

/// `below` says what a path has under the box at a depth. Heavier boxes are further left.
fn lay_out(paths: &mut [Path], below: impl Fn(&Path, usize) -> Option<Label>) -> Vec<Node> {
    let total = sum(paths);
    let mut nodes = Vec::new();
    let mut waiting = BinaryHeap::from([(total, Reverse(0), 0, Label::All, (0, paths.len()))]);
    while nodes.len() < MOST_BOXES
        && let Some((value, Reverse(depth), mut start, label, (first, end))) = waiting.pop()
        && value as f64 > total as f64 * NARROWEST
    {
        nodes.push(Node {
            label,
            depth,
            start,
            value,
        });
        paths[first..end].sort_unstable_by_key(|path| below(path, depth));
        let mut at = first;
        let groups = paths[first..end].chunk_by(|a, b| below(a, depth) == below(b, depth));
        let mut children = Vec::from_iter(groups.filter_map(|group| {
            at += group.len();
            Some((
                Reverse(sum(group)),
                below(&group[0], depth)?,
                (at - group.len(), at),
            ))
        }));
        children.sort_unstable();
        for (Reverse(value), label, range) in children {
            waiting.push((value, Reverse(depth + 1), start, label, range));
            start = start.saturating_add(value);
        }
    }
    nodes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::example::{MS, mutex};

    #[test]
    fn boxes_lie_under_their_parents_with_the_heaviest_on_the_left() {
        let profile = mutex(&[
            ("", "c;a", 1),
            ("", "b;a", 2),
            ("", "a", 4),
            ("", "b;d", 8),
            ("", "e", -5),
        ]);
        let [callers, leaves] = both_ways(&profile, false).map(|nodes| {
            let name = |label| {
                if let Label::Function(id) = label {
                    &profile[id]
                } else {
                    "all"
                }
            };
            Vec::from_iter(
                nodes
                    .iter()
                    .map(|it| (name(it.label), it.depth, it.start / MS, it.value / MS)),
            )
        });
        assert_eq!(
            callers,
            [
                ("all", 0, 0, 15),
                ("d", 1, 0, 8),
                ("b", 2, 0, 8),
                ("a", 1, 8, 7),
                ("b", 2, 8, 2),
                ("c", 2, 10, 1)
            ]
        );
        assert_eq!(
            leaves[1..5],
            [
                ("b", 1, 0, 10),
                ("d", 2, 0, 8),
                ("a", 1, 10, 4),
                ("a", 2, 8, 2)
            ]
        );
    }

    #[test]
    fn a_huge_profile_keeps_its_widest_boxes() {
        let stacks = Vec::from_iter((1..4000).map(|index| (format!("f{index};app::main"), index)));
        let profile = mutex(&Vec::from_iter(
            stacks.iter().map(|(stack, time)| ("", &**stack, *time)),
        ));
        let [nodes, _] = both_ways(&profile, false);
        assert!(nodes.len() <= MOST_BOXES && nodes.len() > 2000);
        assert_eq!(
            [nodes[1].value, nodes[2].value],
            [profile.total(), 3999 * MS]
        );
    }
}
