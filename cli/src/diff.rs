//! `spanlock diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use spanlock_report::{Change, Profile, views};

use crate::load::{self, Selection};
use crate::output::{self, Rows};

#[derive(clap::Args)]
pub struct Diff {
    /// The earlier profile. Of a directory or a service it is `mutex`, unless --kind says otherwise
    before: PathBuf,
    /// The later one, which may be of another build
    after: PathBuf,
    #[command(flatten)]
    rows: Rows,
    #[command(flatten)]
    selection: Selection,
}

impl Diff {
    pub fn run(self) -> Result<ExitCode> {
        let before = self.selection.load(&self.before, load::kind("mutex"))?;
        let after = self
            .selection
            .load(&self.after, before.kind.unwrap_or(load::kind("mutex")))?;
        self.selection.finish()?;
        let kinds = before.kind.zip(after.kind);
        ensure!(
            (&before.sample_type, &before.unit) == (&after.sample_type, &after.unit)
                && kinds.is_none_or(|(a, b)| a.stored_as() == b.stored_as()),
            "the profiles are of different kinds: {} and {}",
            what(&before),
            what(&after),
        );
        let (changes, most) = (spanlock_report::diff(&before, &after), self.rows.most());
        let (unit, growth) = (&after.unit, after.total().saturating_sub(before.total()));
        if self.rows.json {
            output::print_json(&json!({
                "before": output::describe(&before),
                "after": output::describe(&after),
                "change": growth,
                "rows": Value::from_iter(changes.iter().take(most).map(row)),
            }))?;
            return Ok(ExitCode::SUCCESS);
        }
        let [old, new] = [&before, &after].map(|it| unit.show(it.total()));
        let mut heading = format!(
            "{}: {old} before, {new} after: {}",
            after.name(),
            views::signed(unit, growth)
        );
        if before.total() > 0 {
            heading += &format!(" ({:+.0}%)", 100.0 * growth as f64 / before.total() as f64);
        }
        let mut text =
            output::heading(&heading) + &views::changes(unit, &changes, most).to_string();
        text += if changes.is_empty() {
            "  no function changed\n"
        } else {
            ""
        };
        output::print(&(text + &output::notes(&after)))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn what(profile: &Profile) -> String {
    format!(
        "{} ({} in {})",
        profile.name(),
        profile.sample_type,
        profile.unit.name()
    )
}

fn row(change: &Change) -> Value {
    let mut object = output::function(change.function, change.source);
    (object["before"], object["after"]) = (change.before.into(), change.after.into());
    object["change"] = change.growth().into();
    object
}
