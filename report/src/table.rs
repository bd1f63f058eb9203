//! A table that prints as text and as HTML.

use std::fmt;

use crate::text::{attribute, escape, printable};

/// Headings, and rows of cells. `Display` gives aligned text.
#[derive(Default)]
pub struct Table {
    pub(crate) rows: Vec<Vec<Cell>>,
    /// What is said under it.
    pub(crate) footer: Option<String>,
}

#[derive(Default)]
pub(crate) struct Cell {
    /// That of its column, which is taken from the first row.
    pub(crate) heading: &'static str,
    pub(crate) text: String,
    pub(crate) is_figure: bool,
    /// Shown after the text, and less prominent.
    pub(crate) details: Vec<String>,
    /// The length of a bar, from zero to one.
    pub(crate) bar: Option<f64>,
    pub(crate) link: Option<Link>,
}

/// To the stacks of a lock or a function.
pub(crate) struct Link {
    pub(crate) kind: String,
    /// `lock` or `function`.
    pub(crate) key: &'static str,
    pub(crate) name: String,
}

/// Where the flame graphs are that a table leads to.
#[derive(Clone, Copy)]
pub enum Links {
    /// Under `pprof/`.
    Routes,
    /// On the same page, each with its profile's name as its id.
    SamePage,
}

impl Cell {
    pub(crate) fn figure(heading: &'static str, text: String) -> Self {
        Self {
            is_figure: true,
            ..Self::name(heading, &text)
        }
    }

    pub(crate) fn name(heading: &'static str, text: &str) -> Self {
        Self {
            heading,
            text: text.to_owned(),
            ..Self::default()
        }
    }

    fn html(&self, links: Links) -> String {
        let mut content = escape(&self.text);
        if let Some(link) = &self.link {
            content = format!("<a {}>{content}</a>", link.attributes(links));
        }
        content.extend(
            self.details
                .iter()
                .map(|it| format!("<small>{}</small>", escape(it))),
        );
        if let Some(share) = self.bar {
            content += &format!(
                "<span class=\"bar\"><i style=\"width:{:.1}%\"></i></span>",
                100.0 * share.abs()
            );
        }
        let class = if self.is_figure { "figure" } else { "name" };
        format!(
            "<td class=\"{class}\" data-heading=\"{}\">{content}",
            self.heading
        )
    }

    fn plain(&self) -> String {
        let parts = [&self.text].into_iter().chain(&self.details);
        Vec::from_iter(parts.map(|part| printable(part))).join("  ")
    }
}

impl Link {
    fn attributes(&self, links: Links) -> String {
        let Self { kind, key, name } = self;
        let kind = attribute(kind);
        match links {
            Links::Routes => {
                let name = String::from_iter(form_urlencoded::byte_serialize(name.as_bytes()));
                format!("href=\"pprof/{kind}?format=svg&amp;{key}={name}\"")
            }
            Links::SamePage => format!("href=\"#{kind}\" data-{key}=\"{}\"", attribute(name)),
        }
    }
}

impl Table {
    /// Whether it has no row, and so shows nothing.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The table as an element.
    pub fn html(&self, links: Links) -> String {
        let Some(first) = self.rows.first() else {
            return String::new();
        };
        let mut html = String::from("<table class=\"ranking\">\n<tr class=\"headings\">");
        for cell in first {
            html += &format!(
                "<th class=\"{}\">{}",
                if cell.is_figure { "figure" } else { "" },
                cell.heading
            );
        }
        for row in &self.rows {
            html += "\n<tr>";
            html.extend(row.iter().map(|cell| cell.html(links)));
        }
        html += "\n</table>\n";
        html.extend(
            self.footer
                .iter()
                .map(|text| format!("<p class=\"note\">{}\n", escape(text))),
        );
        html
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// One long name should not push every row's last column off the screen.
        const WIDEST: usize = 40;
        let Some(first) = self.rows.first() else {
            return Ok(());
        };
        let headings = Vec::from_iter(first.iter().map(|cell| cell.heading.to_owned()));
        let rows = self
            .rows
            .iter()
            .map(|row| Vec::from_iter(row.iter().map(Cell::plain)));
        let lines = Vec::from_iter([headings].into_iter().chain(rows));
        let widths = Vec::from_iter((0..first.len()).map(|column| {
            let lengths = lines.iter().map(|line| line[column].chars().count());
            lengths.max().unwrap_or(0).min(WIDEST)
        }));
        for line in &lines {
            let padded =
                line.iter()
                    .zip(first)
                    .zip(&widths)
                    .map(|((text, cell), &width)| match cell.is_figure {
                        true => format!("  {text:>width$}"),
                        false => format!("  {text:<width$}"),
                    });
            writeln!(f, "{}", String::from_iter(padded).trim_end())?;
        }
        self.footer
            .iter()
            .try_for_each(|text| writeln!(f, "  {text}"))
    }
}
