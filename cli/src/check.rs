//! `spanlock check`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use spanlock_base::settings::parse;
use spanlock_report::{Unit, views};

use crate::load::{self, Selection};
use crate::output;

const STACKS_TO_BLAME: usize = 5;

#[derive(clap::Args)]
pub struct Check {
    /// The profile. Of a directory or a service it is `mutex` for a time and `peak` for a size, unless
    /// --kind says otherwise
    source: PathBuf,
    /// The most that its total may be, such as 100ms or 64MiB
    #[arg(long, value_name = "BUDGET", allow_hyphen_values = true)]
    max: String,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Budget {
    Nanoseconds(i64),
    Bytes(i64),
    /// Of bytes or of things. Only zero is a time too.
    Number(i64),
}

impl Budget {
    fn parse(text: &str) -> Result<Self> {
        let text = parse::unquoted(text);
        let signed = |value: Option<u64>| value.and_then(|it| i64::try_from(it).ok());
        Ok(
            match (signed(parse::time(text)), signed(parse::size(text))) {
                (None, Some(number)) if !text.ends_with(char::is_alphabetic) => {
                    Self::Number(number)
                }
                (None, Some(bytes)) => Self::Bytes(bytes),
                (Some(nanos), None) if !text.is_empty() => Self::Nanoseconds(nanos),
                (Some(_), Some(bytes)) if text.ends_with('M') => Self::Bytes(bytes),
                (Some(_), Some(_)) => bail!("--max {text} is ambiguous: write ms, min or MiB"),
                _ => bail!("--max {text} is not a time such as 100ms, or a size such as 64MiB"),
            },
        )
    }

    fn in_unit(self, unit: &Unit) -> Option<i64> {
        match (self, unit) {
            (Self::Nanoseconds(most), Unit::Nanoseconds)
            | (Self::Bytes(most), Unit::Bytes)
            | (Self::Number(most), Unit::Bytes | Unit::Other(_))
            | (Self::Number(most @ 0), _) => Some(most),
            _ => None,
        }
    }
}

impl Check {
    pub fn run(self) -> Result<ExitCode> {
        let budget = Budget::parse(&self.max)?;
        let usual = if let Budget::Bytes(_) = budget {
            "peak"
        } else {
            "mutex"
        };
        let profile = self.selection.load(&self.source, load::kind(usual))?;
        self.selection.finish()?;
        let most = budget.in_unit(&profile.unit).ok_or_else(|| {
            let (name, unit) = (profile.name(), &profile.unit);
            let wanted = match unit {
                Unit::Nanoseconds => "a time, such as 100ms",
                Unit::Bytes => "a size, such as 64MiB",
                Unit::Other(_) => "a plain number",
            };
            anyhow!(
                "--max {} does not suit a profile of {name}: give {wanted}",
                self.max
            )
        })?;
        let is_over = profile.total() > most;
        let verdict = if is_over { "over" } else { "within" };
        let mut text = output::heading(&format!(
            "{verdict} the budget of {}: {}",
            profile.unit.show(most),
            profile.headline()
        ));
        text += &output::notes(&profile);
        if is_over {
            text += &views::stacks(&profile, STACKS_TO_BLAME);
        }
        output::print(&text)?;
        Ok(ExitCode::from(u8::from(is_over)))
    }
}

#[test]
fn a_budget_is_read_as_people_type_it_or_refused() {
    use Budget::*;
    for (text, expected) in [
        ("100ms", Some(Nanoseconds(100_000_000))),
        (" '1.5 S' ", Some(Nanoseconds(1_500_000_000))),
        ("1m30s", Some(Nanoseconds(90_000_000_000))),
        ("64 mb", Some(Bytes(64 << 20))),
        ("64M", Some(Bytes(64 << 20))),
        ("1_000", Some(Number(1000))),
    ] {
        assert_eq!(Budget::parse(text).ok(), expected, "{text}");
    }
    for text in ["100m", "", "-1s", "1,5s", "fast", "99999999999TiB"] {
        assert!(Budget::parse(text).is_err(), "{text}");
    }
    assert_eq!(
        [0, 5].map(|it| Number(it).in_unit(&Unit::Nanoseconds)),
        [Some(0), None]
    );
}
