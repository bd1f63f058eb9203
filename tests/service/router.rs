//! The routes inside an application's axum server.

use std::net::TcpListener;
use std::thread;

use axum::Router;
use axum::routing::get;

use crate::client::Client;
use crate::hosts;
use crate::limits::fill_collections;
use crate::support::{isolated_with, spawn, wait_until};

/// Serves until the process ends, on one thread whose blocking pool is stuck: the routes
/// answer only if they hold up neither.
fn serve(app: Router) -> Client {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let client = Client(listener.local_addr().unwrap());
    spawn("executor", || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder
            .enable_all()
            .max_blocking_threads(1)
            .build()
            .unwrap();
        runtime.spawn_blocking(|| {
            loop {
                thread::park();
            }
        });
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            axum::serve(listener, app).await.unwrap();
        });
    });
    client
}

#[test]
fn every_link_works_under_a_prefix() {
    let client = serve(Router::new().nest("/admin/{tenant}", spanlock::axum_router()));
    assert_eq!(
        client.get("/admin/a/debug/pprof").header("Location"),
        Some("pprof/")
    );
    let pages = ["pprof/", "locks", "memory"].map(|page| format!("/admin/a/debug/{page}"));
    let mut links: Vec<String> = pages.iter().flat_map(|page| client.links(page)).collect();
    links.retain(|link| !link.contains("seconds"));
    links.sort();
    links.dedup();
    assert!(links.contains(&"/admin/a/metrics".to_owned()), "{links:?}");
    for link in links {
        assert_eq!(client.get(&link).status, 200, "{link}");
    }
}

#[test]
fn merged_it_speaks_the_same_protocol_and_leaves_other_paths_alone() {
    let own = Router::new()
        .route("/", get(async || "home"))
        .fallback(async || "fallback");
    let client = serve(own.merge(spanlock::axum_router()).with_state(()));
    assert_eq!(client.get("/").text(), "home");
    assert_eq!(client.get("/debug/other").text(), "fallback");

    let reply = client.get("/debug/pprof/heap?seconds=1");
    assert_eq!(
        reply.header("Content-Disposition"),
        Some("attachment; filename=\"heap\"")
    );
    assert!(reply.profile().raw.duration_nanos >= 990_000_000);
    client
        .get("/debug/pprof/nothing")
        .assert_refused(404, "unknown profile");
    client
        .get("/debug/pprof/heap?seconds=0")
        .assert_refused(400, "seconds");

    let post = |body: &str| client.request("POST", "/debug/pprof/symbol", body);
    let address = format!("{:#x}", serve as *const () as usize + 1);
    assert!(post(&address).text().ends_with(" service::router::serve\n"));
    post(&"+".repeat((1 << 20) + 1)).assert_refused(413, "1048576 bytes");
}

#[test]
fn collections_do_not_block_the_executor_and_end_when_their_clients_leave() {
    let app = Router::new().route("/ping", get(async || "pong"));
    let client = serve(app.nest("/admin", spanlock::axum_router()));
    let streams = fill_collections(client, "/admin");
    assert_eq!(client.get("/ping").text(), "pong");
    assert_eq!(client.get("/admin/debug/locks").status, 200);
    assert_eq!(client.get("/admin/debug/threads").status, 200);
    drop(streams);
    wait_until("a place is free", || {
        client.get("/admin/debug/pprof/block").status == 200
    });
}

#[test]
fn it_answers_only_the_listed_hosts() {
    isolated_with(&[("SPANLOCK_HTTP_HOSTS", "localhost")], || {
        let client = serve(spanlock::axum_router());
        assert_eq!(hosts::get(client, "/metrics", &["localhost:1"]).status, 200);
        hosts::get(client, "/metrics", &["rebound.test"]).assert_refused(403, "rebound.test");
    });
}
