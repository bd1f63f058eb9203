//! Names for addresses, which the pprof client asks for when a profile lacks them.

use spanlock_profiler::export;

use crate::message::{PLAIN_TEXT, Response, Status};

/// `addresses` is `0x1234+0x5678`. Those without a name are left out of the answer.
pub(super) fn answer(addresses: &[u8]) -> Response {
    let addresses: Option<Vec<usize>> = String::from_utf8_lossy(addresses)
        .split('+')
        .map(str::trim)
        .filter(|word| !word.is_empty())
        .map(parse)
        .collect();
    let Some(mut addresses) = addresses else {
        return Response::error(
            Status::BAD_REQUEST,
            "expected addresses such as 0x1a2b+0x3c4d",
        );
    };
    addresses.sort_unstable();
    addresses.dedup();

    // The number only says that there are symbols to be had.
    let mut text = String::from("num_symbols: 1\n");
    for (address, name) in addresses.iter().zip(export::symbols(&addresses)) {
        if let Some(name) = name {
            text += &format!(
                "{address:#x} {}\n",
                name.replace(char::is_control, "\u{fffd}")
            );
        }
    }
    Response::ok(PLAIN_TEXT, text)
}

fn parse(word: &str) -> Option<usize> {
    match word.strip_prefix("0x").or(word.strip_prefix("0X")) {
        Some(digits) => usize::from_str_radix(digits, 16).ok(),
        None => word.parse().ok(),
    }
}
