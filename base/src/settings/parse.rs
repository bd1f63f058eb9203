//! Values as people type them: any case, stray spaces and quotes, a unit with or without a space before it.
//!
//! The ready-made parsers of times allocate for their errors, and this may run in the first `malloc`.

/// What a variable holds.
#[derive(Clone, Copy)]
pub(super) enum Syntax {
    /// 1 or 0.
    Switch,
    /// Bytes.
    Size,
    /// Nanoseconds.
    Time,
    /// Nanoseconds, where the default is off and so cannot be what "on" means.
    Interval,
    /// Bytes, or the default for `auto`. A number under 1 MiB has most likely lost its unit.
    Limit,
}

type Units = [(&'static str, u64)];

/// In a list of names a leading space stands for no unit at all.
const SIZES: &Units = &[
    (" b byte bytes", 1),
    ("k kb ki kib", 1 << 10),
    ("m mb mi mib", 1 << 20),
    ("g gb gi gib", 1 << 30),
    ("t tb ti tib", 1 << 40),
];

const SECOND: u64 = 1_000_000_000;

/// A bare number is refused: nobody can tell which unit was meant.
const TIMES: &Units = &[
    ("ns nsec nanosecond nanoseconds", 1),
    ("us \u{b5}s \u{3bc}s usec microsecond microseconds", 1_000),
    ("ms msec millisecond milliseconds", 1_000_000),
    ("s sec secs second seconds", SECOND),
    ("m min mins minute minutes", 60 * SECOND),
    ("h hr hrs hour hours", 3600 * SECOND),
    ("d day days", 24 * 3600 * SECOND),
];

impl Syntax {
    /// The value of `text`, or `None` if it is not one. An empty text asks for the default.
    pub(super) fn parse(self, text: &[u8], default: u64) -> Option<u64> {
        let text = unquoted(str::from_utf8(text).ok()?);
        if text.is_empty() {
            return Some(default);
        }
        // Not in `is_off`, since a directory may well have one of these names.
        if is_off(text) || is_one_of(text, "n disable disabled") {
            return Some(0);
        }
        let on = is_one_of(text, "on true yes y enable enabled");
        match self {
            Syntax::Switch => (on || text == "1").then_some(1),
            Syntax::Interval => time(text),
            _ if on => Some(default),
            Syntax::Limit if is_one_of(text, "auto") => Some(default),
            Syntax::Limit if is_one_of(text, "none max unlimited") => Some(0),
            Syntax::Limit => {
                let bytes = Syntax::Size.parse(text.as_bytes(), default);
                bytes.filter(|&bytes| bytes == 0 || bytes >= 1 << 20)
            }
            Syntax::Size => size(text),
            Syntax::Time => time(text),
        }
        .filter(|&value| i64::try_from(value).is_ok())
    }

    /// Completes "is not ...".
    pub(super) fn expected(self) -> &'static str {
        match self {
            Syntax::Switch => "on or off",
            Syntax::Size => "a size such as 512KiB, or off",
            Syntax::Time => "a time with a unit, such as 50us or 1s",
            Syntax::Interval => "a time with a unit, such as 30s, or off",
            Syntax::Limit => "auto, off, or a size of at least 1MiB, such as 512MiB",
        }
    }
}

/// Docker's `--env-file` and Windows's `set` leave quotes in a value, and word processors curl them.
const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

/// Without the spaces and the pair of quotes around it.
pub fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inside = |(open, close)| text.strip_prefix(open)?.strip_suffix(close);
    QUOTES.into_iter().find_map(inside).map_or(text, str::trim)
}

/// The items of a list, with commas, semicolons or spaces between them. It may be written as in JSON.
pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    // Without a quote after it, a bracket begins an IPv6 address.
    let array = (list
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']')))
    .filter(|inside| inside.trim().starts_with(['"', '\'']));
    let is_quote = |letter| QUOTES.iter().any(|&(a, b)| letter == a || letter == b);
    (array.unwrap_or(list))
        .split(move |letter: char| {
            letter.is_whitespace() || is_quote(letter) || ",;".contains(letter)
        })
        .filter(|item| !item.is_empty())
}

pub(super) fn is_off(text: &str) -> bool {
    is_one_of(text, "0 off false no")
}

fn is_one_of(text: &str, words: &str) -> bool {
    words.split(' ').any(|word| word.eq_ignore_ascii_case(text))
}

/// Bytes, as in `512KiB`.
pub fn size(text: &str) -> Option<u64> {
    quantity(text, SIZES).and_then(|(size, rest)| rest.is_empty().then_some(size))
}

/// Nanoseconds: the sum of one or more quantities, as in `1m30s`.
pub fn time(mut text: &str) -> Option<u64> {
    let mut sum: u64 = 0;
    while !text.is_empty() {
        let (part, rest) = quantity(text, TIMES)?;
        (sum, text) = (sum.checked_add(part)?, rest);
    }
    Some(sum)
}

/// A decimal number and one of `units`, rounded up so that only zero means zero, and what follows them.
fn quantity<'a>(text: &'a str, units: &Units) -> Option<(u64, &'a str)> {
    let split = |text: &'a str, belongs: fn(char) -> bool| {
        let rest = text.trim_start_matches(belongs);
        (text.strip_suffix(rest).unwrap_or(text), rest.trim_start())
    };
    let (number, rest) = split(text, |letter| matches!(letter, '0'..='9' | '.' | '_'));
    let (unit, rest) = split(rest, char::is_alphabetic);
    let (_, unit) = units.iter().find(|(names, _)| is_one_of(unit, names))?;

    let mut digits: Option<u128> = None;
    let mut divisor: Option<u128> = None;
    for byte in number.bytes() {
        match (byte, divisor) {
            (b'_', _) => {}
            (b'.', None) => divisor = Some(1),
            (b'.', Some(_)) => return None,
            _ => {
                let shifted = digits.unwrap_or(0).checked_mul(10)?;
                digits = Some(shifted.checked_add(u128::from(byte - b'0'))?);
                if let Some(so_far) = divisor {
                    divisor = Some(so_far.checked_mul(10)?);
                }
            }
        }
    }
    let value = digits?
        .checked_mul(u128::from(*unit))?
        .div_ceil(divisor.unwrap_or(1));
    Some((value.try_into().ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::Syntax::{self, Interval, Limit, Size, Switch, Time};

    const DEFAULT: u64 = 77;

    fn check(syntax: Syntax, texts: &[&str], expected: Option<u64>) {
        for text in texts {
            assert_eq!(syntax.parse(text.as_bytes(), DEFAULT), expected, "{text:?}");
        }
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        check(
            Size,
            &["512k", "512 KiB", " 512KB\n", "524_288", "0.5M", ".5 mib"],
            Some(512 << 10),
        );
        check(Size, &["1", "1b", "0.2"], Some(1));
        check(
            Time,
            &["1.5s", "1500 MS", "1500000us", "1500000µs", "0.025min"],
            Some(1_500_000_000),
        );
        check(Switch, &["1", "on", " TRUE ", "Yes"], Some(1));
        check(Size, &["on"], Some(DEFAULT));
        for syntax in [Switch, Size, Time] {
            check(syntax, &["0", "off", " OFF ", "False", "no"], Some(0));
            check(syntax, &["", "  "], Some(DEFAULT));
        }
    }

    #[test]
    fn the_spellings_of_kubernetes_go_and_env_files_are_read() {
        let sizes = [
            "512Mi",
            "\"512m\"",
            "'512 MiB'\r",
            "“0.5Gi”",
            "512\u{a0}MB",
            "536870912 bytes",
        ];
        check(Size, &sizes, Some(512 << 20));
        check(Size, &["1Ti"], Some(1 << 40));
        let times = [
            "1m30s",
            "1 min 30 secs",
            "\" 90s \"",
            "0h1m29.5s500ms",
            "90000msec",
        ];
        check(Time, &times, Some(90_000_000_000));
        check(Switch, &["\"on\"", "Enabled", "y"], Some(1));
        check(Switch, &["'off'", "\"0\"", "DISABLED"], Some(0));
        check(Size, &["\"\""], Some(DEFAULT));
    }

    #[test]
    fn a_limit_or_an_interval_that_says_too_little_is_refused() {
        check(Limit, &["auto", " 'AUTO' ", "on", ""], Some(DEFAULT));
        check(Limit, &["off", "0", "0M", "none", "max"], Some(0));
        check(Limit, &["512Mi", "0.5g", "536870912"], Some(512 << 20));
        check(Limit, &["512", "1", "80%", "1023k"], None);
        check(Interval, &["30s", "0.5 min"], Some(30_000_000_000));
        check(Interval, &["on", "30"], None);
    }

    #[test]
    fn a_list_is_read_however_it_is_separated() {
        for list in ["[::1],b", " [::1] ; b,", "'[::1]' 'b'", r#"["[::1]", "b"]"#] {
            assert_eq!(Vec::from_iter(super::items(list)), ["[::1]", "b"], "{list}");
        }
        assert_eq!(Vec::from_iter(super::items("[::1]")), ["[::1]"]);
    }

    #[test]
    fn anything_else_is_refused() {
        let huge = "9".repeat(60);
        let tiny = format!("0.{}1k", "0".repeat(60));
        check(
            Size,
            &["k", ".", "-1", "1.2.3", "1 2", "5 parsecs", "1s", "1e3"],
            None,
        );
        check(Size, &["9999999999999g", &huge, &tiny], None);
        check(Time, &["50", "s", "1k", "1s1", "999999999h"], None);
        check(Size, &["1k1k", "\"1k", "'1k\"", "1,5M", "1,024"], None);
        check(Time, &["1m30", "1m-1s", "106751d 106751d"], None);
        check(Switch, &["2", "maybe", "o n"], None);
    }
}
