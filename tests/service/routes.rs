//! Each route answers as pprof tools, scrapers and browsers expect.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};
use std::{env, thread};

use spanlock::{Mutex, RawMutex};

use crate::client::start;
use crate::support::{assert_line, isolated, spawn, wait_until};

const PROFILES: [&str; 6] = ["mutex", "block", "goroutine", "heap", "allocs", "peak"];
const HOLD: Duration = Duration::from_millis(20);

#[inline(never)]
fn hold_while_one_waits(lock: &Mutex<()>) {
    thread::scope(|scope| {
        let _guard = lock.lock();
        scope.spawn(|| wait_for_the_holder(lock));
        wait_until("it has waited", || {
            spanlock::live_locks().longest_wait() >= HOLD
        });
    });
}

#[inline(never)]
fn wait_for_the_holder(lock: &Mutex<()>) {
    drop(lock.lock());
}

#[inline(never)]
fn allocate_sampled() -> Vec<u8> {
    black_box(Vec::with_capacity(32 << 20))
}

#[test]
fn profiles_have_gos_headers_and_sample_types() {
    let (_server, client) = start();
    let defaults = [
        "delay",
        "delay",
        "goroutine",
        "inuse_space",
        "alloc_space",
        "inuse_space",
    ];
    for (name, default) in PROFILES.into_iter().zip(defaults) {
        let reply = client.get(&format!("/debug/pprof/{name}?gc=1"));
        let disposition = format!("attachment; filename=\"{name}\"");
        assert_eq!(
            reply.header("Content-Type"),
            Some("application/octet-stream")
        );
        assert_eq!(reply.header("X-Content-Type-Options"), Some("nosniff"));
        assert_eq!(reply.header("Content-Disposition"), Some(&*disposition));
        assert_eq!(reply.header("Content-Encoding"), None);
        assert_eq!(
            reply.header("Content-Length"),
            Some(&*reply.body.len().to_string())
        );
        let profile = reply.profile().raw;
        let shown = match profile.default_sample_type {
            0 => profile.sample_type.last().unwrap().ty,
            named => named,
        };
        assert_eq!(profile.string_table[shown as usize], default);
    }
}

#[test]
fn every_format_names_the_holder_the_waiter_and_the_allocation() {
    isolated(|| {
        let (_server, client) = start();
        hold_while_one_waits(&Mutex::new(()));
        let _kept = allocate_sampled();
        for (name, column, function) in [
            ("mutex", "delay", "hold_while_one_waits"),
            ("block", "delay", "wait_for_the_holder"),
            ("heap", "inuse_space", "allocate_sampled"),
            ("allocs", "alloc_space", "allocate_sampled"),
            ("peak", "inuse_space", "allocate_sampled"),
        ] {
            let get = |query: &str| client.get(&format!("/debug/pprof/{name}{query}"));
            assert!(get("").profile().cumulative(column, function) > 0, "{name}");
            assert_line(&get("?debug=1").text(), &[function]);
            let graph = get("?format=svg");
            assert_eq!(graph.header("Content-Type"), Some("image/svg+xml"));
            assert_line(&graph.text(), &["<title>", function]);
            assert!(graph.text().contains("function zoom"));
        }
    });
}

#[test]
fn seconds_gives_only_what_happened_meanwhile() {
    isolated(|| {
        #[inline(never)]
        fn before_the_window() -> Vec<u8> {
            black_box(allocate_sampled())
        }

        static DONE: AtomicBool = AtomicBool::new(false);

        let (_server, client) = start();
        let _early = before_the_window();
        let busy = spawn("busy", || {
            while !DONE.load(Relaxed) {
                allocate_sampled();
                thread::sleep(HOLD);
            }
        });
        let began = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as i64;
        let delta = client.get("/debug/pprof/allocs?seconds=1").profile();
        DONE.store(true, Relaxed);
        busy.join().unwrap();

        assert_eq!(delta.cumulative("alloc_space", "before_the_window"), 0);
        assert!(delta.cumulative("alloc_space", "allocate_sampled") > 0);
        assert!(
            delta.raw.duration_nanos >= 990_000_000,
            "{}",
            delta.raw.duration_nanos
        );
        assert!(
            delta.raw.time_nanos >= began + 990_000_000,
            "it is stamped at its end"
        );
    });
}

#[test]
#[cfg(all(feature = "cpu", target_os = "linux"))]
fn the_cpu_profile_names_a_busy_function() {
    isolated(|| {
        #[inline(never)]
        fn burn_cpu() {
            loop {
                black_box(0);
            }
        }

        let (_server, client) = start();
        spawn("busy", burn_cpu);
        let profile = client.get("/debug/pprof/profile?seconds=1").profile();
        assert!(profile.cumulative("cpu", "burn_cpu") > 0);
    });
}

#[test]
#[cfg(not(feature = "cpu"))]
fn without_the_cpu_feature_the_error_names_it() {
    let (_server, client) = start();
    client
        .get("/debug/pprof/profile")
        .assert_refused(501, "`cpu` feature");
}

#[test]
fn symbol_names_the_addresses_that_it_knows() {
    let (_server, client) = start();
    let address = format!("{:#x}", allocate_sampled as *const () as usize + 1);
    let expected = format!("num_symbols: 1\n{address} service::routes::allocate_sampled\n");
    let asked = format!("0x0+{address}+0xffffffffffffffff");
    assert_eq!(
        client.request("POST", "/debug/pprof/symbol", &asked).text(),
        expected
    );
    assert_eq!(
        client.get(&format!("/debug/pprof/symbol?{asked}")).text(),
        expected
    );
    assert_eq!(client.get("/debug/pprof/symbol").text(), "num_symbols: 1\n");
    client
        .request("POST", "/debug/pprof/symbol", "main")
        .assert_refused(400, "addresses");
}

#[test]
fn cmdline_separates_the_arguments_with_nul() {
    let (_server, client) = start();
    let expected = env::args().collect::<Vec<_>>().join("\0");
    assert_eq!(client.get("/debug/pprof/cmdline").text(), expected);
}

#[test]
fn the_index_links_to_a_flame_graph_of_each_profile() {
    let (_server, client) = start();
    assert_eq!(client.get("/").header("Location"), Some("debug/pprof/"));
    assert_eq!(
        client.get("/debug/pprof").header("Location"),
        Some("pprof/")
    );
    let links = client.links("/debug/pprof/");
    for name in PROFILES {
        let graph = format!("/debug/pprof/{name}?format=svg");
        assert!(links.contains(&graph), "{links:?}");
        assert!(client.get(&graph).text().contains("<svg "));
    }
}

#[test]
fn head_gives_the_headers_alone() {
    let (_server, client) = start();
    let length = client.get("/debug/pprof/").body.len().to_string();
    let reply = client.request("HEAD", "/debug/pprof/", "");
    assert_eq!(reply.header("Content-Length"), Some(&*length));
    assert_eq!(reply.text(), "");
}

pub fn metric(metrics: &str, series: &str) -> f64 {
    let value = metrics
        .lines()
        .find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value
        .unwrap_or_else(|| panic!("no {series} in:\n{metrics}"))
        .parse()
        .unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn memory_figures_follow_the_heap_and_add_up() {
    isolated(|| {
        let (_server, client) = start();
        let _kept = black_box(vec![1_u8; 64 << 20]);
        let metrics = client.get("/metrics").text();
        assert!(metric(&metrics, "spanlock_memory_bytes{state=\"live\"}") >= f64::from(64 << 20));
        let parts = metrics
            .lines()
            .filter(|line| line.starts_with("spanlock_memory_bytes{"));
        let sum: f64 = parts
            .map(|line| metric(line, line.split(' ').next().unwrap()))
            .sum();
        assert_eq!(sum, metric(&metrics, "spanlock_memory_resident_bytes"));
        assert_line(
            &client.get("/debug/memory").text(),
            &["live", " 6", "MiB", "not yet freed"],
        );
        assert_line(&client.browse("/debug/memory").text(), &["<th>live", "MiB"]);
    });
}

#[test]
fn a_named_lock_has_a_wait_histogram_whatever_its_name() {
    isolated(|| {
        let (_server, client) = start();
        hold_while_one_waits(&Mutex::from_raw(RawMutex::named("a\"} 1\nb\\é"), ()));
        let metrics = client.get("/metrics").text();
        let value = |suffix: &str, bound: &str| {
            let lock = r#"lock="a\"} 1\nb\\é""#;
            metric(
                &metrics,
                &format!("spanlock_lock_wait_seconds_{suffix}{{{lock}{bound}}}"),
            )
        };
        assert_eq!(value("count", ""), 1.0);
        assert_eq!(value("bucket", ",le=\"+Inf\""), 1.0);
        assert_eq!(value("bucket", ",le=\"0.001\""), 0.0);
        assert!(value("sum", "") >= HOLD.as_secs_f64());
    });
}
