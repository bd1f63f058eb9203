//! Values as people type them: any case, stray spaces, a unit with or without a space before it.

/// What a variable holds.
#[derive(Clone, Copy)]
pub(super) enum Syntax {
    /// 1 or 0.
    Switch,
    /// Bytes.
    Size,
    /// Nanoseconds.
    Time,
}

type Units = [(&'static str, u64)];

const SIZES: &Units = &[
    (" b", 1),
    ("k kb kib", 1 << 10),
    ("m mb mib", 1 << 20),
    ("g gb gib", 1 << 30),
];

const SECOND: u64 = 1_000_000_000;

/// A bare number is refused: nobody can tell which unit was meant.
const TIMES: &Units = &[
    ("ns", 1),
    ("us \u{b5}s \u{3bc}s", 1_000),
    ("ms", 1_000_000),
    ("s sec second seconds", SECOND),
    ("m min minute minutes", 60 * SECOND),
    ("h hour hours", 3600 * SECOND),
];

impl Syntax {
    /// The value of `text`, or `None` if it is not one. An empty text asks for the default.
    pub(super) fn parse(self, text: &[u8], default: u64) -> Option<u64> {
        let text = text.trim_ascii();
        if text.is_empty() {
            return Some(default);
        }
        if is_off(text) {
            return Some(0);
        }
        let on = is_one_of(text, "on true yes");
        match self {
            Syntax::Switch => (on || text == b"1").then_some(1),
            _ if on => Some(default),
            Syntax::Size => quantity(text, SIZES),
            Syntax::Time => quantity(text, TIMES),
        }
    }

    /// Completes "is not ...".
    pub(super) fn expected(self) -> &'static str {
        match self {
            Syntax::Switch => "on or off",
            Syntax::Size => "a size such as 512KiB, or off",
            Syntax::Time => "a time with a unit, such as 50us or 1s",
        }
    }
}

pub(super) fn is_off(text: &[u8]) -> bool {
    is_one_of(text.trim_ascii(), "0 off false no")
}

fn is_one_of(text: &[u8], words: &str) -> bool {
    let mut words = words.as_bytes().split(|&byte| byte == b' ');
    words.any(|word| word.eq_ignore_ascii_case(text))
}

/// A decimal number and one of `units`, rounded up so that only zero means zero.
fn quantity(text: &[u8], units: &Units) -> Option<u64> {
    let is_numeric = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'.' | b'_');
    let (number, unit) = text.split_at(text.iter().take_while(is_numeric).count());
    let (_, unit) = units
        .iter()
        .find(|(names, _)| is_one_of(unit.trim_ascii(), names))?;

    let mut digits: Option<u128> = None;
    let mut divisor: Option<u128> = None;
    for &byte in number {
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
    i64::try_from(value).ok().map(i64::cast_unsigned)
}

#[cfg(test)]
mod tests {
    use super::Syntax::{self, Size, Switch, Time};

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
        check(Switch, &["2", "maybe", "o n"], None);
    }
}
