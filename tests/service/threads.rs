//! The route for every thread's stack, and the holder's present place in the live view.

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;

use spanlock::{Mutex, RwLock, live_locks};

use crate::client::start;
use crate::support::{PATIENCE, assert_line, isolated, spawn, wait_until};

static LOCK: Mutex<()> = Mutex::new(());
static HELD: Barrier = Barrier::new(2);

#[inline(never)]
fn stuck_on_the_network() {
    thread::sleep(2 * PATIENCE);
    black_box(());
}

#[inline(never)]
fn stuck_in_a_loop() {
    loop {
        black_box(());
    }
}

/// The lines between a holder's and the next that is not about it, once they name `function`.
fn place_of(holder: &str, function: &str) -> String {
    let mut place = String::new();
    wait_until(function, || {
        let view = live_locks().to_string();
        let lines = view.lines().skip_while(|it| !it.contains(holder)).skip(1);
        place = Vec::from_iter(lines.take_while(|it| it.starts_with("    "))).join("\n");
        place.contains(function)
    });
    place
}

#[test]
fn both_routes_show_every_thread_and_names_stay_text() {
    isolated(|| {
        let (_server, client) = start();
        spawn("<b>&", stuck_on_the_network);
        for route in ["/debug/threads", "/debug/pprof/goroutine?debug=2"] {
            let text = || client.get(route).text();
            wait_until(route, || text().contains("::stuck_on_the_network"));
            assert_line(&text(), &["thread \"<b>&\" ("]);
            assert_line(&text(), &["\"spanlock-worker\""]);
        }
        let html = client.browse("/debug/threads").text();
        assert!(html.contains("\"&lt;b&gt;&amp;\"") && !html.contains("<b>"));
        assert!((client.links("/debug/pprof/")).contains(&"/debug/threads".into()));
        for route in ["goroutine?debug=1", "goroutine?debug=3"] {
            let text = client.get(&format!("/debug/pprof/{route}")).text();
            assert!(text.contains("no samples"), "{route}: {text}");
        }
        // This may have a wait for one of the allocator's locks.
        let text = client.get("/debug/pprof/mutex?debug=2").text();
        assert!(
            text.starts_with("--- mutex:") && !text.contains("Threads:"),
            "{text}"
        );
    });
}

#[test]
fn each_holder_of_a_stuck_lock_is_shown_where_it_is_now() {
    isolated(|| {
        static TABLE: RwLock<()> = RwLock::new(());
        let holders: [(&str, fn()); 3] = [
            ("sleeper", stuck_on_the_network),
            ("spinner", stuck_in_a_loop),
            ("waiter", || drop(LOCK.lock())),
        ];
        let _held = LOCK.lock();
        for (name, stuck) in holders {
            spawn(name, move || {
                let _guard = TABLE.read();
                HELD.wait();
                stuck();
            });
            HELD.wait();
        }
        spawn("writer", || drop(TABLE.write()));
        let place = place_of("by thread \"sleeper\"", "::stuck_on_the_network");
        assert!(place.starts_with("    now at (asleep in "), "{place}");
        let place = place_of("by thread \"spinner\"", "::stuck_in_a_loop");
        assert!(place.starts_with("    now at (running)\n"), "{place}");
        place_of("by thread \"waiter\"", file!());
    });
}

#[test]
fn a_holder_that_has_let_go_is_not_followed() {
    isolated(|| {
        spawn("holder", || {
            let guard = LOCK.lock();
            HELD.wait();
            HELD.wait();
            drop(guard);
            stuck_on_the_network();
        });
        HELD.wait();
        let waiter = spawn("waiter", || drop(LOCK.lock()));
        place_of("by thread \"holder\"", "now at");
        let earlier = live_locks();
        HELD.wait();
        waiter.join().unwrap();
        let view = earlier.to_string();
        assert!(view.contains("by thread \"holder\"") && !view.contains("now at"));
    });
}
