//! Sources that are served, here by a stand-in.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use crate::pprof::{MS, heap, waits};
use crate::{Desk, assert_line};

/// Answers only these requests with a profile. Returns its address.
fn serve() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let (status, kind, body) = match head[0].split(' ').nth(1).unwrap() {
                "/debug/pprof/mutex" | "/admin/debug/pprof/block?gc=1" => {
                    ("200 OK", "", waits().gzipped())
                }
                "/debug/pprof/peak" => ("200 OK", "", heap().gzipped()),
                "/debug/pprof/mutex?seconds=2" => {
                    thread::sleep(Duration::from_secs(2));
                    ("200 OK", "", waits().gzipped())
                }
                "/login" => ("200 OK", "text/html", "<h1>Log in</h1>".into()),
                "/proxy" => (
                    "502 Bad Gateway",
                    "text/html",
                    "<html>\n<h1>502</h1>".into(),
                ),
                _ => (
                    "404 Not Found",
                    "text/plain",
                    "unknown profile\nand more".into(),
                ),
            };
            let length = body.len();
            let head = format!(
                "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
            );
            _ = stream.write_all(&[head.into(), body].concat());
        }
    });
    address
}

#[test]
fn a_url_may_be_of_a_service_or_a_profile_or_copied_from_a_browser() {
    let (desk, address) = (Desk::new(), serve());
    for rest in [
        "",
        "/debug/",
        "/debug/pprof/",
        "/debug/pprof/mutex?format=svg",
        "/admin/debug?gc=1 --kind block",
    ] {
        assert_eq!(
            desk.json(&format!("top http://{address}{rest}"))["total"],
            1000 * MS,
            "{rest}"
        );
    }
    assert_line(
        &desk
            .run(&format!("check {address} --max 1MiB"))
            .expect(1)
            .out,
        &["peak: 4.0 MiB"],
    );
    let report = desk.run(&format!("report {address} -o -")).expect(0);
    assert!(report.out.contains("app::sort") && report.out.contains("app::leak"));
    assert_line(&report.err, &["left out", "/debug/pprof/wait", "404"]);
}

#[test]
fn a_long_collection_says_so_in_one_line_to_a_pipe() {
    let outcome = Desk::new()
        .run(&format!("top {} --seconds 2", serve()))
        .expect(0);
    assert_eq!(outcome.err, "spanlock: collecting mutex for 2 s\n");
}

#[test]
fn an_error_page_or_a_refused_connection_is_one_line() {
    let (desk, address) = (Desk::new(), serve());
    desk.run(&format!("top {address}/login"))
        .refused("a web page, not a profile");
    desk.run(&format!("top {address}/proxy"))
        .refused("answered 502 Bad Gateway\n");
    desk.run(&format!("top http://user:secret@{address}/x"))
        .refused(&format!(
            "http://{address}/x: the server answered 404 Not Found: unknown profile\n"
        ));

    // The server's end of a connection keeps its port once nobody listens on it. The client's end would
    // not do: the kernel may give that port to the next client too, which then connects to itself.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let _ends = (
        std::net::TcpStream::connect(address).unwrap(),
        listener.accept().unwrap(),
    );
    drop(listener);
    for line in ["top --seconds 5", "report -o -"] {
        desk.run(&format!("{line} {address}")).refused("refused");
    }
}
