//! Bad requests and greedy clients are refused clearly, and cost the others nothing.

use std::io::{ErrorKind, Read};
use std::net::{Shutdown, TcpStream};

use crate::client::{Client, Reply, start};
use crate::support::wait_until;

const COLLECTIONS: usize = 8;
const CONNECTIONS: usize = 64;

#[test]
fn bad_parameters_are_named() {
    let (_server, client) = start();
    for name in ["mutex", "profile"] {
        let get = |query: &str| client.get(&format!("/debug/pprof/{name}?{query}"));
        for seconds in [
            "0",
            "-1",
            "1.5",
            "1s",
            "%0A",
            "%ff",
            "301",
            "99999999999999999999999",
        ] {
            get(&format!("seconds={seconds}")).assert_refused(400, "positive integer, at most 300");
        }
        get("seconds=1&debug=1").assert_refused(400, "seconds or debug");
        get("debug=yes").assert_refused(400, "debug");
        get("format=png").assert_refused(400, "svg");
        get("format=svg&debug=1").assert_refused(400, "format or debug");
    }
}

#[test]
fn unknown_routes_and_methods_are_told_what_there_is() {
    let (_server, client) = start();
    client
        .get("/debug/pprof/threadcreate")
        .assert_refused(404, "mutex, block");
    client
        .get("/debug/pprof/../../etc")
        .assert_refused(404, "unknown profile");
    client
        .get("/favicon.ico")
        .assert_refused(404, "/debug/pprof/");
    let reply = client.request("DELETE", "/metrics", "");
    reply.assert_refused(405, "GET");
    assert_eq!(reply.header("Allow"), Some("GET, HEAD"));
}

#[test]
fn malformed_and_oversized_requests_are_refused_without_waiting_for_the_rest() {
    let (_server, client) = start();
    let post = |headers: &str| format!("POST /debug/pprof/symbol HTTP/1.1\r\n{headers}\r\n\r\n");
    for (request, status, mention) in [
        ("\x16\x03\x01".to_owned(), 400, "HTTP/1"),
        (format!("GET /{}", "a".repeat(17 << 10)), 431, "16384 bytes"),
        (post(&"A: b\r\n".repeat(101)), 431, "100 headers"),
        (post("Content-Length: 1048577"), 413, "1048576 bytes"),
        (
            post("Content-Length: 99999999999999999999999"),
            413,
            "1048576 bytes",
        ),
        (post("Content-Length: -1"), 400, "Content-Length"),
        (
            post("Content-Length: 1\r\nContent-Length: 2"),
            400,
            "Content-Length",
        ),
        (post("Transfer-Encoding: chunked"), 411, "Content-Length"),
    ] {
        Reply::read(client.send(request)).assert_refused(status, mention);
    }
}

#[test]
fn a_client_that_sends_its_whole_oversized_body_still_reads_the_refusal() {
    let (_server, client) = start();
    let post = |length| client.request("POST", "/debug/pprof/symbol", &"+".repeat(length));
    assert_eq!(post(1 << 20).status, 200);
    post(4 << 20).assert_refused(413, "1048576 bytes");
}

/// Takes every place for collections, for minutes, and checks that one more is refused.
pub fn fill_collections(client: Client, prefix: &str) -> Vec<TcpStream> {
    let target = format!("{prefix}/debug/pprof/mutex?seconds=300");
    let mut streams: Vec<_> = (0..=COLLECTIONS)
        .map(|_| client.begin("GET", &target, "", ""))
        .collect();
    let answered = |stream: &TcpStream| {
        stream.set_nonblocking(true).unwrap();
        let answered = stream.peek(&mut [0]).is_ok();
        stream.set_nonblocking(false).unwrap();
        answered
    };
    wait_until("one is refused", || streams.iter().any(answered));
    let refused = Reply::read(streams.remove(streams.iter().position(answered).unwrap()));
    refused.assert_refused(503, "the limit is 8");
    assert_eq!(refused.header("Retry-After"), Some("1"));
    assert!(!streams.iter().any(answered));
    streams
}

#[test]
fn collections_are_limited_and_a_vanished_client_frees_its_place() {
    let (_server, client) = start();
    let mut streams = fill_collections(client, "");
    assert_eq!(client.get("/debug/locks").status, 200);
    assert_eq!(client.get("/metrics").status, 200);
    assert_eq!(client.get("/debug/pprof/block").status, 503);
    streams.pop();
    wait_until("its place is free", || {
        client.get("/debug/pprof/block").status == 200
    });
}

#[test]
#[cfg(all(feature = "cpu", target_os = "linux"))]
fn a_vanished_client_frees_the_cpu_sampler() {
    crate::support::isolated(|| {
        let (_server, client) = start();
        let mut stream = client.begin("GET", "/debug/pprof/profile?seconds=300", "", "");
        stream.shutdown(Shutdown::Write).unwrap();
        stream.read_exact(&mut [0]).unwrap();
        assert_eq!(client.get("/debug/pprof/profile?seconds=1").status, 200);
    });
}

#[test]
fn a_half_closed_client_is_still_answered() {
    let (_server, client) = start();
    let half_closed = |target| {
        let stream = client.begin("GET", target, "", "");
        stream.shutdown(Shutdown::Write).unwrap();
        Reply::read(stream)
    };
    assert_eq!(half_closed("/debug/pprof/heap").status, 200);
    half_closed("/debug/pprof/heap?seconds=300").assert_refused(408, "closed");
}

#[test]
fn silent_connections_are_limited_and_then_dropped() {
    let (_server, client) = start();
    // If the machine stalls for their five seconds, they are gone before the next one comes.
    let mut silent = Vec::new();
    wait_until("a connection is refused", || {
        silent = (0..CONNECTIONS).map(|_| client.send("GET /")).collect();
        let reply = client.get("/metrics");
        reply.status == 503 && {
            reply.assert_refused(503, "the limit is 64");
            true
        }
    });
    Reply::read(silent.pop().unwrap()).assert_refused(408, "5s");
    wait_until("they are gone", || client.get("/metrics").status == 200);
}

#[test]
fn a_port_in_use_is_an_error_that_names_it() {
    let (server, _) = start();
    let error = spanlock::serve(server.local_addr()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AddrInUse);
    assert!(
        error.to_string().contains(&server.local_addr().to_string()),
        "{error}"
    );
    let error = spanlock::serve("6060").unwrap_err();
    assert!(error.to_string().contains("host:port"), "{error}");
}

#[test]
fn dropping_the_server_ends_its_requests_and_frees_the_port() {
    crate::support::isolated(|| {
        let (server, client) = start();
        let streams = fill_collections(client, "");
        drop(server);
        let _again = spanlock::serve(client.0).unwrap();
        for mut stream in streams {
            assert_eq!(stream.read(&mut [0]).unwrap(), 0);
        }
        assert_eq!(client.get("/metrics").status, 200);
    });
}
