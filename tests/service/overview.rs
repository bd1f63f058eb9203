//! `/debug/`, and the forms of a profile that it leads to.

use std::hint::black_box;
use std::thread;
use std::time::Duration;

use spanlock::{Mutex, RawMutex, live_locks};

use crate::client::start;
use crate::support::{assert_line, isolated, spawn, wait_until};

#[inline(never)]
fn hold_for(name: &'static str, time: Duration) {
    let lock = Mutex::from_raw(RawMutex::named(name), ());
    thread::scope(|scope| {
        let _guard = lock.lock();
        scope.spawn(|| drop(lock.lock()));
        wait_until("it has waited", || live_locks().longest_wait() >= time);
    });
}

#[inline(never)]
fn keep_much() -> Vec<u8> {
    black_box(Vec::with_capacity(32 << 20))
}

#[test]
fn locks_are_ranked_and_each_row_leads_to_its_stacks() {
    isolated(|| {
        let (_server, client) = start();
        hold_for("a & b", Duration::from_millis(1));
        hold_for("slow", Duration::from_millis(900));
        let _kept = keep_much();
        spanlock::settings::set_memory_limit(spanlock::settings::MemoryLimit::Bytes(1 << 30));

        let text = client.get("/debug/").text();
        assert!(text.starts_with("Nothing is stuck"), "{text}");
        assert_line(
            &text,
            &["lock", "waited", "waits", "p99", "longest", "top holder"],
        );
        assert!(
            text.find("  slow").unwrap() < text.find("  a & b").unwrap(),
            "{text}"
        );
        assert_line(&text, &["slow", "hold_for", "overview.rs:"]);
        assert_line(&text, &["resident of a limit of 1.0 GiB"]);
        assert_line(&text, &["32.0 MiB", "keep_much"]);

        let links = client.links("/debug/");
        let graph = |end: &str| {
            client
                .get(links.iter().find(|it| it.ends_with(end)).unwrap())
                .text()
        };
        let lock = graph("mutex?format=svg&lock=a+%26+b");
        assert!(
            lock.contains("<title>lock a &amp; b (") && !lock.contains("slow"),
            "{lock}"
        );
        assert_line(&graph("keep_much"), &["<title>all (32.0 MiB"]);
    });
}

#[test]
fn what_is_stuck_comes_first() {
    isolated(|| {
        static HELD: Mutex<()> = Mutex::from_raw(RawMutex::named("<held>"), ());
        let (_server, client) = start();
        let _guard = HELD.lock();
        spawn("waiter", || drop(HELD.lock()));
        wait_until("it is stuck", || {
            live_locks().longest_wait() > Duration::from_secs(1)
        });
        let text = client.get("/debug/").text();
        assert!(text.starts_with("Stuck now\n\nMutex \"<held>\""), "{text}");
        let html = client.browse("/debug/").text();
        assert!(
            html.find("Stuck now").unwrap() < html.find("<h2>Locks").unwrap()
                && !html.contains("<held>")
        );
        assert_eq!(client.get("/debug").header("Location"), Some("debug/"));
    });
}

#[test]
fn a_profile_has_its_summary_since_the_start_and_for_a_window() {
    isolated(|| {
        let (_server, client) = start();
        let _kept = keep_much();
        let get = |query: &str| {
            client
                .get(&format!("/debug/pprof/heap?format=text{query}"))
                .text()
        };
        assert_line(&get(""), &["keep_much"]);
        assert!(!get("&function=absent").contains("keep_much"));
        let window = get("&seconds=1");
        assert!(
            window.starts_with("heap profile of ") && !window.contains("keep_much"),
            "{window}"
        );
        let graph = |query: &str| {
            client
                .get(&format!("/debug/pprof/heap?format=svg{query}"))
                .text()
        };
        assert!(
            !graph("").contains("std::panicking")
                && graph("&frames=all").contains("std::panicking")
        );
    });
}
