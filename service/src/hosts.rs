//! Which `Host` names are answered.
//!
//! A web page can point a name of its own at a loopback address, and then read what is served there as if
//! it were its own (DNS rebinding). The request still carries that name, which is how it is refused.

use std::net::IpAddr;

use spanlock_base::settings::{self, HTTP_HOSTS};

use crate::message::{Request, Response, Status};

/// Refuses a request whose host is not listed, if there is a list.
pub(crate) fn admit(request: &Request<'_>) -> Result<(), Response> {
    let Some(list) = settings::http_hosts() else {
        return Ok(());
    };
    let message = match request
        .host
        .map(|host| name(&String::from_utf8_lossy(host)))
    {
        Some(host) if list.iter().any(|entry| covers(entry, &host)) => return Ok(()),
        Some(host) => format!("{HTTP_HOSTS} does not list the host {host:?}"),
        None => format!("{HTTP_HOSTS} is set, so a request needs exactly one Host header"),
    };
    Err(Response::error(Status::FORBIDDEN, message))
}

/// `entry` may be a whole URL, as it is copied from a browser.
fn covers(entry: &str, host: &str) -> bool {
    let entry = entry.split_once("://").map_or(entry, |(_, rest)| rest);
    match name(entry.split('/').next().unwrap_or(entry)).as_str() {
        "*" => true,
        "addresses" => host.parse::<IpAddr>().is_ok(),
        below if below.starts_with("*.") => host.ends_with(&below[1..]),
        exact => exact == host,
    }
}

/// The host of `host:port`, in one spelling.
fn name(authority: &str) -> String {
    let authority = authority.trim();
    let host = match authority.rsplit_once(':') {
        Some(_) if authority.parse::<IpAddr>().is_ok() => authority,
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
        _ => authority,
    };
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_string(),
        Err(_) => host.trim_end_matches('.').to_ascii_lowercase(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_covers_its_host_in_any_spelling_and_no_other() {
        for (entry, covered, others) in [
            (
                "localhost",
                "localhost LocalHost:6060 localhost.:1",
                "localhost.test 127.0.0.1",
            ),
            (
                "http://Shop:6060/debug/",
                "shop shop:80",
                "http shop:x shop/a a.shop",
            ),
            ("::1", "[::1] [0:0::1]:6060", "[::2] localhost"),
            ("[::1]:6060", "[::1]:1", "[::1:6060]"),
            (
                "*.svc.test",
                "a.svc.test a.b.svc.test:1",
                "svc.test asvc.test a.svc.test.x",
            ),
            (
                "addresses",
                "127.0.0.1:1 [::1]",
                "addresses 127.0.0.1.test localhost",
            ),
            ("*", "anything [::1]", ""),
        ] {
            for host in covered.split_whitespace() {
                assert!(covers(entry, &name(host)), "{entry} {host}");
            }
            for host in others.split_whitespace() {
                assert!(!covers(entry, &name(host)), "{entry} {host}");
            }
        }
    }
}
