//! The features `http`, `cpu` and `axum`, and the routes.

use std::fmt::Debug;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::thread;
use std::time::Duration;

use spanlock::Server;

fn serve(address: impl ToSocketAddrs) -> io::Result<Server> {
    spanlock::serve(address)
}

#[cfg(feature = "has-axum")]
fn axum_router<S: Clone + Send + Sync + 'static>() -> axum::Router<S> {
    spanlock::axum_router::<S>()
}

methods! {
    impl[] Server {
        fn local_addr(this: &Server) -> SocketAddr;
    }
}

traits! {
    [] Server: Send, Sync, Unpin, Debug;
}

const PPROF: &str = "application/octet-stream";
const TEXT: &str = "text/plain";
const HTML: &str = "text/html";
const SVG: &str = "image/svg+xml";

const PROFILES: [&str; 6] = ["mutex", "block", "wait", "goroutine", "heap", "allocs"];

const METRICS: &[&str] = &[
    "spanlock_memory_bytes gauge",
    "spanlock_memory_resident_bytes gauge",
    "spanlock_memory_huge_pages_bytes gauge",
    "spanlock_deadlocks gauge",
    "spanlock_lock_waiters gauge",
    "spanlock_lock_longest_wait_seconds gauge",
    "spanlock_lock_wait_seconds histogram",
];

/// The response, with its body decoded as far as it is text.
fn ask(server: &Server, request: &str, accept: &str) -> String {
    let mut stream = TcpStream::connect(server.local_addr()).unwrap();
    stream
        .set_read_timeout(Some(Duration::from_secs(300)))
        .unwrap();
    let headers =
        format!("Host: any.name\r\nAccept: {accept}\r\nContent-Length: 0\r\nConnection: close");
    stream
        .write_all(format!("{request} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes())
        .unwrap();
    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    String::from_utf8_lossy(&response).into_owned()
}

pub fn check_routes() {
    let server = &serve("127.0.0.1:0").unwrap();
    let expect = |request: &str, kind: &str| {
        let response = ask(server, request, kind);
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        let is_of_kind = head
            .to_lowercase()
            .contains(&format!("content-type: {kind}"));
        assert!(
            head.starts_with("HTTP/1.1 200 ") && is_of_kind,
            "{request}: {response}"
        );
        body.to_owned()
    };

    assert!(ask(server, "GET /debug/pprof", HTML).starts_with("HTTP/1.1 3"));
    for method in ["GET", "HEAD"] {
        for (path, kind) in [
            ("/debug/pprof/", HTML),
            ("/debug/pprof/cmdline", TEXT),
            ("/debug/pprof/symbol", TEXT),
            ("/debug/locks", TEXT),
            ("/debug/locks", HTML),
            ("/debug/threads", TEXT),
            ("/debug/threads", HTML),
            ("/debug/pprof/goroutine?debug=2", TEXT),
            ("/debug/memory", TEXT),
            ("/debug/memory", HTML),
            ("/metrics", TEXT),
        ] {
            expect(&format!("{method} {path}"), kind);
        }
    }
    expect("POST /debug/pprof/symbol", TEXT);

    for name in PROFILES {
        for (query, kind) in [
            ("", PPROF),
            ("?gc=1", PPROF),
            ("?debug=1", TEXT),
            ("?format=svg", SVG),
        ] {
            expect(&format!("GET /debug/pprof/{name}{query}"), kind);
        }
    }
    thread::scope(|scope| {
        for name in PROFILES
            .into_iter()
            .chain(cfg!(feature = "has-cpu").then_some("profile"))
        {
            scope.spawn(move || expect(&format!("GET /debug/pprof/{name}?seconds=1"), PPROF));
        }
    });

    let metrics = expect("GET /metrics", TEXT);
    for metric in METRICS {
        assert!(
            metrics.contains(&format!("# TYPE {metric}\n")),
            "no {metric} in\n{metrics}"
        );
    }
    println!("ok: routes");
}
