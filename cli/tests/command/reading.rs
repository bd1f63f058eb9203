//! `top`, `diff`, `check` and `report` on files.

use std::fs::File;
use std::process::Stdio;

use serde_json::json;

use crate::pprof::{HEAP, MS, Pprof, WAITS, heap, waits};
use crate::{Desk, Outcome, assert_line};

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("run/app.1.mutex.pb.gz", waits().gzipped());
    desk.write("run/app.2.mutex.pb.gz", waits().gzipped());
    desk.write("run/app.1.heap.pb.gz", heap().gzipped());
    desk.write(
        "run/app.1.peak.pb.gz",
        Pprof::new(HEAP)
            .sample("", "app::spike", &[1, 1 << 30, 1, 1 << 30])
            .gzipped(),
    );
    desk.write("run/.app.2.heap.pb.gz.part", "half");
    desk.write("plain", waits().bytes());
    desk
}

#[test]
fn top_prints_the_heaviest_functions_with_their_lines() {
    let desk = desk();
    let expected = "\
delay: 1.00s in 6 waits
      flat  share       cum  function
  600.00ms  60.0%  600.00ms  app::sort  src/app.rs:6
  300.00ms  30.0%  300.00ms  app::print  src/app.rs:12
  and 1 more
";
    let without_callers = |text: String| {
        text.lines()
            .map(|it| it.split("  from ").next().unwrap().to_owned() + "\n")
            .collect::<String>()
    };
    assert_eq!(
        without_callers(desk.run("top plain -n 2").expect(0).out),
        expected
    );
    assert_line(
        desk.run("top plain --cum -n 1").out.as_str(),
        &["1.00s", "app::main"],
    );

    let piped = desk
        .command("top - --json")
        .stdin(File::open(desk.path("plain")).unwrap())
        .output();
    let top: serde_json::Value = serde_json::from_slice(&piped.unwrap().stdout).unwrap();
    assert_eq!(
        (&top["total"], &top["unit"]),
        (&json!(1000 * MS), &json!("nanoseconds"))
    );
    let first = json!({"function": "app::sort", "file": "src/app.rs", "line": 6, "flat": 600 * MS, "cum": 600 * MS, "count": 3});
    assert_eq!(top["rows"][0], first);
}

#[test]
fn a_directory_adds_up_its_processes_and_has_each_kind() {
    let desk = desk();
    assert_eq!(desk.json("top run")["total"], 2000 * MS);
    assert_eq!(desk.json("top run --kind heap")["total"], 4 << 20);
    assert_eq!(
        desk.json("top run --kind ALLOCS")["rows"][0]["function"],
        "app::churn"
    );
    assert_eq!(
        desk.json("top run --kind heap --sample-type alloc_objects")["total"],
        94
    );
}

#[test]
fn top_groups_by_lock_and_filters() {
    let desk = desk();
    let locks = desk.json("top plain --by lock");
    assert_eq!(
        (&locks["rows"][0]["lock"], &locks["rows"][0]["total"]),
        (&json!("prices"), &json!(700 * MS))
    );
    assert_line(
        &desk.run("top run --by lock").out,
        &["prices", "1.40s", "app::sort"],
    );
    assert_eq!(desk.json("top plain --function serve")["total"], 900 * MS);
    assert_eq!(
        desk.json("top plain --function serve --lock log")["total"],
        300 * MS
    );
    assert_line(
        &desk.run("top plain --lock prize").expect(0).out,
        &["no sample passes the filter"],
    );
}

#[test]
fn other_tools_units_and_frames_to_drop_are_honoured() {
    let desk = Desk::new();
    let profile = Pprof::new(&["wall", "microseconds"])
        .sample("", "inner;tc_malloc;work;main", &[1500])
        .sample("", "main;tc_start", &[500])
        .dropping("tc_.*");
    desk.write("other.pprof", profile.bytes());
    let top = desk.json("top other.pprof");
    assert_eq!(
        (&top["rows"][0]["function"], &top["rows"][0]["flat"]),
        (&json!("work"), &json!(1_500_000))
    );
    assert_eq!(
        (&top["rows"][1]["function"], &top["total"]),
        (&json!("main"), &json!(2 * MS))
    );
}

#[test]
fn diff_shows_what_grew_and_what_shrank() {
    let desk = desk();
    let after = Pprof::new(WAITS)
        .sample("", "app::new", &[1, 50 * MS])
        .sample("log", "app::print;app::other", &[9, 300 * MS]);
    desk.write("after", after.gzipped());
    let text = desk.run("diff plain after").expect(0).out;
    assert_line(&text, &["1.00s before, 350.00ms after: -650.00ms (-65%)"]);
    assert_line(&text, &["+50.00ms", "app::new"]);
    let rows = desk.json("diff plain after")["rows"]
        .as_array()
        .unwrap()
        .clone();
    let changes = Vec::from_iter(rows.iter().map(|it| {
        (
            it["function"].as_str().unwrap(),
            it["change"].as_i64().unwrap() / MS,
        )
    }));
    assert_eq!(
        changes,
        [("app::sort", -600), ("app::read", -100), ("app::new", 50)]
    );
    assert_line(
        &desk.run("diff run run --kind peak").expect(0).out,
        &["no function changed"],
    );
}

#[test]
fn check_passes_up_to_its_budget_and_blames_stacks_beyond_it() {
    let desk = desk();
    assert_line(
        &desk.run("check plain --max 1s").expect(0).out,
        &["within the budget"],
    );
    let over = desk.run("check plain --max 999ms").expect(1).out;
    assert_line(&over, &["60.0%", "600.00ms", "prices"]);
    assert_line(&over, &["app::serve  at src/app.rs:7"]);
    desk.run("check plain --max 300ms --lock log").expect(0);
    desk.run("check plain --max 0 --function absent").expect(0);
    assert_line(
        &desk.run("check run --max 512MiB").expect(1).out,
        &["app::spike"],
    );
    desk.run("check run --max 512MiB --kind heap").expect(0);
}

#[test]
fn a_closed_pipe_changes_no_status() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let desk = desk();
    let output = desk
        .command("check plain --max 1ms")
        .stdout(writer)
        .stderr(Stdio::piped())
        .output();
    assert_eq!(Outcome::from(output.unwrap()).expect(1).err, "");
}

#[test]
fn a_report_has_every_profile_and_loads_nothing() {
    let desk = desk();
    desk.write(
        "other",
        Pprof::new(&["wall", "seconds"])
            .sample("", "sleep", &[90])
            .bytes(),
    );
    desk.run("report run other -o page.html").expect(0);
    let page = desk.read("page.html");
    for id in ["mutex", "heap", "peak", "allocs", "wall"] {
        assert_line(&page, &[&format!("<div id=\"{id}\"><svg")]);
    }
    assert_line(&page, &["lock prices (1.40s, 70.0%)"]);
    assert!(
        !page.contains("src=")
            && page.matches("href=\"").count() == page.matches("href=\"#").count()
    );
    desk.run("report run -o plain")
        .refused("would be overwritten");
    desk.run("report run -o page.html --kind peak").expect(0);
    assert!(!desk.read("page.html").contains("app::sort"));
}

#[test]
fn hostile_names_stay_text_everywhere() {
    const NAME: &str = "</script><img src=x>\x1b[2J\r\n\u{202e}";
    let desk = Desk::new();
    desk.write(
        "odd.mutex.pb.gz",
        Pprof::new(WAITS)
            .sample(NAME, &format!("f{NAME}"), &[1, MS])
            .bytes(),
    );
    desk.write("none", Pprof::new(WAITS).bytes());
    for line in [
        "top",
        "top --by lock",
        "diff none",
        "check --max 0",
        "report -o -",
    ] {
        let out = desk.run(&format!("{line} odd.mutex.pb.gz")).out;
        assert!(
            out.contains("img src=x") && !out.contains(['\x1b', '\r', '\u{202e}']),
            "{out}"
        );
        assert!(
            !line.starts_with("report") || !out.contains("<img"),
            "{out}"
        );
    }
    assert_eq!(
        desk.json("top odd.mutex.pb.gz --by lock")["rows"][0]["lock"],
        NAME
    );
}
