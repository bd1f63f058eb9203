//! `SPANLOCK_HTTP_HOSTS`, and what else HTTP/1.1 asks of a server.

use std::io::{Read, Write};

use crate::client::{Client, Reply, start};
use crate::support::{isolated, isolated_with};

pub fn get(client: Client, target: &str, hosts: &[&str]) -> Reply {
    let hosts: String = hosts.iter().map(|h| format!("Host: {h}\r\n")).collect();
    let request = format!("GET {target} HTTP/1.1\r\n{hosts}Connection: close\r\n\r\n");
    Reply::read(client.send(request))
}

const COMMAND_LINE: &str = "/debug/pprof/cmdline";

#[test]
fn a_host_that_is_not_listed_is_refused_on_every_route() {
    let list = [("SPANLOCK_HTTP_HOSTS", "\"LocalHost:6060, [::1]\"")];
    isolated_with(&list, || {
        let (_server, client) = start();
        for listed in ["localhost", "localhost:1", "[::1]:1"] {
            assert_eq!(get(client, COMMAND_LINE, &[listed]).status, 200);
        }
        for target in [COMMAND_LINE, "/", "/metrics", "/nowhere"] {
            get(client, target, &["rebound.test:1"]).assert_refused(
                403,
                "SPANLOCK_HTTP_HOSTS does not list the host \"rebound.test\"",
            );
        }
        get(client, "http://rebound.test/metrics", &["localhost"]).assert_refused(403, "rebound");
        for hosts in [&[][..], &["localhost", "rebound.test"]] {
            get(client, COMMAND_LINE, hosts).assert_refused(403, "exactly one Host");
        }
    });
}

#[test]
fn any_host_is_answered_until_a_call_lists_some() {
    isolated(|| {
        let (_server, client) = start();
        let statuses = || {
            [&["a.test"][..], &["127.0.0.1:1"], &[]].map(|h| get(client, COMMAND_LINE, h).status)
        };
        assert_eq!(statuses(), [200; 3]);
        spanlock::settings::set_http_hosts(Some(&["addresses"]));
        assert_eq!(statuses(), [403, 200, 403]);
        spanlock::settings::set_http_hosts(None);
        assert_eq!(statuses(), [200; 3]);
    });
}

#[test]
fn a_client_that_waits_to_be_asked_for_its_body_is_asked() {
    let (_server, client) = start();
    let mut stream = client.send(
        "POST /debug/pprof/symbol HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n",
    );
    let mut interim = [0; 25];
    stream.read_exact(&mut interim).unwrap();
    assert_eq!(&interim, b"HTTP/1.1 100 Continue\r\n\r\n");
    stream.write_all(b"0x10").unwrap();
    assert!(Reply::read(stream).text().starts_with("num_symbols: 1"));
}

#[test]
fn answers_and_refusals_carry_the_date() {
    let (_server, client) = start();
    for target in [COMMAND_LINE, "/nowhere", "/"] {
        let date = httpdate::parse_http_date(client.get(target).header("Date").unwrap()).unwrap();
        assert!(date.elapsed().unwrap() < crate::support::PATIENCE);
    }
}
