//! How a result measures against a goal.

use crate::goal::{Goal, Over};
use crate::results::{Row, Unit};
use crate::stats::{self, Estimate};

/// The contender that the goals are about.
pub const SUBJECT: &str = "spanlock";

#[derive(Debug)]
pub struct Outcome {
    pub measured: Estimate,
    /// `None` for a ratio.
    pub unit: Option<Unit>,
    pub met: bool,
    /// The peer and the row that set the figure, where there was a choice.
    pub set_by: String,
    /// Some of the goal's workloads or peers were not measured.
    pub partial: bool,
}

/// What one row says about a goal.
struct Term<'a> {
    row: usize,
    peer: Option<&'a str>,
    /// For each round, spanlock's sample, divided by the peer's if there is one.
    values: Vec<f64>,
}

/// `None` if nothing that the goal is about was measured.
pub fn judge(goal: &Goal, rows: &[Row]) -> Option<Outcome> {
    let terms = terms(goal, rows);
    let unit = rows[terms.first()?.row].metric(&goal.metric)?.unit;
    // The figure is the least favourable of these: the best peer, or the worst row.
    let candidates: Vec<&[Term<'_>]> = match goal.over {
        Over::Mean => terms.chunk_by(|a, b| a.peer == b.peer).collect(),
        Over::Worst => terms.chunks(1).collect(),
    };
    let least_favourable = |median: &mut dyn FnMut(&Term<'_>) -> f64| {
        let figures = (candidates.iter())
            .map(|&terms| (stats::geometric_mean(terms.iter().map(&mut *median)), terms));
        let worst = figures.max_by(|(a, _), (b, _)| match goal.is_ceiling() {
            true => a.total_cmp(b),
            false => b.total_cmp(a),
        });
        worst.expect("there is a term")
    };
    let measured = match &terms[..] {
        [only] => stats::median(&only.values),
        _ => stats::bootstrap(|draw| {
            least_favourable(&mut |term| draw.median(&term.values, term.row)).0
        }),
    };

    let (_, deciding) = least_favourable(&mut |term| stats::median(&term.values).value);
    let several_rows = terms.iter().any(|term| term.row != terms[0].row);
    let row = (goal.over == Over::Worst && several_rows).then(|| rows[deciding[0].row].label());
    let peer = deciding[0].peer.filter(|_| goal.against.len() > 1);
    let set_by = Vec::from_iter(row.as_deref().into_iter().chain(peer)).join(", ");

    let is_measured = |name: &String| rows.iter().any(|row| row.workload == *name);
    let own_rows = rows.iter().filter(|r| goal.workloads.contains(&r.workload));
    Some(Outcome {
        measured,
        unit: goal.against.is_empty().then_some(unit),
        met: match goal.is_ceiling() {
            true => measured.value <= goal.limit(),
            false => measured.value >= goal.limit(),
        },
        set_by,
        partial: !goal.workloads.iter().all(is_measured)
            || terms.len() < own_rows.count() * goal.against.len().max(1),
    })
}

/// One for each peer and row that was measured, a peer's together.
fn terms<'a>(goal: &'a Goal, rows: &'a [Row]) -> Vec<Term<'a>> {
    let peers = match goal.against.is_empty() {
        true => vec![None],
        false => goal
            .against
            .iter()
            .map(|peer| Some(peer.as_str()))
            .collect(),
    };
    let term = |peer: Option<&'a str>, index: usize| {
        let row = Some(&rows[index]).filter(|row| goal.workloads.contains(&row.workload))?;
        let ours = row.samples(SUBJECT, &goal.metric)?;
        let values = match peer {
            Some(peer) => stats::round_ratios((ours, row.samples(peer, &goal.metric)?)),
            None => ours.to_vec(),
        };
        Some(Term {
            row: index,
            peer,
            values,
        })
    };
    (peers.into_iter())
        .flat_map(|peer| (0..rows.len()).filter_map(move |index| term(peer, index)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `a` is the better peer over both rows, and `b` in the second.
    fn judge(goal: &str) -> Option<Outcome> {
        let row = |workload, times: [f64; 3]| {
            let series = [SUBJECT, "a", "b"].into_iter().zip(times);
            let series = series.map(|(contender, time)| {
                serde_json::json!({ "contender": contender, "samples": { "time": [time] } })
            });
            serde_json::from_value(serde_json::json!({
                "suite": "", "group": "", "workload": workload, "about": "",
                "metrics": [{ "name": "time", "unit": "ns" }], "series": Vec::from_iter(series),
            }))
            .unwrap()
        };
        let rows = [row("one", [10., 10., 160.]), row("two", [20., 80., 10.])];
        let goal: Goal = toml::from_str(&format!("about = ''\nmetric = 'time'\n{goal}")).unwrap();
        super::judge(&goal, &rows)
    }

    fn summary(goal: &str) -> String {
        let outcome = judge(&format!("workloads = ['one', 'two']\n{goal}")).unwrap();
        assert!(!outcome.partial);
        let Outcome { met, set_by, .. } = outcome;
        format!("{:.2} {met} {set_by}", outcome.measured.value)
    }

    #[test]
    fn a_mean_is_against_the_peer_that_is_best_overall() {
        assert_eq!(
            summary("against = ['a', 'b']\nat_most = 0.6"),
            "0.50 true a"
        );
    }

    #[test]
    fn the_worst_row_is_against_its_own_best_peer() {
        let worst = "against = ['a', 'b']\nover = 'worst'";
        assert_eq!(
            summary(&format!("{worst}\nat_most = 1.25")),
            "2.00 false two, b"
        );
        assert_eq!(
            summary(&format!("{worst}\nat_least = 0.05")),
            "0.06 true one, b"
        );
    }

    #[test]
    fn without_peers_the_figure_is_the_metric_itself() {
        assert_eq!(summary("over = 'worst'\nat_most = 20"), "20.00 true two");
    }

    #[test]
    fn a_goal_that_was_not_measured_in_full_says_so() {
        let partial = |goal| judge(&format!("at_most = 1\n{goal}")).map(|o| o.partial);
        assert_eq!(partial("workloads = ['one', 'six']"), Some(true));
        assert_eq!(
            partial("workloads = ['one']\nagainst = ['a', 'c']"),
            Some(true)
        );
        assert_eq!(partial("workloads = ['one']\nagainst = ['c']"), None);
    }
}
