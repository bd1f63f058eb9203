//! The driver as a user runs it, short of building workers.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

/// Written by the first release. Never change it: every later release must open it as it is.
const VERSION_1: &str = include_str!("version-1.json");

/// A directory to run the driver in, with [`VERSION_1`] as `saved.json`.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Scratch {
        let scratch = Scratch(TempDir::new().unwrap());
        scratch.write("saved.json", VERSION_1);
        scratch
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    /// Writes an edited copy of [`VERSION_1`] as `edited.json`.
    fn edit(&self, pointer: &str, value: Value) {
        let mut results: Value = serde_json::from_str(VERSION_1).unwrap();
        *results.pointer_mut(pointer).unwrap() = value;
        self.write("edited.json", &results.to_string());
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// Standard output after a success, and standard error after a refusal.
    fn run(&self, arguments: &str) -> Result<String, String> {
        let mut driver = Command::new(env!("CARGO_BIN_EXE_spanlock-bench"));
        driver.args(arguments.split(' ')).current_dir(&self.0);
        let output = driver.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        match output.status.code() {
            Some(0) => Ok(text(output.stdout)),
            Some(1 | 2) => Err(text(output.stderr)),
            _ => panic!("{}: {}", output.status, text(output.stderr)),
        }
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}

#[test]
fn a_version_2_file_opens_with_its_counts() {
    let scratch = Scratch::new();
    scratch.write("counted.json", include_str!("version-2.json"));
    let report = scratch.run("report counted.json --markdown").unwrap();
    assert_has(&report, "| unwatched | 12.0 M | 1.00 ? |");
}

#[test]
fn a_version_1_file_opens_with_its_figures() {
    let report = Scratch::new().run("report saved.json --markdown").unwrap();
    for part in [
        "5 rounds at scale 0.2. AMD EPYC, 2 cores",
        "| spanlock | 40.6 ms ±34% |",
        "| mimalloc | 50.1 ms ±52% | 0.98 (0.51–1.11) tie |",
        "| larson/2 | 1.10 loss |",
        "| geometric mean | 0.87 ",
        "(2 of the 5 rounds)",
        "| ≤ 0.75 | 0.69 (0.40–1.17) |  | met, within the noise |",
        "| larson/2, mimalloc | met, within the noise, measured in part |",
    ] {
        assert_has(&report, part);
    }
}

#[test]
fn a_report_ends_with_one_screen_that_has_the_headlines_and_then_the_misses() {
    let scratch = Scratch::new();
    let goal = |about: &str, at_most: f64, headline: bool| json!({ "about": about, "workloads": ["json"], "metric": "time", "at_most": at_most, "headline": headline });
    let mut goals = vec![goal("easy", 1e12, false); 40];
    goals.extend([goal("hard", 1.0, false), goal("famous", 1e12, true)]);
    scratch.edit("/goals", json!(goals));
    let report = scratch.run("report edited.json").unwrap();
    let (before, summary) = report.split_once("== summary ==").unwrap();
    assert_eq!(before.matches("easy").count(), 40);
    let lines = Vec::from_iter(summary.trim().lines());
    assert!(lines.len() <= 21, "{summary}");
    assert_has(lines[1], "famous");
    assert_has(lines[2], "hard");
    assert_has(summary, "Goals met: 41 of 42.");
}

#[test]
fn a_file_that_an_editor_on_windows_saved_reads_the_same() {
    let scratch = Scratch::new();
    let text = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"));
    scratch.write("windows.json", &text);
    let expected = scratch.run("report saved.json").unwrap();
    assert_eq!(scratch.run("report windows.json"), Ok(expected));
}

#[test]
fn a_damaged_or_newer_file_is_refused_with_the_reason() {
    let scratch = Scratch::new();
    let times = "/rows/0/series/0/samples/time";
    for (pointer, value, reason) in [
        (
            "",
            json!({ "format": "spanlock-bench", "version": 3 }),
            "newer harness",
        ),
        ("", json!({ "results": [] }), "not a result file"),
        ("/version", json!(0), "`version`"),
        ("/rows/0/series", json!([]), "json has no series"),
        ("/rows/0/metrics/0/name", json!("x"), "no unit for `time`"),
        ("/goals/0/at_most", json!(null), "at_most"),
        (times, json!([]), "no samples of `time`"),
        (times, json!([1, 2, 3, 4]), "different numbers of samples"),
        (times, json!([1, 2, 3, 4, -5]), "negative `time`"),
        (times, json!(["fast"]), "at line 1"),
    ] {
        scratch.edit(pointer, value);
        let error = scratch.run("report edited.json").unwrap_err();
        assert_has(&error, "edited.json");
        assert_has(&error, reason);
    }
    scratch.write("cut.json", &VERSION_1[..VERSION_1.len() / 2]);
    assert_has(&scratch.run("report cut.json").unwrap_err(), "damaged");
}

#[test]
fn an_interrupted_session_says_so() {
    let scratch = Scratch::new();
    scratch.edit("/rounds_planned", json!(15));
    let report = scratch.run("report edited.json").unwrap();
    assert_has(&report, "interrupted after 5 of 15 rounds");
}

#[test]
fn a_report_can_be_narrowed() {
    let report = Scratch::new().run("report saved.json synthetic --contenders spanlock,tcmalloc");
    let report = report.unwrap();
    assert_has(&report, "larson/2");
    assert!(!report.contains("serde_json") && !report.contains("mimalloc"));
}

#[test]
fn a_comparison_tells_a_change_from_a_tie() {
    let scratch = Scratch::new();
    let faster = json!([10e6, 11e6, 12e6, 13e6, 14e6]);
    scratch.edit("/rows/0/series/0/samples/time", faster);
    let comparison = scratch
        .run("compare saved.json edited.json json --markdown")
        .unwrap();
    let line = |start| comparison.lines().find(|l| l.starts_with(start)).unwrap();
    assert_has(line("| time | spanlock"), "12.0 ms ±17% | 0.30 (");
    assert_has(line("| time | spanlock"), "| better |");
    assert_has(line("| time | mimalloc"), "| tie |");
}

#[test]
fn names_stay_text_in_a_chart_and_cannot_move_it() {
    let scratch = Scratch::new();
    scratch.edit("/rows/0/group", json!("../<b>&"));
    scratch.run("report edited.json --charts charts").unwrap();
    let chart = scratch.read("charts/----b---time.svg");
    assert_has(&chart, "<title>../&lt;b&gt;&amp;: time</title>");
    assert_has(&chart, ">40.6 ms<");
}

#[test]
fn every_suite_in_the_repository_is_listed() {
    let list = Scratch::new().run("list").unwrap();
    for name in [
        "jemalloc-tuned",
        "larson",
        "word-count",
        "mutex-hot",
        "redis",
    ] {
        assert_has(&list, name);
    }
}

#[test]
fn bad_arguments_are_refused_before_anything_is_built_or_replaced() {
    let scratch = Scratch::new();
    for (arguments, reason) in [
        ("run jsno", "`jsno`"),
        ("run json --contenders malloc", "`malloc`"),
        ("run --rounds 0", "--rounds"),
        ("run --threads 2,0", "--threads"),
        ("run --scale NaN", "--scale"),
        ("run json --output saved.json", "cannot create saved.json"),
    ] {
        assert_has(&scratch.run(arguments).unwrap_err(), reason);
    }
    assert_eq!(scratch.read("saved.json"), VERSION_1);
}

#[test]
fn every_released_flag_is_still_there() {
    for (command, flags) in [
        (
            "run",
            "contenders rounds output no-build quick threads scale",
        ),
        ("command", "contenders rounds output no-build"),
        ("list", "contenders"),
        ("build", "contenders"),
        ("report", "contenders markdown charts"),
        ("compare", "contenders markdown"),
    ] {
        let help = Scratch::new().run(&format!("{command} --help")).unwrap();
        for flag in flags.split(' ') {
            assert_has(&help, &format!("  --{flag} "));
        }
    }
}

#[test]
fn a_page_gets_the_tables_that_it_asks_for_and_keeps_its_prose() {
    let scratch = Scratch::new();
    let series = |contender, time, memory| json!({ "contender": contender, "samples": { "time": time, "peak_memory": vec![memory; 5] } });
    let row = |workload, peer: [u32; 5]| {
        json!({
            "suite": "s", "group": "g", "workload": workload, "about": "",
            "metrics": [{ "name": "time", "unit": "ns" }, { "name": "peak_memory", "unit": "bytes" }],
            "series": [series("spanlock", [10; 5], 1024), series("a", peer, 2048), series("b", [5; 5], 512)],
        })
    };
    let rows = [row("one", [40; 5]), row("two", [9, 10, 10, 10, 11])];
    scratch.edit("/rows", json!(rows));
    let page = "\
Before.

<!-- figures: ratios g -->
| time | a | b |
|---|---|---|
| one | 0.25 | 2.00 |
| two | 1.00 tie | 2.00 |
| g, mean | 0.50 | 2.00 |

<!-- figures: means --metrics time,peak_memory -->
|  | a | b |
|---|---|---|
| g: time | 0.50 | 2.00 |
| g: peak memory | 0.50 | 2.00 |
# Between

```
<!-- figures: an example -->
```

<!-- figures: means --contenders b -->
| b | time |
|---|---|
| g | 2.00 |

<!-- figures: medians one --contenders a --metrics time,peak_memory -->
| a | time | peak memory |
|---|---|---|
| one | 40.0 ns | 2.00 KiB |
";
    for ending in ["\n", "\r\n"] {
        let stale = page
            .replace("0.25", "9.99")
            .replace("| two | 1.00 tie | 2.00 |\n", "");
        scratch.write("page.md", &stale.replace('\n', ending));
        scratch.run("fill edited.json page.md").unwrap();
        assert_eq!(scratch.read("page.md"), page.replace('\n', ending));
    }
}

#[test]
fn a_page_with_a_bad_request_is_left_as_it_was() {
    let scratch = Scratch::new();
    for (request, cause) in [
        ("ratios jsno", "`jsno`"),
        ("ratios json --metrics tiem", "`tiem`"),
        ("means json --metrics huge_pages", "no percentage"),
        ("ratois", "'ratois'"),
    ] {
        let page = format!("Prose.\n<!-- figures: {request} -->\n| old |\n");
        scratch.write("page.md", &page);
        let refusal = scratch.run("fill saved.json page.md").unwrap_err();
        assert_has(&refusal, "page.md: line 2: ");
        assert_has(&refusal, cause);
        assert_eq!(scratch.read("page.md"), page);
    }
}

#[test]
fn the_docs_hold_the_figures_of_the_published_run() {
    let scratch = Scratch::new();
    scratch.write("published.json", include_str!("../../published.json"));
    for page in [
        include_str!("../../../README.md"),
        include_str!("../../../docs/benchmarks.md"),
    ] {
        assert_has(page, "<!-- figures: ");
        scratch.write("page.md", page);
        scratch.run("fill published.json page.md").unwrap();
        assert_eq!(scratch.read("page.md"), page);
    }
}
