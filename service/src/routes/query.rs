//! The parameters of a profile's URL.

use std::time::Duration;

use spanlock_report::Filter;

use crate::limits;

#[derive(Clone, Copy)]
pub(super) enum Format {
    Pprof,
    Text,
    /// `debug=2`: every stack where Go gives that, and otherwise the same as `Text`.
    FullText,
    /// The heaviest stacks, as `Profile` displays them.
    Summary,
    FlameGraph {
        all_frames: bool,
    },
}

pub(super) struct Query {
    /// How long to watch. Without it, the profile covers the life of the process.
    pub window: Option<Duration>,
    pub format: Format,
    pub filter: Filter,
}

impl Query {
    /// As in Go, the first of a repeated parameter counts, an empty one is absent, and unknown
    /// ones are ignored: scrapers send `gc`, and a flame graph's script reads `s`.
    pub fn parse(query: &str) -> Result<Self, String> {
        let value = |name: &str| {
            let mut pairs = form_urlencoded::parse(query.as_bytes());
            let (_, value) = pairs.find(|(key, _)| key == name)?;
            (!value.is_empty()).then_some(value)
        };
        let window = value("seconds").map(|text| window(&text)).transpose()?;
        let debug = value("debug")
            .map_or(Ok(0), |text| text.parse::<u32>())
            .map_err(|_| "debug must be a number: debug=1 gives text")?;
        let all_frames = value("frames").is_some_and(|frames| frames == "all");
        let format = match (value("format").as_deref(), debug) {
            (None, 0) => Format::Pprof,
            (None, _) if window.is_some() => return Err("give seconds or debug, not both".into()),
            (None, 2) => Format::FullText,
            (None, _) => Format::Text,
            (Some("svg"), 0) => Format::FlameGraph { all_frames },
            (Some("text"), 0) => Format::Summary,
            (Some("svg" | "text"), _) => return Err("give format or debug, not both".into()),
            (Some(_), _) => return Err("format must be svg or text; leave it out for pprof".into()),
        };
        let [lock, function] = ["lock", "function"].map(|name| value(name).map(String::from));
        let filter = Filter { lock, function };
        Ok(Self {
            window,
            format,
            filter,
        })
    }
}

fn window(seconds: &str) -> Result<Duration, String> {
    match seconds.parse() {
        Ok(seconds @ 1..=limits::SECONDS) => Ok(Duration::from_secs(seconds)),
        _ => Err(format!(
            "seconds must be a positive integer, at most {}",
            limits::SECONDS
        )),
    }
}
