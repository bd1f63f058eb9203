//! Seeded Rust source. Real files would change with the repository, and results with them.

use bench_worker::Words;

/// A few hundred lines: imports, then structs with their methods.
pub fn file(words: &mut Words) -> String {
    let imports = several(words, 6, "\n", |words| {
        expand(words, "use crate::$n::{$T, $T, $n};", 0)
    });
    let items = several(words, 8, "\n", |words| {
        let template = "/// $d\n#[derive(Clone, Debug)]\npub struct $T<T> {\n$F}\n\
                        impl<T: Send + 'static> $T<T> {\n$M}";
        expand(words, template, 3)
    });
    imports + &items
}

const TYPES: &[&str] = &["usize", "String", "$T", "Option<$t>", "Vec<$t>", "&'a [$t]"];
const LEAVES: &[&str] = &["$n", "self.$n", "42", "\"$d\"", "$T::$T"];
const EXPRESSIONS: &[&str] = &[
    "$n",
    "self.$n",
    "$n($e, $e)",
    "self.$n.$n($e)?",
    "$n.iter().map(|$n| $e).collect::<Vec<_>>()",
    "($e + $e)",
    "Some($T { $n: $e, $n })",
    "format!(\"$d {}\", $e)",
];
const STATEMENTS: &[&str] = &[
    "let $n = $e;",
    "let mut $n: $t = $e;",
    "self.$n = $e;",
    "$e;",
    "if $n.$n() { $S } else { return Err($e); }",
    "for $n in &self.$n { $S }",
    "match $n { Some($n) => $e, None => { $S } }",
];

/// Replaces each `$` and letter in `template` by a random piece of syntax, nested up to `depth`.
fn expand(words: &mut Words, template: &str, depth: u8) -> String {
    let mut pieces = template.split('$');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (symbol, rest) = piece.split_at(1);
        text += &match symbol {
            // The suffix keeps a random word from being a keyword.
            "n" => words.phrase(2, "_") + "_",
            "T" => format!("T{}", words.word()),
            "d" => words.phrase(8, " "),
            "t" if depth == 0 => "u64".to_owned(),
            "t" => one_of(words, TYPES, depth),
            "e" if depth == 0 => one_of(words, LEAVES, depth),
            "e" => one_of(words, EXPRESSIONS, depth),
            "S" if depth == 0 => "continue;".to_owned(),
            "S" => several(words, 4, "\n", |words| one_of(words, STATEMENTS, depth)),
            "F" => several(words, 8, ",\n", |words| expand(words, "$n: $t", depth)),
            "M" => several(words, 6, "\n", |words| {
                let method = "/// $d\npub fn $n(&mut self, $n: $t) -> Result<$t, Error> { $S $e }";
                expand(words, method, depth)
            }),
            _ => unreachable!("no symbol {symbol}"),
        };
        text += rest;
    }
    text
}

fn one_of(words: &mut Words, templates: &[&str], depth: u8) -> String {
    let template = templates[words.rng.usize(..templates.len())];
    expand(words, template, depth.saturating_sub(1))
}

fn several(
    words: &mut Words,
    most: usize,
    end: &str,
    piece: impl Fn(&mut Words) -> String,
) -> String {
    (0..words.rng.usize(1..=most))
        .map(|_| piece(words) + end)
        .collect()
}
