//! Headings, text and tables, for a terminal or as Markdown.

#[derive(Default)]
pub struct Document(Vec<Block>);

enum Block {
    Heading(String),
    Text(String),
    /// The first row is the header.
    Table(Vec<Vec<String>>),
}

impl Document {
    pub fn heading(&mut self, heading: impl Into<String>) {
        self.0.push(Block::Heading(heading.into()));
    }

    pub fn text(&mut self, text: impl Into<String>) {
        self.0.push(Block::Text(text.into()));
    }

    /// Every row is as long as `header`.
    pub fn table<T: Into<String>>(
        &mut self,
        header: impl IntoIterator<Item = T>,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) {
        let header = header.into_iter().map(Into::into).collect();
        self.0
            .push(Block::Table([header].into_iter().chain(rows).collect()));
    }

    pub fn render(&self, markdown: bool) -> String {
        let render = |block: &Block| match (block, markdown) {
            (Block::Heading(heading), true) => format!("### {}\n", escape(heading)),
            (Block::Heading(heading), false) => format!("== {heading} ==\n"),
            (Block::Text(text), true) => escape(text) + "\n",
            (Block::Text(text), false) => format!("{text}\n"),
            (Block::Table(rows), true) => markdown_table(rows),
            (Block::Table(rows), false) => aligned_table(rows),
        };
        Vec::from_iter(self.0.iter().map(render)).join("\n")
    }
}

fn markdown_table(rows: &[Vec<String>]) -> String {
    let line = |row: &Vec<String>| {
        let cells = Vec::from_iter(row.iter().map(|cell| escape(cell)));
        format!("| {} |\n", cells.join(" | "))
    };
    let rule = format!("|{}\n", "---|".repeat(rows[0].len()));
    line(&rows[0]) + &rule + &String::from_iter(rows[1..].iter().map(line))
}

/// A user's command appears in reports, and may hold anything.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if "\\|*`<[".contains(character) {
            escaped.push('\\');
        }
        escaped.push(if character == '\n' { ' ' } else { character });
    }
    escaped
}

fn aligned_table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<usize> = (0..rows[0].len()).filter_map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths);
        let line = String::from_iter(cells.map(|(cell, width)| format!("  {cell:width$} ")));
        format!("{}\n", line.trim_end())
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_line_up_in_a_terminal_and_stay_cells_in_markdown() {
        let mut document = Document::default();
        document.table(["a", "b"], [vec!["1 µs".to_owned(), "x | y".to_owned()]]);
        assert_eq!(document.render(false), "  a      b\n  1 µs   x | y\n");
        let markdown = "| a | b |\n|---|---|\n| 1 µs | x \\| y |\n";
        assert_eq!(document.render(true), markdown);
    }
}
