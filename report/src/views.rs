//! The tables that people see.

use std::collections::BTreeMap;

use spanlock_profiler::export::Tail;

use crate::diff::Change;
use crate::profile::Profile;
use crate::rank::{self, Grouping, LockRow, Row};
use crate::table::{Cell, Link, Table};
use crate::text::{Unit, grouped, printable, share};

fn table<T>(items: &[T], most: usize, row: impl Fn(&T) -> Vec<Cell>) -> Table {
    let more = items.len().saturating_sub(most);
    Table {
        rows: items.iter().take(most).map(row).collect(),
        footer: (more > 0).then(|| format!("and {} more", grouped(more as i64))),
    }
}

fn percent(part: i64, whole: i64) -> Cell {
    let bar = Some(share(part, whole));
    Cell {
        bar,
        ..Cell::figure("share", format!("{:.1}%", 100.0 * share(part, whole)))
    }
}

fn link(profile: &Profile, key: &'static str, name: &str) -> Option<Link> {
    let (kind, name) = (profile.name().to_owned(), name.to_owned());
    Some(Link { kind, key, name })
}

fn function(heading: &'static str, profile: &Profile, row: &Row) -> Cell {
    let caller = row.caller.map(|site| {
        let place = site.source.map(|source| format!(" at {source}"));
        format!("from {}{}", site.function, place.unwrap_or_default())
    });
    Cell {
        details: row
            .site
            .source
            .map(ToString::to_string)
            .into_iter()
            .chain(caller)
            .collect(),
        link: link(profile, "function", row.site.function),
        ..Cell::name(heading, row.site.function)
    }
}

/// Some `rows` of a profile, with their flat and their cumulative values.
pub fn top(profile: &Profile, rows: &[Row], most: usize) -> Table {
    let (weight, show) = (profile.weight(), |value| profile.unit.show(value));
    table(rows, most, |row| {
        vec![
            Cell::figure("flat", show(row.flat)),
            percent(row.flat, weight),
            Cell::figure("cum", show(row.cumulative)),
            function("function", profile, row),
        ]
    })
}

/// The functions at the leaves, in short: each with its count and its lock.
pub fn leaves(profile: &Profile, most: usize) -> Table {
    let mut rows = rank::functions(profile, Grouping::Function);
    rows.retain(|row| row.flat != 0);
    let weight = profile.weight();
    let heading = match profile.unit {
        Unit::Nanoseconds => "time",
        Unit::Bytes => "size",
        Unit::Other(_) => "total",
    };
    table(&rows, most, |row| {
        let mut cells = vec![
            Cell::figure(heading, profile.unit.show(row.flat)),
            percent(row.flat, weight),
        ];
        cells.extend(
            profile
                .counted
                .map(|noun| Cell::figure(noun, grouped(row.count))),
        );
        cells.extend(
            profile
                .has_locks()
                .then(|| Cell::name("lock", row.lock.unwrap_or("-"))),
        );
        cells.push(function("function", profile, row));
        cells
    })
}

/// The locks by the time waited for them. Each has its top function in `blamed`, which may be the same
/// profile, and its p99 and its longest wait if there are `tails`.
pub fn locks(
    waits: &Profile,
    blamed: &Profile,
    tails: Option<&BTreeMap<&str, Tail>>,
    most: usize,
) -> Table {
    let (weight, blame) = (waits.weight(), rank::locks(blamed));
    let heading = if blamed.name() == "mutex" {
        "top holder"
    } else {
        "top function"
    };
    table(
        &rank::locks(waits),
        most,
        |&LockRow {
             lock, total, count, ..
         }| {
            let top = blame
                .iter()
                .find(|it| it.lock == lock)
                .and_then(|it| it.top.as_ref());
            // A lock that was never released has no holder's stack yet.
            let graph = if top.is_some() { blamed } else { waits };
            let mut cells = vec![
                Cell {
                    link: link(graph, "lock", lock),
                    ..Cell::name("lock", lock)
                },
                Cell::figure(
                    if waits.unit == Unit::Nanoseconds {
                        "waited"
                    } else {
                        "total"
                    },
                    waits.unit.show(total),
                ),
                percent(total, weight),
            ];
            cells.extend(waits.counted.map(|noun| Cell::figure(noun, grouped(count))));
            if let Some(tail) = tails.map(|tails| tails.get(lock)) {
                let times = [
                    ("p99", tail.map(|it| it.p99)),
                    ("longest", tail.map(|it| it.longest)),
                ];
                cells.extend(times.map(|(name, time)| {
                    Cell::figure(name, time.map_or("-".into(), |it| format!("{it:.2?}")))
                }));
            }
            cells.push(top.map_or_else(
                || Cell::name(heading, "-"),
                |top| function(heading, blamed, top),
            ));
            cells
        },
    )
}

/// A change with its sign.
pub fn signed(unit: &Unit, growth: i64) -> String {
    format!("{}{}", if growth > 0 { "+" } else { "" }, unit.show(growth))
}

/// What grew and what shrank.
pub fn changes(unit: &Unit, changes: &[Change], most: usize) -> Table {
    table(changes, most, |change| {
        let details = Vec::from_iter(change.source.map(ToString::to_string));
        vec![
            Cell::figure("change", signed(unit, change.growth())),
            Cell::figure("before", unit.show(change.before)),
            Cell::figure("after", unit.show(change.after)),
            Cell {
                details,
                ..Cell::name("function", change.function)
            },
        ]
    })
}

/// The heaviest stacks as text, each with the innermost of its frames.
pub fn stacks(profile: &Profile, most: usize) -> String {
    const FRAMES: usize = 8;
    let (mut text, weight) = (String::new(), profile.weight());
    for stack in rank::stacks(profile, most).iter().filter(|it| it.value > 0) {
        text += &format!(
            "\n{:5.1}%  {}",
            100.0 * share(stack.value, weight),
            profile.unit.show(stack.value)
        );
        text.extend(stack.lock.map(|lock| format!(", lock {lock:?}")));
        for site in stack.sites.iter().take(FRAMES) {
            text += &format!("\n        {}", printable(site.function));
            text.extend(
                site.source
                    .map(|it| format!("  at {}", printable(&it.to_string()))),
            );
        }
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::example::{mutex, shop};
    use crate::table::Links;

    #[test]
    fn the_table_of_locks_is_aligned_and_says_what_it_leaves_out() {
        let [p99, longest] = [20, 31].map(Duration::from_millis);
        let tails = BTreeMap::from([("prices", Tail { p99, longest })]);
        let expected = "
  lock      waited  share  waits      p99  longest  top holder
  prices     1.10s  73.3%      2  20.00ms  31.00ms  app::sort  /app/src/main.rs:1
  log     300.00ms  20.0%      1        -        -  logger::print  from app::audit at /app/src/main.rs:3
  and 1 more
";
        assert_eq!(
            locks(&shop(), &shop(), Some(&tails), 2).to_string(),
            expected[1..]
        );
    }

    #[test]
    fn a_hostile_name_is_text_in_a_cell_and_in_a_link() {
        let profile = mutex(&[("\"><b>&x=\n", "<i>\x1b", 1)]);
        let table = locks(&profile, &profile, None, 9);
        let routes = table.html(Links::Routes);
        assert!(
            routes.contains("href=\"pprof/mutex?format=svg&amp;lock=%22%3E%3Cb%3E%26x%3D%0A\""),
            "{routes}"
        );
        for html in [routes, table.html(Links::SamePage)] {
            assert!(
                !html.contains("<b>") && !html.contains("<i>\x1b") && html.contains("&lt;b&gt;"),
                "{html}"
            );
        }
        assert_eq!(table.to_string().matches(char::is_control).count(), 2);
    }
}
