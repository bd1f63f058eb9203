//! Draws a profile as an SVG that zooms, searches and turns leaf-first.
//!
//! The root is at the top, and widths are percentages, so it opens in view on any screen. The boxes are all
//! in the markup. The script only moves and marks them, so the picture also shows where none may run.

mod layout;

use layout::{Label, Node};

use crate::profile::Profile;
use crate::role::Role;
use crate::text::{attribute, escape, share};

/// What a page that has [elements](FlameGraph::element) needs once, after them.
pub const SCRIPT: &str = include_str!("flame.js");

/// In pixels.
const HEADER: usize = 104;
const ROW: usize = 22;
/// In characters. Generic code has names of many kilobytes.
const LONGEST_NAME: usize = 400;

/// A profile, and how to draw it.
pub struct FlameGraph<'a> {
    /// What to draw.
    pub profile: &'a Profile,
    /// Whether the plumbing stays.
    pub all_frames: bool,
}

impl FlameGraph<'_> {
    /// An SVG file, which also shows the profile's notes.
    pub fn document(&self) -> String {
        let title = escape(&self.profile.headline());
        let rest = format!("<title>{title}</title>\n<script><![CDATA[\n{SCRIPT}]]></script>\n");
        self.draw(&self.profile.notes, &rest)
    }

    /// An element for an HTML page.
    pub fn element(&self) -> String {
        self.draw(&[], "")
    }

    fn draw(&self, notes: &[String], rest: &str) -> String {
        let (profile, style) = (self.profile, include_str!("flame.css"));
        let views = layout::both_ways(profile, self.all_frames);
        let rows = views
            .iter()
            .flatten()
            .map(|node| node.depth + 1)
            .max()
            .unwrap_or(1);
        let height = HEADER + (rows + notes.len() + 1) * ROW;
        let headline = escape(&profile.headline());
        let mut about = profile
            .kind
            .map_or(String::new(), |kind| format!("{}. ", kind.about));
        about += if self.all_frames {
            ""
        } else {
            "Runtime frames are folded. "
        };
        let mut svg = format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" class="flame" width="100%" height="{height}">
<style>{style}</style>
<text class="headline" x="10" y="24">{headline}</text>
<foreignObject x="0" y="30" width="100%" height="{}"><div xmlns="http://www.w3.org/1999/xhtml" class="controls">
<input type="search" placeholder="Search" aria-label="Search the frames"/>
<button class="turn" aria-pressed="false">Leaf first</button> <button class="reset">Reset</button> <output></output>
<div class="status">{about}The program's own code is orange. Click a frame to zoom.</div>
</div></foreignObject>
"#,
            HEADER - 30
        );
        for (nodes, attributes) in views.iter().zip(["", r#" display="none""#]) {
            svg += &format!("<g class=\"view\"{attributes}>\n");
            svg.extend(nodes.iter().map(|node| self.frame(node, nodes[0].value)));
            svg += "</g>\n";
        }
        let empty = views[0]
            .is_empty()
            .then(|| "This profile has no samples.".to_owned());
        let first = rows - usize::from(empty.is_some());
        for (row, note) in (first + 1..).zip(empty.iter().chain(notes)) {
            svg += &format!(
                "<text class=\"remark\" x=\"10\" y=\"{}\">{}</text>\n",
                HEADER + row * ROW,
                escape(note)
            );
        }
        svg + rest + "</svg>\n"
    }

    fn frame(&self, node: &Node, total: i64) -> String {
        let profile = self.profile;
        let (class, prefix, name) = match node.label {
            Label::All => ("all", "", "all"),
            Label::Lock(lock) => ("lock", "lock ", profile.lock_name(lock)),
            Label::Function(function) => match profile.role(function) {
                Role::Own => ("own", "", &profile[function]),
                Role::Library => ("library", "", &profile[function]),
                Role::Plumbing | Role::Synthetic => ("plumbing", "", &profile[function]),
            },
        };
        let name = attribute(&name[..name.floor_char_boundary(LONGEST_NAME)]);
        let [x, width] = [node.start, node.value].map(|value| 100.0 * share(value, total));
        let (y, amount) = (HEADER + node.depth * ROW, profile.unit.show(node.value));
        format!(
            r#"<svg class="{class}" x="{x:.5}%" y="{y}" width="{width:.5}%" height="{ROW}" data-name="{name}"><title>{prefix}{name} ({amount}, {width:.1}%)</title><rect width="100%" height="100%"/><text x="5" y="15">{prefix}{name} <tspan>{amount}</tspan></text></svg>
"#
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::example::{mutex, shop};

    fn drawn(profile: &Profile, all_frames: bool) -> String {
        FlameGraph {
            profile,
            all_frames,
        }
        .document()
    }

    #[test]
    fn it_has_the_total_the_locks_and_readable_units_and_no_plumbing_unless_asked() {
        let svg = drawn(&shop(), false);
        for part in [
            ">mutex: 1.50s<",
            "lock prices (1.10s, 73.3%)",
            "app::sort (500.00ms, 33.3%)",
        ] {
            assert!(svg.contains(part), "{part} in {svg}");
        }
        assert!(
            !svg.contains("tokio::task::poll")
                && drawn(&shop(), true).contains("tokio::task::poll")
        );
    }

    #[test]
    fn any_name_is_drawn_as_text_with_its_width() {
        let mut profile = mutex(&[
            ("", "<b>&\u{1}]]>\";main", 5),
            ("", "step 2;main", 3),
            ("", "", 2),
        ]);
        profile.notes.push("<b>".into());
        let svg = drawn(&profile, true);
        assert!(
            svg.contains("&lt;b&gt;&amp;\u{fffd}]]&gt;&quot; (5.00ms, 50.0%)"),
            "{svg}"
        );
        assert!(
            svg.contains("step 2 (3.00ms") && svg.contains("all (10.00ms") && !svg.contains("<b>")
        );
    }

    #[test]
    fn a_profile_without_width_says_why() {
        let mut profile = mutex(&[("", "freed", -5)]);
        profile.notes.push("sampling is <off>".into());
        let svg = drawn(&profile, false);
        assert!(
            svg.contains("no samples") && svg.contains("sampling is &lt;off&gt;"),
            "{svg}"
        );
    }
}
