//! HTTP/1.1 as bytes: as much of it as pprof, scrapers and browsers need.

use std::fmt::Write;
use std::time::SystemTime;

use crate::limits;
use crate::message::{self, Request, Response, Status};

/// Asks for the body of a request that is [`Parsed::AwaitingContinue`].
pub(super) const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

/// How much of a request has come.
pub(super) enum Parsed<'a> {
    Partial,
    /// The client may hold its body back until it gets [`CONTINUE`].
    AwaitingContinue,
    Whole(Request<'a>),
}

/// The request at the start of `input`.
pub(super) fn parse(input: &[u8]) -> Result<Parsed<'_>, Response> {
    let mut headers = [httparse::EMPTY_HEADER; limits::HEADERS];
    let mut head = httparse::Request::new(&mut headers);
    let head_length = match head.parse(&input[..input.len().min(limits::HEAD_BYTES)]) {
        Ok(httparse::Status::Complete(length)) => length,
        Ok(httparse::Status::Partial) if input.len() < limits::HEAD_BYTES => {
            return Ok(Parsed::Partial);
        }
        Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
            let (bytes, lines) = (limits::HEAD_BYTES, limits::HEADERS);
            let message = format!("the request head is over {bytes} bytes or {lines} headers");
            return Err(Response::error(
                Status::REQUEST_HEADER_FIELDS_TOO_LARGE,
                message,
            ));
        }
        Err(error) => {
            let message = format!("not a plain HTTP/1 request: {error}");
            return Err(Response::error(Status::BAD_REQUEST, message));
        }
    };
    let Some(body) = input[head_length..].get(..body_length(head.headers)?) else {
        // HTTP/1.0 has no interim responses. Other expectations may be ignored.
        let mut expectations =
            values(head.headers, "expect").flat_map(|list| list.split(|&byte| byte == b','));
        let waits =
            expectations.any(|word| word.trim_ascii().eq_ignore_ascii_case(b"100-continue"));
        return Ok(match waits && head.version == Some(1) {
            true => Parsed::AwaitingContinue,
            false => Parsed::Partial,
        });
    };
    let (authority, target) = split_authority(head.path.unwrap_or_default());
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    Ok(Parsed::Whole(Request {
        method: head.method.unwrap_or_default(),
        path,
        query,
        host: message::host(authority, values(head.headers, "host")),
        accept: values(head.headers, "accept").next().unwrap_or_default(),
        body,
    }))
}

fn values<'input>(
    headers: &[httparse::Header<'input>],
    name: &str,
) -> impl Iterator<Item = &'input [u8]> {
    let named = move |header: &&httparse::Header<'_>| header.name.eq_ignore_ascii_case(name);
    headers.iter().filter(named).map(|header| header.value)
}

fn body_length(headers: &[httparse::Header<'_>]) -> Result<usize, Response> {
    if values(headers, "transfer-encoding").next().is_some() {
        let message = "send the body with a Content-Length, not a Transfer-Encoding";
        return Err(Response::error(Status::LENGTH_REQUIRED, message));
    }
    let mut lengths = values(headers, "content-length");
    let digits = lengths.next().unwrap_or(b"0");
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) || lengths.any(|l| l != digits) {
        let message = "Content-Length is not a single number";
        return Err(Response::error(Status::BAD_REQUEST, message));
    }
    let length = String::from_utf8_lossy(digits).parse().ok();
    length
        .filter(|&length| length <= limits::BODY_BYTES)
        .ok_or_else(Response::body_too_large)
}

/// Proxies send the whole URL.
fn split_authority(target: &str) -> (Option<&str>, &str) {
    let Some(rest) = target.strip_prefix("http://") else {
        return (None, target);
    };
    let (authority, path) = rest
        .find('/')
        .map_or((rest, "/"), |path| rest.split_at(path));
    (Some(authority), path)
}

pub(super) fn encode(response: &Response, head_only: bool) -> Vec<u8> {
    let (status, length) = (response.status, response.body.len());
    let mut head = format!("HTTP/1.1 {status}\r\n");
    for (name, value) in &response.headers {
        let _ = write!(head, "{name}: {value}\r\n");
    }
    // httpdate panics on a clock that is set before 1970.
    let date = httpdate::fmt_http_date(SystemTime::now().max(SystemTime::UNIX_EPOCH));
    let _ = write!(
        head,
        "Date: {date}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
    );
    let body: &[u8] = if head_only { &[] } else { &response.body };
    [head.as_bytes(), body].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    const POST: &[u8] =
        b"POST http://app:1/symbol?a=b HTTP/1.1\r\nACCEPT: */*\r\nContent-Length: 4\r\n\r\n0x10";

    #[test]
    fn a_request_is_whole_only_with_its_last_byte() {
        for length in 0..POST.len() {
            assert!(
                matches!(parse(&POST[..length]), Ok(Parsed::Partial)),
                "{length}"
            );
        }
        let Ok(Parsed::Whole(request)) = parse(POST) else {
            panic!("not whole")
        };
        assert_eq!(request.host, Some(&b"app:1"[..]));
        assert_eq!(
            (request.method, request.path, request.query),
            ("POST", "/symbol", "a=b")
        );
        assert_eq!((request.accept, request.body), (&b"*/*"[..], &b"0x10"[..]));
    }

    #[test]
    fn a_damaged_request_is_read_or_refused_in_one_line() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..5000 {
            let mut input = POST.to_vec();
            for _ in 0..random.usize(1..4) {
                input[random.usize(..POST.len())] = random.u8(..);
            }
            if let Err(refusal) = parse(&input) {
                assert_eq!(refusal.status, Status::BAD_REQUEST);
                assert_eq!(
                    refusal.body.iter().filter(|&&byte| byte == b'\n').count(),
                    1
                );
            }
        }
    }
}
