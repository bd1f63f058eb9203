//! The pages that people read: HTML for a browser, plain text for anything else.
//!
//! Every link is relative, so the pages work under any prefix and behind any proxy.

use std::path::Path;
use std::{env, process};

use spanlock_profiler::export::{Descriptor, KINDS, Scope};
use spanlock_report::{escape, page};

use super::memory::{self, Figure};
use crate::live::{LiveLocks, Threads};
use crate::message::{PLAIN_TEXT, Response};

#[derive(Clone, Copy)]
pub(super) enum Style {
    Html,
    Text,
}

impl Style {
    pub fn accepted(accept: &[u8]) -> Self {
        match String::from_utf8_lossy(accept).contains("text/html") {
            true => Self::Html,
            false => Self::Text,
        }
    }
}

pub(super) fn preformatted(text: &str) -> String {
    format!(
        "<pre>{}</pre>\n",
        String::from_iter(text.lines().map(|line| escape(line) + "\n"))
    )
}

/// `up` leads from the page to `/debug/`.
pub(super) fn page(title: &str, up: &str, content: &str) -> Response {
    let program = env::args_os().next().unwrap_or_default();
    let program = Path::new(&program).file_name().unwrap_or_default();
    let subject = format!("{} ({})", program.display(), process::id());
    let links = [
        ("../debug/", "Overview"),
        ("pprof/", "Profiles"),
        ("locks", "Locks"),
        ("threads", "Threads"),
        ("memory", "Memory"),
        ("../metrics", "Metrics"),
    ];
    let links = links.map(|(address, label)| (format!("{up}{address}"), label));
    Response::ok(
        "text/html; charset=utf-8",
        page::document(title, &subject, &links, content),
    )
    .header("Content-Security-Policy", page::POLICY)
}

pub(super) fn index() -> Response {
    let rows: String = KINDS.iter().copied().map(index_row).collect();
    let content = format!(
        r#"<table>
<tr><th>Profile<th>What it shows<th>Flame graph<th>Other forms
{rows}</table>
<p>To see who is stuck at this moment, and on whom, open <a href="../locks">Locks</a>.
<a href="../threads">Threads</a> shows what every thread is doing.
<p>Any profile's URL can be given to <code>go tool pprof</code>. Add <code>?seconds=N</code> for
the next N seconds only. There are also Go's <a href="cmdline">cmdline</a> and
<a href="symbol">symbol</a>.
"#
    );
    page("Profiles", "../", &content)
}

fn index_row(kind: &Descriptor) -> String {
    let name = kind.route;
    let link = |query: &str, label: &str| format!(r#"<a href="{name}{query}">{label}</a> "#);
    let next = link("?format=svg&amp;seconds=10", "next 10 s");
    let forms = link("?format=text", "summary") + &link("", "pprof") + &link("?debug=1", "text");
    let (graphs, forms) = match kind.scope {
        Scope::Window if cfg!(feature = "cpu") => (
            next,
            link("?format=text&amp;seconds=10", "summary")
                + &link("?seconds=10", "pprof of next 10 s"),
        ),
        Scope::Window => ("needs the <code>cpu</code> feature".into(), String::new()),
        Scope::Instant => (link("?format=svg", "now"), forms),
        Scope::Past => (link("?format=svg", "at the peak"), forms),
        Scope::Level => (link("?format=svg", "now") + &next, forms),
        Scope::SinceStart => (link("?format=svg", "since start") + &next, forms),
    };
    format!("<tr><th>{name}<td>{}<td>{graphs}<td>{forms}\n", kind.about)
}

pub(super) fn locks(view: &LiveLocks, style: Style) -> Response {
    if let Style::Text = style {
        return Response::ok(PLAIN_TEXT, view.to_string());
    }
    let mut content = String::new();
    for (section, class) in view.sections().iter().zip(["alarm", "", ""]) {
        content += &format!(
            "<section class=\"{class}\"><h2>{}</h2>\n",
            escape(&section.heading)
        );
        for paragraph in &section.paragraphs {
            content += &preformatted(paragraph);
        }
        content += "</section>\n";
    }
    page("Locks", "", &content)
}

pub(super) fn threads(view: &Threads, style: Style) -> Response {
    if let Style::Text = style {
        return Response::ok(PLAIN_TEXT, view.to_string());
    }
    let content = String::from_iter(view.paragraphs().iter().map(|it| preformatted(it)));
    page(&view.heading(), "", &content)
}

pub(super) fn memory(style: Style) -> Response {
    const NOT_OURS: &str = "Much is not ours. If C or C++ libraries allocated it, the preload \
        (libspanlock_preload.so) can profile it.";
    const HEAP: &str = r#"The <a href="pprof/heap?format=svg">heap profile</a> shows who allocated what
is live, and the <a href="pprof/peak?format=svg">peak profile</a> who had when the most was."#;

    let stats = spanlock_allocator::stats();
    let figures = memory::parts(&stats)
        .into_iter()
        .chain(memory::totals(&stats));
    let rows: String = figures
        .map(
            |Figure { name, bytes, about }| match (style, memory::size(bytes)) {
                (Style::Text, size) => format!("{name:<17}{size:>11}  {about}\n"),
                (Style::Html, size) => {
                    format!("<tr><th>{name}<td class=\"figure\">{size}<td>{about}\n")
                }
            },
        )
        .collect();
    let hint = |before| match memory::much_is_not_ours(&stats) {
        true => format!("{before}{NOT_OURS}\n"),
        false => String::new(),
    };
    match style {
        Style::Text => Response::ok(PLAIN_TEXT, rows + &hint("\n")),
        Style::Html => page(
            "Memory",
            "",
            &format!("<table>\n{rows}</table>\n{}<p>{HEAP}\n", hint("<p>")),
        ),
    }
}
