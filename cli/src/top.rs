//! `spanlock top`.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};
use spanlock_report::rank::{self, Grouping, Row};
use spanlock_report::{Profile, views};

use crate::load::{self, Selection};
use crate::output::{self, Rows};

#[derive(clap::Args)]
pub struct Top {
    /// The profile. Of a directory or a service it is `mutex`, unless --kind says otherwise
    source: PathBuf,
    /// What a row is of
    #[arg(long, value_enum, default_value = "function", ignore_case = true)]
    by: By,
    /// Sort by the value of all the stacks that a function is on, so that callers show
    #[arg(long)]
    cum: bool,
    #[command(flatten)]
    rows: Rows,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Function,
    Line,
    Lock,
}

impl Top {
    pub fn run(self) -> Result<ExitCode> {
        let profile = self.selection.load(&self.source, load::kind("mutex"))?;
        self.selection.finish()?;
        let most = self.rows.most();
        let mut rows = match self.by {
            By::Function => rank::functions(&profile, Grouping::Function),
            By::Line => rank::functions(&profile, Grouping::Line),
            By::Lock => Vec::new(),
        };
        if self.cum {
            rows.sort_by_key(|row| Reverse(row.cumulative.unsigned_abs()));
        }
        if self.rows.json {
            let mut object = output::describe(&profile);
            object["rows"] = match self.by {
                By::Lock => locks(&profile).take(most).collect(),
                _ => rows.iter().take(most).map(row).collect(),
            };
            output::print_json(&object)?;
        } else {
            rows.retain(|row| self.cum || row.flat != 0);
            let table = match self.by {
                By::Lock => views::locks(&profile, &profile, None, most),
                _ => views::top(&profile, &rows, most),
            };
            output::print(&format!(
                "{}{table}{}",
                output::heading(&profile.headline()),
                output::notes(&profile)
            ))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn row(row: &Row) -> Value {
    let mut object = output::function(row.site.function, row.site.source);
    (object["flat"], object["cum"]) = (row.flat.into(), row.cumulative.into());
    object["count"] = row.count.into();
    object
}

fn locks(profile: &Profile) -> impl Iterator<Item = Value> {
    let rows = rank::locks(profile).into_iter();
    rows.map(|it| json!({"lock": it.lock, "total": it.total, "count": it.count, "top": it.top.as_ref().map(row)}))
}
