//! Draws a profile as an SVG that zooms and searches.

use std::io::{self, Write};

use inferno::flamegraph::{self, Options};
use spanlock_profiler::export::Symbolized;

use super::pages::escape;

/// Narrower frames, in percent of the whole, are left out. It bounds a large profile's page.
const NARROWEST: f64 = 0.05;

pub(super) fn draw(title: String, profile: &Symbolized, svg: &mut Vec<u8>) -> io::Result<()> {
    let notes = Vec::from_iter(profile.comments().map(str::to_owned));
    let (_, unit) = profile.sample_types()[profile.default_type()];
    draw_stacks(title, &profile.folded(), unit, &notes, svg)
}

/// inferno logs when it meets a bad line or no samples, and the application's logger may be
/// behind the very lock that is stuck. It is given neither.
fn draw_stacks(
    title: String,
    folded: &[String],
    unit: &str,
    notes: &[String],
    svg: &mut Vec<u8>,
) -> io::Result<()> {
    let lines: Vec<String> = folded.iter().filter_map(|line| clean(line)).collect();
    if lines.is_empty() {
        return draw_empty(&title, notes, svg);
    }
    let mut options = Options::default();
    options.title = title;
    options.subtitle = (!notes.is_empty()).then(|| notes.join(" ").replace(not_in_xml, " "));
    options.count_name = unit.to_owned();
    options.min_width = NARROWEST;
    options.deterministic = true;
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), svg)
}

/// A line `root;leaf 12` that inferno reads as it is meant, or `None` if it has no width.
fn clean(line: &str) -> Option<String> {
    let (stack, value) = line.rsplit_once(' ')?;
    let value: u64 = value.parse().ok().filter(|&value| value > 0)?;
    let mut stack = stack.replace(not_in_xml, "\u{fffd}").trim().to_owned();
    // A name that ends in a number would be taken for a second column, and one that starts
    // with "# " for a comment. A no-break space looks the same and separates nothing.
    let last_word = stack.rsplit(' ').next().unwrap_or_default();
    if last_word.chars().all(|c| c.is_ascii_digit() || c == '.') || stack.starts_with('#') {
        stack = stack.replace(' ', "\u{a0}");
    }
    if stack.is_empty() || stack == "#" {
        stack = "[unknown]".to_owned();
    }
    Some(format!("{stack} {value}"))
}

fn not_in_xml(c: char) -> bool {
    c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}')
}

fn draw_empty(title: &str, notes: &[String], svg: &mut Vec<u8>) -> io::Result<()> {
    const LINE_HEIGHT: usize = 28;

    let lines = [title, "This profile has no samples."];
    let lines: Vec<&str> = lines
        .into_iter()
        .chain(notes.iter().map(String::as_str))
        .collect();
    let height = (lines.len() + 1) * LINE_HEIGHT;
    write!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}" "#
    )?;
    writeln!(svg, r#"font-family="monospace" font-size="14">"#)?;
    for (row, line) in lines.iter().enumerate() {
        let y = (row + 1) * LINE_HEIGHT;
        let line = escape(&line.replace(not_in_xml, " "));
        writeln!(svg, r#"<text x="16" y="{y}">{line}</text>"#)?;
    }
    writeln!(svg, "</svg>")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(folded: &[&str], note: &str) -> String {
        let folded: Vec<String> = folded.iter().map(|&line| line.to_owned()).collect();
        let mut svg = Vec::new();
        draw_stacks(
            "title".into(),
            &folded,
            "bytes",
            &[note.to_owned()],
            &mut svg,
        )
        .unwrap();
        String::from_utf8(svg).unwrap()
    }

    #[test]
    fn any_symbol_name_is_drawn_as_text_with_its_width() {
        let svg = drawn(
            &["main;<b>&\u{1}]]> 5", "main;step 2 3", "# main 1", " 1"],
            "<b>",
        );
        assert!(
            svg.contains("&lt;b&gt;&amp;\u{fffd}]]&gt; (5 bytes"),
            "{svg}"
        );
        assert!(
            svg.contains("step\u{a0}2 (3 bytes") && svg.contains("all (10 bytes"),
            "{svg}"
        );
        assert!(!svg.contains("<b>"));
    }

    #[test]
    fn a_profile_without_width_says_why() {
        let svg = drawn(&["freed -5", "idle 0"], "sampling is <off>");
        assert!(
            svg.contains("no samples") && svg.contains("sampling is &lt;off&gt;"),
            "{svg}"
        );
    }
}
