//! `/debug/`: what is stuck, the locks, the memory and who allocates it, on one screen.

use std::collections::BTreeMap;
use std::time::Duration;

use spanlock_allocator::Stats;
use spanlock_profiler::export::{self, Descriptor, UNNAMED_LOCK};
use spanlock_report::{Links, Profile, Table, page, printable, views};

use super::memory::size;
use super::pages::{self, Style};
use crate::live::LiveLocks;
use crate::message::{PLAIN_TEXT, Response};

/// A shorter wait is contention, which the table of locks has.
const STUCK_AFTER: Duration = Duration::from_secs(1);
const MOST_LOCKS: usize = 20;
const MOST_ALLOCATORS: usize = 5;

/// A part of the page, in both forms.
#[derive(Default)]
struct Content {
    html: String,
    text: String,
}

pub(super) fn answer(live: &LiveLocks, style: Style) -> Response {
    // Before this page takes memory of its own.
    let stats = spanlock_allocator::stats();
    let mut content = Content::default();
    content.stuck(live);
    content.locks();
    content.memory(&stats);
    content.allocators("heap", "Top allocators of what is in use");
    content.allocators("peak", "Top allocators at the peak");
    content.allocators("allocs", "Top allocators since the start");
    match style {
        Style::Html => pages::page("Overview", "", &content.html),
        Style::Text => Response::ok(PLAIN_TEXT, content.text),
    }
}

fn take(name: &str) -> Profile {
    let kind = Descriptor::named(name).expect("it is one of `KINDS`");
    let profile = export::collect(kind, None, &|_| false).expect("only a window can fail");
    Profile::of_process(kind, &profile)
}

/// A paragraph of the live view, with only the innermost frames of each stack.
fn with_short_stacks(paragraph: &str) -> String {
    const FRAMES: usize = 3;
    let mut depth = 0;
    let is_kept = |line: &&str| {
        let line = line.trim();
        depth = if line.starts_with("in ") || line == "..." {
            depth + 1
        } else {
            0
        };
        depth <= FRAMES
    };
    paragraph.split_inclusive('\n').filter(is_kept).collect()
}

impl Content {
    fn heading(&mut self, heading: &str, remark: &str) {
        self.html += &page::heading(heading, remark);
        self.text += &format!("\n{heading} ({remark})\n");
    }

    /// The notes say why a table is empty. Otherwise they are on the profile's flame graph.
    fn table(&mut self, table: &Table, profile: &Profile) {
        self.html += &table.html(Links::Routes);
        self.text += &table.to_string();
        if table.is_empty() {
            self.html += &page::notes(profile);
            (self.text).extend(
                profile
                    .notes
                    .iter()
                    .map(|note| format!("  {}\n", printable(note))),
            );
        }
    }

    fn stuck(&mut self, live: &LiveLocks) {
        let stuck = Vec::from_iter(
            live.stuck(STUCK_AFTER)
                .iter()
                .map(|it| with_short_stacks(it)),
        );
        if stuck.is_empty() {
            let calm =
                format!("Nothing is stuck: no wait for a lock has gone on for {STUCK_AFTER:?}.");
            self.html +=
                &format!("<p class=\"calm\">{calm} <a href=\"locks\">Who is waiting now?</a>\n");
            self.text += &(calm + "\n");
        } else {
            let blocks = String::from_iter(stuck.iter().map(|it| pages::preformatted(it)));
            self.html += &format!(
                "<section class=\"alarm\"><h2>Stuck now</h2>\n{blocks}<p class=\"note\"><a href=\"locks\">The live view</a> has more of each stack.</section>\n"
            );
            self.text += &format!("Stuck now\n\n{}", stuck.join("\n"));
        }
    }

    fn locks(&mut self) {
        let (waits, holders) = (take("block"), take("mutex"));
        let tails = export::wait_tails().into_iter();
        let tails =
            BTreeMap::from_iter(tails.map(|(lock, tail)| (lock.unwrap_or(UNNAMED_LOCK), tail)));
        self.heading(
            "Locks",
            &format!("{} waited since the start", waits.unit.show(waits.total())),
        );
        self.table(
            &views::locks(&waits, &holders, Some(&tails), MOST_LOCKS),
            &waits,
        );
        self.html += r#"<p class="note">See also <a href="pprof/block?format=svg">who waited</a>, and the
<a href="pprof/wait?format=svg">waits for pools, channels and condition variables</a>.
"#;
    }

    fn memory(&mut self, stats: &Stats) {
        let resident = stats.process_resident.unwrap_or(stats.resident());
        let limit = stats
            .memory_limit
            .map(|limit| format!(" of a limit of {}", size(limit)));
        self.heading(
            "Memory",
            &format!(
                "{} resident{}",
                size(resident),
                limit.as_deref().unwrap_or(", with no limit")
            ),
        );

        let scale = stats
            .memory_limit
            .max(stats.process_peak)
            .max(Some(resident))
            .unwrap_or(0);
        let percent = |bytes: usize| 100.0 * bytes as f64 / scale.max(1) as f64;
        let (mut gauge, mut legend) = (String::new(), String::new());
        for (class, name, bytes) in [
            ("live", "live", Some(stats.live)),
            (
                "spare",
                "free and overhead",
                Some(stats.resident() - stats.live),
            ),
            ("foreign", "not ours", stats.not_ours()),
            ("peak", "peak", stats.process_peak),
        ] {
            let Some(bytes) = bytes else { continue };
            gauge += &match class {
                "peak" => format!("<b style=\"left:{:.2}%\"></b>", percent(bytes)),
                _ => format!(
                    "<i class=\"{class}\" style=\"width:{:.2}%\"></i>",
                    percent(bytes)
                ),
            };
            legend += &format!(
                "<span><i class=\"{class}\"></i>{name} {}</span>\n",
                size(bytes)
            );
            self.text += &format!("  {:>10}  {name}\n", size(bytes));
        }
        self.html += &format!(
            "<div class=\"gauge\">{gauge}</div>\n<p class=\"legend\">{legend}<a href=\"memory\">Details</a>\n"
        );
    }

    fn allocators(&mut self, kind: &str, heading: &str) {
        let profile = take(kind);
        self.heading(heading, &profile.unit.show(profile.total()));
        self.table(&views::leaves(&profile, MOST_ALLOCATORS), &profile);
    }
}
