//! Amounts and names, as people read them.

use spanlock_profiler::export;

/// What a profile's values count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Whichever unit of time the file had.
    Nanoseconds,
    /// Whichever unit of size the file had.
    Bytes,
    /// By the file's name for it, such as `count`.
    Other(String),
}

impl Unit {
    /// The unit for one of pprof's, and how many of it that is.
    pub(crate) fn of(name: &str) -> (Self, i64) {
        match name.to_lowercase().as_str() {
            "nanoseconds" | "nanosecond" | "ns" => (Self::Nanoseconds, 1),
            "microseconds" | "microsecond" | "us" => (Self::Nanoseconds, 1_000),
            "milliseconds" | "millisecond" | "ms" => (Self::Nanoseconds, 1_000_000),
            "seconds" | "second" | "s" => (Self::Nanoseconds, 1_000_000_000),
            "bytes" | "byte" | "b" => (Self::Bytes, 1),
            "kilobytes" | "kilobyte" | "kb" => (Self::Bytes, 1 << 10),
            "megabytes" | "megabyte" | "mb" => (Self::Bytes, 1 << 20),
            _ => (Self::Other(name.to_owned()), 1),
        }
    }

    /// As pprof has it.
    pub fn name(&self) -> &str {
        match self {
            Self::Nanoseconds => "nanoseconds",
            Self::Bytes => "bytes",
            Self::Other(name) => name,
        }
    }

    /// Such as `4.19s` or `12.5 MiB`.
    pub fn show(&self, value: i64) -> String {
        match self {
            Self::Nanoseconds if value != 0 => export::time(value),
            Self::Bytes => export::bytes(value),
            _ => grouped(value),
        }
    }
}

/// With commas between the thousands.
pub(crate) fn grouped(number: i64) -> String {
    match (number / 1000, number % 1000) {
        (0, _) => number.to_string(),
        (thousands, rest) => format!("{},{:03}", grouped(thousands), rest.abs()),
    }
}

pub(crate) fn share(part: i64, whole: i64) -> f64 {
    part as f64 / (whole as f64).max(1.0)
}

/// Without what could start a line, steer a terminal, reorder the text around it or spoil XML.
pub fn printable(text: &str) -> String {
    let is_unsafe = |letter: char| {
        letter.is_control()
            || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.replace(is_unsafe, "\u{fffd}")
}

/// Makes one line of text safe between tags, in HTML and in SVG.
pub fn escape(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// The same for an attribute in double quotes.
pub fn attribute(text: &str) -> String {
    escape(text).replace('"', "&quot;")
}

/// A source file without the part that only says where packages are kept, or where we are.
pub(crate) fn short_path(path: &str) -> &str {
    let here = std::env::current_dir()
        .ok()
        .filter(|it| it.parent().is_some());
    let short = export::without_cache(path);
    let inside = here.and_then(|here| {
        std::path::Path::new(short)
            .strip_prefix(here)
            .ok()?
            .to_str()
    });
    inside.unwrap_or(short)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_have_readable_units() {
        assert_eq!(Unit::Nanoseconds.show(4_191_998_133), "4.19s");
        assert_eq!(Unit::Bytes.show(-3 << 19), "-1.5 MiB");
        assert_eq!(Unit::of("count").0.show(-1_002_030), "-1,002,030");
        assert_eq!(Unit::of("Microseconds"), (Unit::Nanoseconds, 1000));
    }

    #[test]
    fn any_name_stays_one_line_of_text() {
        assert_eq!(
            attribute("<b a=\"&\">\n\x1b]]>"),
            "&lt;b a=&quot;&amp;&quot;&gt;\u{fffd}\u{fffd}]]&gt;"
        );
    }

    #[test]
    fn a_package_is_named_without_its_cache() {
        assert_eq!(
            short_path("/c/registry/src/index-1f/log-0.4.1/src/lib.rs"),
            "log-0.4.1/src/lib.rs"
        );
        assert_eq!(
            short_path("/rustc/5980/library/std/src/rt.rs"),
            "library/std/src/rt.rs"
        );
        assert_eq!(short_path("/app/src/main.rs"), "/app/src/main.rs");
    }
}
